//! Evaluates pipelines: fields, methods and function calls.

use std::rc::Rc;
use std::sync::Arc;

use super::ast::{Operand, Pipeline, Term};
use super::library::FunctionId;
use super::run::{Dot, Frame};
use super::{Args, Body, Cause, Error, Fault, MissingKey, Param, Run, Signature, Value};
use crate::limits::{self, BYTES_PER_STEP};

const STEPS_PER_OBJECT: usize = 32;

/// A result, where `None` is Go's "no value".
type Evaluated = Result<Option<Value>, Error>;

/// What is passed to a function or method: the written arguments, then the previous stage's value.
struct Input<'i> {
    args: &'i [Operand],
    piped: Option<Option<Value>>,
}

impl Input<'_> {
    const NONE: Self = Self {
        args: &[],
        piped: None,
    };

    fn len(&self) -> usize {
        self.args.len() + usize::from(self.piped.is_some())
    }
}

impl Run<'_> {
    pub(super) fn pipeline(
        &mut self,
        pipeline: &Pipeline,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        // A nil that leaves a command becomes "no value".
        let settle = |value: Option<Value>| value.filter(|value| !value.is_nil());
        let first = &pipeline.first;
        let mut value = settle(self.operand(
            &first.head,
            Input {
                args: &first.args,
                piped: None,
            },
            frame,
            dot,
        )?);
        for stage in &pipeline.stages {
            value = settle(self.operand(
                &stage.head,
                Input {
                    args: &stage.args,
                    piped: Some(value),
                },
                frame,
                dot,
            )?);
        }
        if let Some(variable) = pipeline.sets {
            self.assign(variable, frame, value.clone())?;
        }
        Ok(value)
    }

    fn operand(
        &mut self,
        operand: &Operand,
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        if !operand.fields.is_empty() {
            if matches!(operand.term, Term::Dot) {
                return self.fields(dot, operand, input, frame, dot);
            }
            let receiver = self.term(operand, frame, dot)?;
            return self.fields(receiver.as_ref(), operand, input, frame, dot);
        }
        match operand.term {
            Term::Function(id) => self.function(id, operand.at, input, frame, dot),
            _ if input.len() == 0 => self.term(operand, frame, dot),
            _ => Err(frame.error(
                operand.at,
                Fault::new("can't give argument to non-function"),
            )),
        }
    }

    fn term(&mut self, operand: &Operand, frame: &Frame<'_>, dot: Dot<'_>) -> Evaluated {
        let fail = |message: String| Err(frame.error(operand.at, Fault::new(message)));
        Ok(Some(match &operand.term {
            Term::Dot => return Ok(dot.cloned()),
            Term::Variable(variable) => return Ok(self.slot(*variable, frame)?.clone()),
            Term::Function(id) => return self.function(*id, operand.at, Input::NONE, frame, dot),
            Term::Group(pipeline) => {
                return self.nested(frame, operand.at, |run| run.pipeline(pipeline, frame, dot));
            }
            Term::Nil => return fail("nil is not a command".into()),
            Term::Uint(number) => return fail(format!("{number} overflows int")),
            Term::Bool(flag) => Value::Bool(*flag),
            Term::Str(text) => Value::Str(text.clone()),
            Term::Int(number) => Value::Int(*number),
            Term::Float(number) => Value::Float(*number),
            Term::Complex(real, imaginary) => Value::Complex(*real, *imaginary),
        }))
    }

    /// Follows `.a.b.c`. Only the last can be a method with arguments.
    fn fields(
        &mut self,
        start: Dot<'_>,
        operand: &Operand,
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        let mut rest = &operand.fields.of(frame.source)[1..];
        let mut at = operand.fields.start;
        let mut held;
        let mut receiver = start;
        while let Some(length) = rest.bytes().position(|byte| byte == b'.') {
            held = self.field(receiver, (&rest[..length], at), Input::NONE, frame, dot)?;
            receiver = held.as_ref();
            rest = &rest[length + 1..];
            at += length as u32 + 1;
        }
        self.field(receiver, (rest, at), input, frame, dot)
    }

    #[inline]
    fn field(
        &mut self,
        receiver: Dot<'_>,
        name: (&str, u32),
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        if let Some(Value::Dict(dict)) = receiver
            && input.len() == 0
            && dict
                .map_type()
                .methods
                .iter()
                .all(|(method, _)| *method != name.0)
            && let Some(value) = dict.get(name.0)
        {
            return Ok(Some(value));
        }
        self.unusual_field(receiver, name, input, frame, dot)
    }

    fn unusual_field(
        &mut self,
        receiver: Dot<'_>,
        (name, at): (&str, u32),
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        let result = match receiver {
            Some(Value::Dict(dict))
                if let Some((_, method)) = dict
                    .map_type()
                    .methods
                    .iter()
                    .find(|(method, _)| *method == name) =>
            {
                let args = self.arguments(
                    &Signature::new("", &[]).variadic(Param::Any),
                    (name, at),
                    input,
                    frame,
                    dot,
                )?;
                method(dict, &args)
                    .map(Some)
                    .map_err(|fault| fault.calling(name))
            }
            Some(Value::Object(object)) if let Some(params) = object.method(name) => {
                let args =
                    self.arguments(&Signature::new("", params), (name, at), input, frame, dot)?;
                object
                    .call(name, &args)
                    .inspect(charge_for)
                    .map(Some)
                    .map_err(|fault| fault.calling(name))
            }
            None if self.missing_key == MissingKey::Error => {
                Err(Fault::new(format!("nil data; no entry for key {name:?}")))
            }
            None => Ok(None),
            Some(receiver) => self
                .member(receiver, name)
                .and_then(|value| match input.len() {
                    0 => Ok(value),
                    _ => Err(Fault::new(format!(
                        "{name} is not a method but has arguments"
                    ))),
                }),
        };
        result.map_err(|fault| frame.error(at, fault))
    }

    /// A map's entry or a struct's field.
    fn member(&self, receiver: &Value, name: &str) -> Result<Option<Value>, Fault> {
        if let Value::Object(object) = receiver
            && let Some(value) = object.field(name)
        {
            return Ok(Some(value));
        }
        match &*receiver.plain() {
            Value::Nil => Err(Fault::new(format!(
                "nil pointer evaluating interface {{}}.{name}"
            ))),
            Value::Dict(dict) => match (dict.get(name), self.missing_key) {
                (None, MissingKey::Zero) => Ok(Some(dict.map_type().zero())),
                (None, MissingKey::Error) => {
                    let entries = dict.entries();
                    let known = entries.iter().map(|(key, _)| &**key);
                    Err(Error::new(Cause::MissingKey(name.into()))
                        .suggesting(name, known)
                        .into())
                }
                (value, _) => Ok(value),
            },
            _ => {
                let message = format!(
                    "can't evaluate field {name} in type {}",
                    receiver.type_name()
                );
                let known = match receiver {
                    Value::Object(object) => object.field_names(),
                    _ => &[],
                };
                Err(Error::new(Cause::Evaluation(message))
                    .suggesting(name, known.iter().copied())
                    .into())
            }
        }
    }

    fn function(
        &mut self,
        id: FunctionId,
        at: u32,
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        let Some(function) = self.library.function(id) else {
            return Err(frame.error(
                at,
                Fault::new("the template was parsed with another library"),
            ));
        };
        let signature = &function.signature;
        let name = signature.name;
        if let Body::FirstThatIs(truth) = function.body {
            signature
                .check_count(name, input.len())
                .map_err(|fault| frame.error(at, fault))?;
            return self.first_that_is(truth, input, frame, dot);
        }
        let mut args = self.arguments(signature, (name, at), input, frame, dot)?;
        let result = match function.body {
            Body::Native(_)
                if self.recorder.fixed_time.is_some()
                    && let Some(answer) = super::repeatable::answer(name, Args(&args)) =>
            {
                answer
            }
            Body::Native(native) => native(Args(&args), self),
            _ => {
                // A host need not know of strings that are generated only when they are read.
                for arg in args
                    .iter_mut()
                    .filter(|arg| matches!(arg, Value::Object(_)) && arg.type_name() == "string")
                {
                    *arg = arg.plain().into_owned();
                }
                self.host.call(name, &args, self)
            }
        };
        if let Ok(value) = &result {
            super::secrets::follow(name, &args, value);
        }
        args.clear();
        self.spare_args.push(args);
        let checked = result.and_then(|value| {
            charge_for(&value);
            limits::check_text(value.as_str().map_or(0, str::len))?;
            limits::check_work()?;
            Ok(Some(value))
        });
        checked.map_err(|fault| frame.error(at, fault.calling(name)))
    }

    fn first_that_is(
        &mut self,
        truth: bool,
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        limits::spend(input.args.len());
        let mut last = None;
        for arg in input.args {
            last = self.argument(arg, Param::Any, frame, dot)?;
            if last.as_ref().is_some_and(Value::is_true) == truth {
                return Ok(last);
            }
        }
        Ok(input.piped.unwrap_or(last))
    }

    fn arguments(
        &mut self,
        signature: &Signature,
        (name, at): (&str, u32),
        input: Input<'_>,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Result<Vec<Value>, Error> {
        signature
            .check_count(name, input.len())
            .map_err(|fault| frame.error(at, fault))?;
        let mut values = self.spare_args.pop().unwrap_or_default();
        for arg in input.args {
            let param = signature.param(values.len());
            let value = self.argument(arg, param, frame, dot)?;
            values.push(
                param
                    .admit(value)
                    .map_err(|fault| frame.error(arg.at, fault.calling(name)))?,
            );
        }
        if let Some(piped) = input.piped {
            let param = signature.param(values.len());
            values.push(
                param
                    .admit(piped)
                    .map_err(|fault| frame.error(at, fault.calling(name)))?,
            );
        }
        let read: usize = values.iter().filter_map(Value::as_str).map(str::len).sum();
        limits::spend(1 + values.len() / 2 + read / signature.bytes_per_step);
        Ok(values)
    }

    /// A number that is written out takes the parameter's type, if it fits.
    fn argument(
        &mut self,
        arg: &Operand,
        param: Param,
        frame: &Frame<'_>,
        dot: Dot<'_>,
    ) -> Evaluated {
        match (&arg.term, param) {
            (Term::Nil, _) => Ok(None),
            (Term::Int(number), Param::Float) => Ok(Some(Value::Float(*number as f64))),
            (Term::Float(number), Param::Int) if *number as i64 as f64 == *number => {
                Ok(Some(Value::Int(*number as i64)))
            }
            _ => self.operand(arg, Input::NONE, frame, dot),
        }
    }
}

/// Counts a string or an object that a call has just made, which bounds the memory that they take.
fn charge_for(value: &Value) {
    match value {
        Value::Str(text) if Arc::strong_count(text) == 1 => {
            limits::spend(text.len() / BYTES_PER_STEP);
        }
        Value::Object(object) if Rc::strong_count(object) == 1 => {
            limits::spend(STEPS_PER_OBJECT);
        }
        _ => {}
    }
}
