//! Rewrites a pattern from Go's syntax to that of the `regex` crate.
//!
//! In Go, `\d`, `\s`, `\w` and `\b` are ASCII only; `\Q...\E` and octal escapes exist; a `{` that
//! starts no count, and a `[`, `&&`, `--` or `~~` in a class, stand for themselves.

use std::fmt::Write;

const MAX_REPEAT: u32 = 1_000;

type Problem = &'static str;

enum Atom<'a> {
    Char(char),
    /// Members of a class, in a form that is valid inside brackets.
    Class(std::borrow::Cow<'a, str>),
}

pub(super) fn translate(pattern: &str) -> Result<String, Problem> {
    let mut translator = Translator {
        rest: pattern,
        out: String::with_capacity(pattern.len()),
    };
    let mut after_repeat = false;
    while !translator.rest.is_empty() {
        let repeats = translator.repeat()?;
        if repeats && after_repeat {
            return Err("invalid nested repetition operator");
        }
        if !repeats {
            translator.element()?;
        }
        after_repeat = repeats;
    }
    Ok(translator.out)
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8());
        Some(c)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn literal(&mut self, c: char) {
        if c.is_alphanumeric() {
            self.out.push(c)
        } else {
            _ = write!(self.out, "\\x{{{:x}}}", u32::from(c))
        }
    }

    /// Copies `*`, `+`, `?` or a count, with the `?` that makes it lazy.
    fn repeat(&mut self) -> Result<bool, Problem> {
        let length = if self.rest.starts_with(['*', '+', '?']) {
            1
        } else {
            let Some(inside) = self.rest.strip_prefix('{') else {
                return Ok(false);
            };
            let counts = &inside[..inside
                .bytes()
                .take_while(|b| b.is_ascii_digit() || *b == b',')
                .count()];
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            let is_count =
                |text: &str| !text.contains(',') && (text == "0" || !text.starts_with('0'));
            if !inside[counts.len()..].starts_with('}')
                || least.is_empty()
                || !is_count(least)
                || !is_count(most)
            {
                return Ok(false);
            }
            if [least, most]
                .iter()
                .any(|text| !text.is_empty() && !text.parse().is_ok_and(|n: u32| n <= MAX_REPEAT))
            {
                return Err("invalid repeat count");
            }
            counts.len() + 2
        };
        let lazy = usize::from(self.rest[length..].starts_with('?'));
        let operator = self.take(length + lazy);
        self.out.push_str(operator);
        Ok(true)
    }

    fn element(&mut self) -> Result<(), Problem> {
        const ASSERTIONS: [(&str, &str); 4] = [
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
        ];
        if let Some((_, assertion)) = ASSERTIONS.iter().find(|(escape, _)| self.eat(escape)) {
            self.out.push_str(assertion);
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|c| self.literal(c));
            self.rest = rest;
        } else if self.eat("(?") {
            self.group_options()?;
        } else if self.eat("[") {
            self.class()?;
        } else if self.rest.starts_with(['\\', '{', '}', ']']) {
            match self.atom()? {
                Atom::Char(c) => self.literal(c),
                Atom::Class(members) => self.out.push_str(&members),
            }
        } else {
            let c = self.next();
            self.out.extend(c);
        }
        Ok(())
    }

    /// Copies what follows `(?`. Go allows no flags at all, and a name twice.
    fn group_options(&mut self) -> Result<(), Problem> {
        if self.eat("P<") || self.eat("<") {
            let (name, rest) = self.rest.split_once('>').ok_or("invalid named capture")?;
            self.rest = rest;
            let opening = format!("(?<{name}>");
            self.out.push_str(if self.out.contains(&opening) {
                "("
            } else {
                &opening
            });
        } else if !self
            .rest
            .trim_start_matches(['i', 'm', 's', 'U', '-'])
            .starts_with([':', ')'])
        {
            return Err("invalid or unsupported Perl syntax");
        } else if !self.eat(")") {
            self.out.push_str("(?");
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), Problem> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if let Some(end) = self
                .rest
                .strip_prefix("[:")
                .and_then(|rest| rest.find(":]"))
            {
                let named = self.take(end + 4);
                self.out.push_str(named);
                continue;
            }
            match self.atom()? {
                Atom::Class(members) => self.out.push_str(&members),
                Atom::Char(low) => {
                    self.literal(low);
                    if !self.rest.starts_with("-]") && self.eat("-") {
                        let Atom::Char(high) = self.atom()? else {
                            return Err("invalid escape sequence");
                        };
                        self.out.push('-');
                        self.literal(high);
                    }
                }
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn atom(&mut self) -> Result<Atom<'a>, Problem> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escape().ok_or("invalid escape sequence"),
            c => Ok(Atom::Char(c)),
        }
    }

    /// What stands between braces, or else the next `length` bytes.
    fn argument(&mut self, length: usize) -> Option<&'a str> {
        if self.eat("{") {
            let (inside, rest) = self.rest.split_once('}')?;
            self.rest = rest;
            return Some(inside);
        }
        self.rest
            .is_char_boundary(length)
            .then(|| self.take(length))
    }

    fn escape(&mut self) -> Option<Atom<'a>> {
        let class = |members: &'static str| Some(Atom::Class(members.into()));
        let octal_digits = self
            .rest
            .bytes()
            .take(3)
            .take_while(|byte| (b'0'..=b'7').contains(byte))
            .count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            return u32::from_str_radix(self.take(octal_digits), 8)
                .ok()
                .and_then(char::from_u32)
                .map(Atom::Char);
        }
        Some(Atom::Char(match self.next()? {
            'd' => return class("[0-9]"),
            'D' => return class("[^0-9]"),
            's' => return class(r"[\t\n\f\r ]"),
            'S' => return class(r"[^\t\n\f\r ]"),
            'w' => return class("[0-9A-Za-z_]"),
            'W' => return class("[^0-9A-Za-z_]"),
            mark @ ('p' | 'P') => {
                let name = self.argument(1)?;
                let mark = if (mark == 'P') == name.starts_with('^') {
                    'p'
                } else {
                    'P'
                };
                return Some(Atom::Class(
                    format!("\\{mark}{{{}}}", name.trim_start_matches('^')).into(),
                ));
            }
            'x' => char::from_u32(u32::from_str_radix(self.argument(2)?, 16).ok()?)?,
            'a' => '\u{7}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => c,
            _ => return None,
        }))
    }
}
