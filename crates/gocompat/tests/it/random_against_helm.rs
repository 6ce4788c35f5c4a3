//! Seeded random arguments for the functions with the most corners.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::oracle::assert_same;
use crate::support::{json, render};

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    /// One of the options that `¦` separates.
    fn pick<'a>(&mut self, options: &'a str) -> &'a str {
        let options: Vec<_> = options.split('¦').collect();
        options[self.0.random_range(0..options.len())]
    }

    fn some(&mut self, most: usize, options: &str) -> String {
        (0..self.0.random_range(0..=most))
            .map(|_| self.pick(options))
            .collect()
    }

    fn float(&mut self) -> String {
        let digits = self.0.random_range(0..17);
        let exponent = self.pick("0¦0¦0¦1¦2¦-1¦-3¦-4¦-5¦-6¦-7¦5¦6¦7¦15¦20¦21¦22¦100¦-100¦-310");
        format!("{:.digits$}e{exponent}", self.0.random_range(-10.0..10.0))
    }

    fn scalar(&mut self) -> String {
        match self.0.random_range(0..3) {
            0 => self.float(),
            1 => self.pick(r#"0¦1¦-1¦65¦-255¦128512¦9223372036854775807¦(int64 42)¦(index "a" 0)¦(semver "7").Major¦0.0¦100000.0¦2.5"#).into(),
            _ => self.pick(r#"""¦"a"¦"héllo\n"¦"<a&b>\x00\xff"¦"`😀\u2028"¦true¦false¦nil"#).into(),
        }
    }

    fn value(&mut self, depth: usize) -> String {
        match self.0.random_range(0..6) {
            0 if depth > 0 => self.dict(depth - 1),
            1 if depth > 0 => {
                let items: Vec<_> = (0..self.0.random_range(0..3))
                    .map(|_| self.value(depth - 1))
                    .collect();
                format!("(list {})", items.join(" "))
            }
            _ => self.scalar(),
        }
    }

    fn dict(&mut self, depth: usize) -> String {
        let mut out = String::from("(dict");
        for _ in 0..self.0.random_range(0..4) {
            let value = match self.0.random_range(0..3) {
                0 if depth > 0 => self.dict(depth - 1),
                1 => self.pick(r#"nil¦0¦""¦false¦list¦dict¦(list 1)"#).into(),
                _ => self.value(0),
            };
            out += &format!(" {:?} {value}", self.pick("a¦b¦c"));
        }
        out + ")"
    }

    fn version(&mut self, parts: &str) -> String {
        let numbers: Vec<_> = (0..self.0.random_range(1..=3))
            .map(|_| self.pick(parts))
            .collect();
        [
            self.pick("¦¦v"),
            &numbers.join("."),
            self.pick("¦¦¦¦¦-0¦-a¦-a.2¦-a.10¦+b"),
        ]
        .concat()
    }

    fn range(&mut self) -> String {
        let bound = self.version("0¦0¦1¦1¦2¦x¦*");
        let mut range = [
            self.pick("¦=¦!=¦>¦<¦>=¦=>¦<=¦=<¦~¦~>¦^"),
            self.pick("¦¦ "),
            &bound,
        ]
        .concat();
        match self.0.random_range(0..8) {
            0 => range = format!("{bound} - {}", self.version("0¦1¦2¦x")),
            1 | 2 => range = [&range, self.pick(" ¦,¦, ¦ || ¦|| "), &self.range()].concat(),
            _ => {}
        }
        range
    }
}

/// Checks `count` expressions, except those that fail here. Those must be the fewer.
fn check(count: usize, expression: impl Fn(&mut Dice) -> String) {
    let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(count as u64));
    let mut cases: Vec<_> = (0..count)
        .map(|_| format!("{{{{ {} }}}}", expression(&mut dice)))
        .collect();
    cases.retain(|case| render(case, &json("{}")).is_ok());
    assert!(
        cases.len() * 2 > count,
        "only {} of {count} render",
        cases.len()
    );
    assert_same(&cases);
}

#[test]
fn printf_agrees() {
    check(3000, |dice| {
        let flags = dice.some(2, "+¦-¦#¦ ¦0");
        let (width, precision) = (dice.pick("¦¦1¦8¦25"), dice.pick("¦¦¦.¦.0¦.1¦.3¦.20"));
        let verb = dice.pick("v¦v¦v¦s¦d¦q¦x¦X¦o¦O¦b¦c¦U¦e¦E¦f¦g¦G¦t¦T");
        format!(
            "printf \"%{flags}{width}{precision}{verb}\" {}",
            dice.value(2)
        )
    });
}

#[test]
fn faulty_format_strings_agree() {
    check(1000, |dice| {
        format!(
            "printf {:?} 3 \"a\" -2",
            dice.some(7, "%¦%¦%¦d¦s¦v¦*¦.¦[1]¦[2]¦[9]¦[¦]¦5¦-¦é")
        )
    });
}

#[test]
fn json_encoding_agrees() {
    check(500, |dice| {
        format!(
            "{} {}",
            dice.pick("toJson¦toPrettyJson¦toRawJson¦toString¦quote"),
            dice.value(3)
        )
    });
}

#[test]
fn merging_agrees() {
    check(600, |dice| {
        let (a, b, c) = (dice.dict(3), dice.dict(3), dice.dict(3));
        format!(
            "$b := {b} }}}}{{{{ list ({} {a} $b {c}) $b | toJson",
            dice.pick("merge¦mergeOverwrite")
        )
    });
}

#[test]
fn version_ranges_agree() {
    check(3001, |dice| {
        format!(
            "semverCompare {:?} {:?}",
            dice.range(),
            dice.version("0¦0¦1¦1¦2")
        )
    });
}

#[test]
fn arithmetic_agrees() {
    check(601, |dice| {
        match dice.pick("addf¦subf¦mulf¦divf¦maxf¦minf¦add¦mul¦div¦mod¦round") {
            "round" => format!("round {} {}", dice.float(), dice.pick("0¦1¦3¦-1")),
            function => format!("{function} {} {}", dice.float(), dice.scalar()),
        }
    });
}

#[test]
fn reading_numbers_agrees() {
    check(1001, |dice| {
        let text = dice.some(4, "0¦1¦7¦9¦0x¦0b¦0o¦_¦.¦.0¦-¦+¦e¦p1¦f¦ ¦inf¦NaN¦9999999999");
        format!("list (int64 {text:?}) (float64 {text:?}) (atoi {text:?}) (toDecimal {text:?})")
    });
}

#[test]
fn string_functions_agree() {
    check(2500, |dice| {
        let function = dice.pick(
            "snakecase¦snakecase¦kebabcase¦camelcase¦title¦untitle¦swapcase¦upper¦initials¦nospace¦wrap 3¦wrapWith 2 \"|\"¦\
             abbrev 5¦abbrevboth 5 8¦trunc 3¦trunc -3¦substr 1 4¦html¦js¦urlquery¦splitn \"\" 3¦base¦dir¦clean¦ext",
        );
        format!(
            "{function} {:?}",
            dice.some(10, "a¦bc¦D¦EF¦1¦23¦_¦-¦ ¦.¦/¦..¦$¦é¦Éß¦中¦<")
        )
    });
}

#[test]
fn decoding_agrees() {
    check(1002, |dice| {
        let function = dice.pick("b64dec¦b32dec");
        format!(
            "{function} {:?}",
            dice.some(6, "A¦ME¦MFRG¦MFRGGZDF¦=¦==¦====¦\n¦!¦7")
        )
    });
}

#[test]
fn regular_expressions_agree() {
    check(1003, |dice| {
        let pattern = dice.some(4, r"a¦b¦.¦*¦+¦?¦(a|b)¦(?P<n>b*)¦\d¦\w¦\W¦\s¦\b¦^¦$¦[^a]¦[a-c&&]¦[]a[]¦[\d-z]¦{¦{2}¦{,1}¦}¦\Q.\E¦\-¦(?i)¦\pL¦[[:upper:]]¦|");
        let text = dice.some(6, "a¦b¦ab¦A¦1¦ ¦é¦-¦.¦{¦]¦\n");
        match dice.pick("regexFindAll¦regexSplit¦regexReplaceAll¦regexMatch") {
            "regexMatch" => format!("regexMatch {pattern:?} {text:?}"),
            "regexReplaceAll" => format!(
                "regexReplaceAll {pattern:?} {text:?} {:?}",
                dice.some(3, "$¦$0¦$1¦${1}¦${n}¦$n¦x¦{¦-")
            ),
            function => format!(
                "{function} {pattern:?} {text:?} {} | toJson",
                dice.pick("-1¦-1¦0¦1¦2¦3")
            ),
        }
    });
}

#[test]
fn urls_agree() {
    check(800, |dice| {
        let start = dice.pick("¦https://¦HTTP://u:p%40@¦//¦mailto:¦/¦a://[::1]:80/");
        let url = [
            start,
            &dice.some(5, "a¦b.c¦/¦/¦:80/¦?¦#¦%20¦%2F¦ ¦é¦*¦@¦&="),
        ]
        .concat();
        format!("$u := urlParse {url:?} }}}}{{{{ toJson $u }}}} {{{{ urlJoin $u")
    });
}

#[test]
fn dates_agree() {
    check(801, |dice| {
        let layout = dice.some(
            6,
            "2006¦06¦01¦1¦Jan¦January¦02¦2¦_2¦002¦__2¦Mon¦Monday¦15¦03¦3¦04¦4¦05¦5¦PM¦pm¦MST¦-0700¦Z07:00¦-07¦.000¦.999¦ ¦-¦T¦x",
        );
        let zone = dice.pick("UTC¦Asia/Kolkata¦America/New_York");
        let seconds = dice.0.random_range(0..2_000_000_000_i64);
        format!(
            "$text := dateInZone {layout:?} {seconds} {zone:?} }}}}{{{{ $text }}}} {{{{ toDate {layout:?} $text | unixEpoch"
        )
    });
}

#[test]
fn durations_agree() {
    check(501, |dice| {
        let text = dice.some(5, "1¦90¦0¦.5¦.¦h¦1h¦2m¦3s¦4ms¦5us¦6ns¦-¦8760h");
        format!(
            "$t := toDate \"2006\" \"2020\" }}}}{{{{ (dateModify {text:?} $t).Sub $t }}}} {{{{ durationRound {text:?}"
        )
    });
}
