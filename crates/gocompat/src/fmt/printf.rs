//! Format strings, with the notes that Go writes into the output for a faulty one.

use super::spec::Spec;
use super::value;
use crate::limits::{self, Walk};
use crate::template::{Fault, Value};

/// Go's bound on widths and precisions.
const MAX_WIDTH: usize = 1_000_000;

/// `fmt.Sprintf`. It fails only at a limit.
pub(crate) fn sprintf(format: &str, args: &[Value]) -> Result<String, Fault> {
    let mut printf = Printf {
        rest: format,
        args,
        next: 0,
        reordered: false,
        bad_index: false,
        out: String::with_capacity(format.len() + 48),
    };
    let mut walk = Walk::default();
    while let Some(at) = printf.rest.bytes().position(|byte| byte == b'%') {
        printf.out.push_str(&printf.rest[..at]);
        printf.rest = &printf.rest[at + 1..];
        printf.directive(&mut walk)?;
        limits::check_text(printf.out.len())?;
        limits::afford(1)?;
    }
    printf.out.push_str(printf.rest);
    printf.extras(&mut walk)?;
    Ok(printf.out)
}

struct Printf<'a> {
    rest: &'a str,
    args: &'a [Value],
    /// The argument that the next verb takes.
    next: usize,
    reordered: bool,
    bad_index: bool,
    out: String,
}

impl Printf<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.rest
            .strip_prefix(c)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn directive(&mut self, walk: &mut Walk) -> Result<(), Fault> {
        if let Some(Value::Str(text)) = self.args.get(self.next)
            && self.eat('s')
        {
            self.out.push_str(text);
            self.next += 1;
            return Ok(());
        }
        self.bad_index = false;
        let Some(spec) = self.spec() else {
            self.out.push_str("%!(NOVERB)");
            return Ok(());
        };
        match self.args.get(self.next) {
            _ if spec.verb == '%' => self.out.push('%'),
            _ if self.bad_index => self.out.push_str(&format!("%!{}(BADINDEX)", spec.verb)),
            None => self.out.push_str(&format!("%!{}(MISSING)", spec.verb)),
            Some(arg) => {
                value::write(&mut self.out, arg, &spec, walk)?;
                self.next += 1;
            }
        }
        Ok(())
    }

    fn spec(&mut self) -> Option<Spec> {
        let mut spec = Spec::VALUE;
        loop {
            *match self.rest.as_bytes().first() {
                Some(b'#') => &mut spec.sharp,
                Some(b'0') => &mut spec.zero,
                Some(b'+') => &mut spec.plus,
                Some(b'-') => &mut spec.minus,
                Some(b' ') => &mut spec.space,
                _ => break,
            } = true;
            self.rest = &self.rest[1..];
        }
        let mut after_index = self.index();
        if self.eat('*') {
            let width = self.star("%!(BADWIDTH)", true).unwrap_or(0);
            spec.width = width.unsigned_abs() as usize;
            spec.minus |= width < 0;
            after_index = false;
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.bad_index |= after_index;
        }
        if self.rest.len() > 1 && self.eat('.') {
            self.bad_index |= after_index;
            after_index = self.index();
            spec.precision = if self.eat('*') {
                after_index = false;
                self.star("%!(BADPREC)", false)
                    .map(|precision| precision as usize)
            } else {
                Some(self.number().unwrap_or(0))
            };
        }
        if !after_index {
            self.index();
        }
        spec.verb = self.rest.chars().next()?;
        self.eat(spec.verb);
        if matches!(spec.verb, 'v' | 'w') {
            spec.go_syntax = std::mem::take(&mut spec.sharp);
            spec.field_names = std::mem::take(&mut spec.plus);
        }
        Some(spec)
    }

    /// Reads digits. A number that is far too large swallows the rest of the format.
    fn number(&mut self) -> Option<usize> {
        let (digits, rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        if digits.is_empty() {
            return None;
        }
        let number = digits
            .parse()
            .ok()
            .filter(|number| number / 10 <= MAX_WIDTH);
        if number.is_none() {
            self.rest = "";
        }
        number
    }

    /// Reads `[n]`, and says whether one was there and well formed.
    fn index(&mut self) -> bool {
        let long_enough = self.rest.len() >= 3;
        if !self.eat('[') {
            return false;
        }
        self.reordered = true;
        let Some((digits, rest)) = self.rest.split_once(']').filter(|_| long_enough) else {
            limits::spend(self.rest.len() / limits::READ_BYTES_PER_STEP);
            self.bad_index = true;
            return false;
        };
        self.rest = rest;
        let index = digits
            .parse::<usize>()
            .ok()
            .filter(|_| !digits.starts_with('+'));
        match index.filter(|index| (1..=self.args.len()).contains(index)) {
            Some(index) => self.next = index - 1,
            None => self.bad_index = true,
        }
        index.is_some()
    }

    /// Takes a width or precision from the arguments.
    fn star(&mut self, complaint: &str, may_be_negative: bool) -> Option<i64> {
        let arg = self.args.get(self.next);
        self.next += usize::from(arg.is_some());
        let number = match arg.map(Value::plain).as_deref() {
            Some(Value::Int(number) | Value::Int64(number)) => Some(*number),
            Some(Value::Uint(number)) => i64::try_from(*number).ok(),
            Some(Value::Byte(number)) => Some((*number).into()),
            _ => None,
        };
        let number =
            number.filter(|n| n.unsigned_abs() <= MAX_WIDTH as u64 && (may_be_negative || *n >= 0));
        if number.is_none() {
            self.out.push_str(complaint);
        }
        number
    }

    fn extras(&mut self, walk: &mut Walk) -> Result<(), Fault> {
        if self.reordered || self.next >= self.args.len() {
            return Ok(());
        }
        self.out.push_str("%!(EXTRA ");
        for (index, arg) in self.args[self.next..].iter().enumerate() {
            if index > 0 {
                self.out.push_str(", ");
            }
            if !arg.is_nil() {
                self.out.extend([arg.type_name(), "="]);
            }
            value::write(&mut self.out, arg, &Spec::VALUE, walk)?;
        }
        self.out.push(')');
        Ok(())
    }
}
