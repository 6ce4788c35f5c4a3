//! One `%` directive, applied to any value.

use super::spec::Spec;
use crate::bytes;
use crate::limits::{self, Walk};
use crate::template::{Dict, Fault, List, Object, Value};

/// Appends one argument of a print function.
pub(super) fn write(
    out: &mut String,
    value: &Value,
    spec: &Spec,
    walk: &mut Walk,
) -> Result<(), Fault> {
    match (value, spec.verb) {
        (Value::Nil, 'v' | 'T') => spec.pad(out, "<nil>"),
        (Value::Nil, verb) => out.push_str(&format!("%!{verb}(<nil>)")),
        (_, 'T') => _ = Spec { verb: 's', ..*spec }.string(out, value.type_name()),
        (_, 'p' | 'w') => return Printer { out, spec, walk }.bad_verb(value),
        (Value::Bytes(bytes), 'v') if spec.go_syntax => {
            out.push_str("[]byte");
            let items = bytes.iter().copied().map(Value::Byte);
            return Printer { out, spec, walk }
                .members(['{', '}'], items, |printer, item| printer.value(&item));
        }
        _ => return Printer { out, spec, walk }.value(value),
    }
    Ok(())
}

/// `[1 2 3]`. Charts that pass `$` as a key of `dict` by mistake print all their files this way.
fn write_byte_numbers(out: &mut String, bytes: &[u8]) -> Result<(), Fault> {
    limits::check_text(out.len() + bytes.len())?;
    limits::spend(bytes.len() / limits::BYTES_PER_STEP);
    // Each number with a space after it, in four bytes, and how many of those count.
    let table: [([u8; 4], usize); 256] = std::array::from_fn(|number| {
        let [hundreds, tens, ones] = [100, 10, 1].map(|unit| b'0' + (number / unit % 10) as u8);
        match number {
            ..10 => ([ones, b' ', 0, 0], 2),
            10..100 => ([tens, ones, b' ', 0], 3),
            _ => ([hundreds, tens, ones, b' '], 4),
        }
    });
    let mut text = vec![0; bytes.len() * 4];
    let mut end = 0;
    for byte in bytes {
        let (digits, length) = &table[usize::from(*byte)];
        text[end..end + 4].copy_from_slice(digits);
        end += length;
    }
    out.extend([
        "[",
        str::from_utf8(&text[..end.saturating_sub(1)]).unwrap_or_default(),
        "]",
    ]);
    Ok(())
}

struct Printer<'a> {
    out: &'a mut String,
    spec: &'a Spec,
    walk: &'a mut Walk,
}

impl Printer<'_> {
    fn value(&mut self, value: &Value) -> Result<(), Fault> {
        self.walk.visit(value.as_str().map_or(0, str::len))?;
        limits::check_text(self.out.len())?;
        let (out, spec) = (&mut *self.out, self.spec);
        let verb_fits = match value {
            Value::Nil => {
                out.push_str(if spec.go_syntax {
                    "interface {}(nil)"
                } else {
                    "<nil>"
                });
                true
            }
            Value::Bool(flag) if matches!(spec.verb, 't' | 'v') => {
                spec.pad(out, if *flag { "true" } else { "false" });
                true
            }
            Value::Bool(_) => false,
            Value::Int(number) | Value::Int64(number) => spec.integer(out, (*number).into(), false),
            Value::Uint(number) => spec.integer(out, (*number).into(), true),
            Value::Byte(number) => spec.integer(out, (*number).into(), true),
            Value::Float(number) => spec.float(out, *number),
            Value::Complex(real, imaginary) => {
                let mut parts = String::new();
                let fits = spec.float(&mut parts, *real)
                    && Spec {
                        plus: true,
                        ..*spec
                    }
                    .float(&mut parts, *imaginary);
                if fits {
                    out.extend(["(", &parts, "i)"]);
                }
                fits
            }
            Value::Str(text) => spec.string(out, text),
            Value::Bytes(bytes) if "sqxX".contains(spec.verb) => {
                spec.string(out, &bytes::to_text(bytes))
            }
            Value::Bytes(bytes) if *spec == Spec::VALUE => return write_byte_numbers(out, bytes),
            Value::Bytes(_) | Value::List(_) => {
                return value.to_list()?.map_or(Ok(()), |list| self.list(&list));
            }
            Value::Dict(dict) => return self.dict(dict, dict.map_type().name),
            Value::Object(object) => return self.object(&**object),
        };
        if verb_fits {
            Ok(())
        } else {
            self.bad_verb(value)
        }
    }

    fn bad_verb(&mut self, value: &Value) -> Result<(), Fault> {
        self.out
            .push_str(&format!("%!{}({}=", self.spec.verb, value.type_name()));
        Printer {
            out: self.out,
            spec: &Spec {
                verb: 'v',
                ..*self.spec
            },
            walk: self.walk,
        }
        .value(value)?;
        self.out.push(')');
        Ok(())
    }

    fn members<T>(
        &mut self,
        [open, close]: [char; 2],
        members: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Printer<'_>, T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (out, spec) = (&mut *self.out, self.spec);
        self.walk.descend(|walk| {
            let mut printer = Printer { out, spec, walk };
            printer.out.push(open);
            for (index, member) in members.into_iter().enumerate() {
                if index > 0 {
                    printer
                        .out
                        .push_str(if spec.go_syntax { ", " } else { " " });
                }
                write(&mut printer, member)?;
            }
            printer.out.push(close);
            Ok(())
        })
    }

    /// Writes the type for `%#v`, and gives the brackets for the members unless the value is nil.
    fn open(&mut self, type_name: &str, is_nil: bool, plain_prefix: &str) -> Option<[char; 2]> {
        if !self.spec.go_syntax {
            self.out.push_str(plain_prefix);
            return Some(['[', ']']);
        }
        self.out.push_str(type_name);
        if is_nil {
            self.out.push_str("(nil)");
        }
        (!is_nil).then_some(['{', '}'])
    }

    fn list(&mut self, list: &List) -> Result<(), Fault> {
        match self.open(list.list_type().name(), list.is_nil(), "") {
            Some(brackets) => {
                self.members(brackets, list.items(), |printer, item| printer.value(item))
            }
            None => Ok(()),
        }
    }

    fn dict(&mut self, dict: &Dict, type_name: &str) -> Result<(), Fault> {
        let Some(brackets) = self.open(type_name, dict.is_nil(), "map") else {
            return Ok(());
        };
        self.members(brackets, dict.entries(), |printer, (key, value)| {
            printer.value(&key.into())?;
            printer.out.push(':');
            printer.value(&value)
        })
    }

    fn object(&mut self, object: &dyn Object) -> Result<(), Fault> {
        if !self.spec.go_syntax
            && "vsqxX".contains(self.spec.verb)
            && let Some(text) = object.display()
        {
            self.spec.string(self.out, &text);
            return Ok(());
        }
        match object.underlying() {
            Some(Value::Dict(dict)) => return self.dict(&dict, object.type_name()),
            Some(plain) => return self.value(&plain),
            None => {}
        }
        let struct_name = object.type_name().trim_start_matches('*');
        if struct_name != object.type_name() {
            self.out.push('&');
        }
        if self.spec.go_syntax {
            self.out.push_str(struct_name);
        }
        self.members(['{', '}'], object.field_names(), |printer, name| {
            if printer.spec.go_syntax || printer.spec.field_names {
                printer.out.extend([*name, ":"]);
            }
            printer.value(&object.field(name).unwrap_or_default())
        })
    }
}
