//! `genPrivateKey`: a string that is generated when it is first read.

use std::cell::LazyCell;

use super::{keys, slow};
use crate::Text;
use crate::template::{Object, Recorder, SlowCall, Value};

pub(super) fn deferred(algorithm: &str, recorder: Recorder) -> Value {
    let generate: fn(&Recorder) -> Option<String> = match algorithm {
        "" | "rsa" => |recorder| slow::answer(SlowCall::Rsa4096, recorder),
        "dsa" => |recorder| slow::answer(SlowCall::Dsa, recorder),
        "ecdsa" => |_| {
            crate::limits::spend(super::STEPS_PER_KEY_USE);
            keys::ecdsa()
        },
        "ed25519" => |_| keys::ed25519(),
        _ => return format!("Unknown type {algorithm}").into(),
    };
    let text = move || {
        generate(&recorder).map_or_else(
            || "failed to generate private key".into(),
            |pem| recorder.generated(pem),
        )
    };
    Value::object(DeferredText(LazyCell::new(Box::new(text))))
}

struct DeferredText(LazyCell<Text, Box<dyn FnOnce() -> Text>>);

impl Object for DeferredText {
    fn type_name(&self) -> &str {
        "string"
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Str(Text::clone(&self.0)))
    }
}
