//! `json.Unmarshal` into `interface{}`.

use crate::limits::{MAX_VALUE_DEPTH, with_stack};
use crate::{Data, Map, Text};

/// Why a text is not JSON, in Go's words: helm's `fromJson` shows them to templates.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    /// The byte at which reading stopped.
    pub offset: usize,
    /// What was wrong there.
    pub message: String,
}

/// Reads one JSON value. Every number becomes a float, and of a repeated key the last wins.
pub fn parse(text: &str) -> Result<Data, ParseError> {
    let mut reader = Reader { text, at: 0 };
    let data = reader.value(0)?;
    match reader.next_token() {
        None => Ok(data),
        Some(_) => Err(reader.unexpected("after top-level value")),
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    fn next_token(&mut self) -> Option<u8> {
        while self.eat(b" \t\r\n") {}
        self.peek()
    }

    fn eat_token(&mut self, token: u8) -> bool {
        self.next_token();
        self.eat(&[token])
    }

    fn error(&self, message: String) -> ParseError {
        ParseError {
            offset: self.at,
            message,
        }
    }

    fn unexpected(&self, context: &str) -> ParseError {
        match self.peek() {
            None => self.error("unexpected end of JSON input".into()),
            Some(_) => self.unexpected_in_token(context),
        }
    }

    /// Inside a token, Go takes the end of input for a space.
    fn unexpected_in_token(&self, context: &str) -> ParseError {
        let c = crate::fmt::quote_char(char::from(self.peek().unwrap_or(b' ')), false);
        self.error(format!("invalid character {c} {context}"))
    }

    fn value(&mut self, depth: usize) -> Result<Data, ParseError> {
        match self.next_token() {
            Some(b'{' | b'[') if depth >= MAX_VALUE_DEPTH => Err(self.error(format!(
                "nested deeper than the limit of {MAX_VALUE_DEPTH} levels"
            ))),
            Some(b'{') => with_stack(|| self.object(depth + 1)),
            Some(b'[') => with_stack(|| self.array(depth + 1)),
            Some(b'"') => self.string().map(Data::Str),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true", Data::Bool(true)),
            Some(b'f') => self.word("false", Data::Bool(false)),
            Some(b'n') => self.word("null", Data::Null),
            _ => Err(self.unexpected("looking for beginning of value")),
        }
    }

    fn word(&mut self, word: &str, data: Data) -> Result<Data, ParseError> {
        for byte in word.bytes() {
            if !self.eat(&[byte]) {
                let context = format!("in literal {word} (expecting '{}')", char::from(byte));
                return Err(self.unexpected_in_token(&context));
            }
        }
        Ok(data)
    }

    fn object(&mut self, depth: usize) -> Result<Data, ParseError> {
        self.at += 1;
        let mut map = Map::new();
        if self.eat_token(b'}') {
            return Ok(map.into());
        }
        loop {
            if self.next_token() != Some(b'"') {
                return Err(self.unexpected("looking for beginning of object key string"));
            }
            let key = self.string()?;
            if !self.eat_token(b':') {
                return Err(self.unexpected("after object key"));
            }
            map.insert(key, self.value(depth)?);
            if self.eat_token(b'}') {
                return Ok(map.into());
            }
            if !self.eat(b",") {
                return Err(self.unexpected("after object key:value pair"));
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<Data, ParseError> {
        self.at += 1;
        let mut items = Vec::new();
        if self.eat_token(b']') {
            return Ok(items.into());
        }
        loop {
            items.push(self.value(depth)?);
            if self.eat_token(b']') {
                return Ok(items.into());
            }
            if !self.eat(b",") {
                return Err(self.unexpected("after array element"));
            }
        }
    }

    fn digits(&mut self, context: &str) -> Result<(), ParseError> {
        let start = self.at;
        while self.eat(b"0123456789") {}
        if self.at == start {
            Err(self.unexpected_in_token(context))
        } else {
            Ok(())
        }
    }

    fn number(&mut self) -> Result<Data, ParseError> {
        let start = self.at;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let literal = &self.text[start..self.at];
        match literal.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Data::Float(number)),
            _ => Err(self.error(format!(
                "json: cannot unmarshal number {literal} into Go value of type float64"
            ))),
        }
    }

    fn string(&mut self) -> Result<Text, ParseError> {
        self.at += 1;
        let mut unescaped = String::new();
        loop {
            let start = self.at;
            while self
                .peek()
                .is_some_and(|byte| byte >= b' ' && byte != b'"' && byte != b'\\')
            {
                self.at += 1;
            }
            let plain = &self.text[start..self.at];
            if self.eat(b"\"") {
                return Ok(if unescaped.is_empty() {
                    plain.into()
                } else {
                    (unescaped + plain).into()
                });
            }
            if !self.eat(b"\\") {
                return Err(self.unexpected("in string literal"));
            }
            unescaped.push_str(plain);
            unescaped.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, ParseError> {
        if self.eat(b"u") {
            return self.unicode_escape();
        }
        let c = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.unexpected_in_token("in string escape code")),
        };
        self.at += 1;
        Ok(c)
    }

    fn unicode_escape(&mut self) -> Result<char, ParseError> {
        let unit = self.code_unit()?;
        if let Some(c) = char::from_u32(unit.into()) {
            return Ok(c);
        }
        let after_first = self.at;
        if self.eat(b"\\")
            && self.eat(b"u")
            && let Some(Ok(c)) = char::decode_utf16([unit, self.code_unit()?]).next()
        {
            return Ok(c);
        }
        self.at = after_first;
        Ok(char::REPLACEMENT_CHARACTER)
    }

    fn code_unit(&mut self) -> Result<u16, ParseError> {
        (0..4).try_fold(0, |unit, _| {
            let digit = (self.peek().and_then(|byte| char::from(byte).to_digit(16)))
                .ok_or_else(|| self.unexpected_in_token("in \\u hexadecimal character escape"))?;
            self.at += 1;
            Ok(unit << 4 | digit as u16)
        })
    }
}
