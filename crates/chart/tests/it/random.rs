//! Seeded random values, YAML texts, `--set` arguments and trees of charts.
//!
//! `DAVIT_TEST_ROUNDS` multiplies the number of seeds, for a longer search.

use davit_chart::values;
use davit_gocompat::{Data, Map, json};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Fixture, PEERS, SET_KINDS};

struct Random(ChaCha8Rng);

fn seeds(count: u64) -> impl Iterator<Item = Random> {
    let rounds = std::env::var("DAVIT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..count * rounds).map(|seed| Random(ChaCha8Rng::seed_from_u64(seed)))
}

const WORDS: &[&str] = &[
    "a",
    "b",
    "Z",
    "0",
    "1",
    "9",
    "10",
    "007",
    " ",
    " ",
    "  ",
    "\n",
    "\n",
    "\t",
    "\r",
    "-",
    ":",
    ": ",
    "#",
    " #",
    "'",
    "\"",
    "\\",
    ".",
    "_",
    "e",
    "x",
    "+",
    "é",
    "日本",
    "🚢",
    "\u{a0}",
    "\u{2028}",
    "\u{feff}",
    "\u{1b}",
    "yes",
    "null",
    "~",
    "true",
    "2001-01-02",
    "T03:04:05Z",
    "1:30",
    "0x",
    "0b",
    "0o",
    ".inf",
    "<<",
    "<",
    "&",
    "*",
    "!",
    "|",
    ">",
    "%",
    "@",
    "{",
    "[",
    ",",
    "?",
    "---",
    "=",
    "some longer words, to reach the column where lines fold",
];

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.0).unwrap()
    }

    fn text(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.below(most + 1))
            .map(|_| self.pick(pieces))
            .collect()
    }

    fn value(&mut self, depth: usize) -> Data {
        match self.below(if depth == 0 { 6 } else { 10 }) {
            0 => [Data::Null, true.into(), false.into()][self.below(3)].clone(),
            1 => format!(
                "{}e{}",
                self.pick(&["0", "1", "-1", "1.5", "1234567", "9.223372036854775808"]),
                self.below(34) as i32 - 10
            )
            .parse::<f64>()
            .unwrap()
            .into(),
            2 | 3 => self.text(WORDS, 3).into(),
            4 => self.text(WORDS, 14).into(),
            5 => self.text(&["word", "é", " ", " ", "'", ": "], 70).into(),
            6 | 7 => (0..self.below(4))
                .map(|_| self.value(depth - 1))
                .collect::<Vec<_>>()
                .into(),
            _ => (0..self.below(4))
                .map(|index| (self.key(index).into(), self.value(depth - 1)))
                .collect::<Map>()
                .into(),
        }
    }

    /// Go's order of keys has circles, and is then left to chance. A distinct start avoids them.
    fn key(&mut self, index: usize) -> String {
        let most = if self.below(20) == 0 { 40 } else { 2 };
        ["", "p", "q", "r"][index].to_owned() + &self.text(WORDS, most)
    }

    /// Values with few distinct keys, so that they meet when merged.
    fn settings(&mut self, keys: &[&str], depth: usize) -> Data {
        let mut map = Map::new();
        for _ in 0..self.below(6) {
            let key = self.pick(keys);
            let value = match self.below(if depth == 0 { 3 } else { 7 }) {
                _ if key == "one" => self.settings(&["a", "b", "global", "leaf"], depth),
                _ if matches!(key, "two" | "leaf") => self.settings(&["a", "b", "global"], depth),
                0 => Data::Null,
                1 | 2 => Data::Int(self.below(100) as i64),
                _ => self.settings(&["a", "b"], depth - 1),
            };
            map.insert(key.into(), value);
        }
        map.into()
    }
}

/// A chart that prints what `pipeline` makes of each case.
fn applying(pipeline: &str, cases: Vec<Data>) -> Fixture {
    Fixture::new()
        .file("cases.json", json::to_string(&cases.into()).unwrap())
        .file("templates/a.yaml", format!("{{{{ range .Files.Get \"cases.json\" | fromJsonArray }}}}\n# {{{{ printf \"%+q\" (toJson .) }}}} => {{{{ printf \"%+q\" ({pipeline}) }}}}{{{{ end }}}}"))
}

#[test]
fn encoders_write_random_values_as_helm_does() {
    for mut random in seeds(2) {
        let cases: Vec<_> = (0..600).map(|index| random.value(index % 4)).collect();
        for pipeline in [
            "toYaml .",
            "toYamlPretty .",
            "toJson .",
            "toToml (dict \"k\" .)",
            "printf \"%v %s\" . .",
        ] {
            applying(pipeline, cases.clone()).agrees(&[]);
        }
    }
}

#[test]
fn keys_are_sorted_as_by_helm() {
    for mut random in seeds(1) {
        let mut key = || {
            (
                random
                    .text(&["0", "1", "2", "9", "a", "B", "-", "_", "é"], 5)
                    .into(),
                Data::Null,
            )
        };
        let pairs = (0..2000)
            .map(|_| Map::from([key(), key()]).into())
            .collect();
        applying("print (toYaml .) (toYamlPretty .)", pairs).agrees(&[]);
    }
}

#[test]
fn random_text_is_read_or_refused_as_by_helm() {
    let syntax = [
        "\n", "\n", "\n ", "\n  ", "\n  ", "\n    ", " ", " ", "a: ", "b: ", "c:", "- ", "- ", "-",
        "? ", ": ", ":", "x", "y z", "1", "[", "]", "{", "}", ", ", "[a, b]", "{a: b}", "'", "\"",
        "'q'", "\"q\"", "\\", "\\n", "|", ">", "|-\n  ", ">+\n ", "|2\n", " # c", "#", "&p ", "*p",
        "<<: ", "!!str ", "!t ", "\t", "\r\n", "---", "...",
    ];
    let read = r#"ternary "refused" (toJson (fromYaml .)) (hasKey (fromYaml .) "Error")"#;
    for mut random in seeds(2) {
        let structures = (0..3000)
            .map(|_| format!("k: {}", random.text(&syntax, 9)).into())
            .collect();
        applying(read, structures).agrees(&[]);
        let digits = [
            "0",
            "1",
            "7",
            "9",
            "_",
            ".",
            "-",
            "+",
            "e",
            "E",
            "x",
            "o",
            "b",
            "f",
            "inf",
            "99999999999",
        ];
        let numbers = (0..1500)
            .map(|_| format!("{0}: {0}", random.text(&digits, 5)).into())
            .collect();
        applying(read, numbers).agrees(&[]);
    }
}

#[test]
fn random_set_arguments_are_read_or_refused_as_by_helm() {
    let fixture = Fixture::new()
        .echo(".", "app", "", "")
        .file("../base.yaml", "m: {a: 1}\nl: [{a: 1}, [2], 3]");
    let mut taken = 0;
    for mut random in seeds(40) {
        let kind = SET_KINDS[random.below(4)];
        let mut assignment = || {
            let key = random.pick(&["a", "m", "l", "l", ""]).to_owned()
                + &random.text(&[".a", ".b", "[0]", "[1]", "[2]", "\\.", "."], 2);
            format!(
                "{key}={}",
                random.text(
                    &[
                        "1", "0", "null", "true", "\"x\"", "{a,2}", "{}", "[1]", "\\,", "-", " ",
                        "="
                    ],
                    2
                )
            )
        };
        let flag = format!("{}={},{}", kind.flag(), assignment(), assignment());
        taken += usize::from(
            fixture
                .compare(&PEERS[0], &["--values=../base.yaml", &flag])
                .is_ok(),
        );
    }
    assert!(taken >= 10, "only {taken} arguments were valid");
}

#[test]
fn any_set_argument_is_applied_or_refused_without_showing_its_value() {
    let pieces = [
        "a", "é", ".", "[", "]", "[0]", "[-1]", "[70000]", "=", ",", "{", "}", "\\", "\"", "1", " ",
    ];
    for mut random in seeds(5_000) {
        let argument = format!("k{0}=SECRET{0}x", random.text(&pieces, 8));
        for kind in SET_KINDS {
            let mut values = Map::new();
            match values::set(&mut values, kind, &argument, &|_| Ok(String::new())) {
                Ok(()) => assert!(!values.is_empty(), "{argument} was dropped"),
                Err(error) => assert!(!error.to_string().contains("SECRET"), "{error}"),
            }
        }
    }
}

#[test]
fn random_trees_of_charts_merge_as_in_helm() {
    for mut random in seeds(20) {
        let mut settings = |keys: &[&str]| json::to_string(&random.settings(keys, 3)).unwrap();
        let all = ["a", "b", "global", "one", "two"];
        let declared = "dependencies: [{name: one, version: 1.0.0, import-values: [{child: a, parent: b.a}]}, {name: two, version: 1.0.0}]";
        Fixture::new()
            .echo(".", "app", declared, &settings(&all))
            .echo(
                "charts/one",
                "one",
                "dependencies: [{name: leaf, version: 1.0.0}]",
                &settings(&["a", "b", "global", "leaf"]),
            )
            .echo("charts/one/charts/leaf", "leaf", "", &settings(&all[..3]))
            .echo("charts/two", "two", "", &settings(&all[..3]))
            .file("../first.yaml", settings(&all))
            .file("../second.yaml", settings(&all))
            .agrees(&["--values=../first.yaml", "--values=../second.yaml"]);
    }
}
