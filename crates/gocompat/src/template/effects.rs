//! Records a run's use of randomness and of the clock.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Text, limits};

/// What made a run's output differ from that of the next run.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// Whether randomness was used.
    pub random: bool,
    /// Whether the clock was read.
    pub clock: bool,
    /// The passwords, keys, certificates and salted hashes that were generated, in order.
    pub generated: Vec<Text>,
}

/// A handle on a run's [`Effects`], for values that are generated only when they are read.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Rc<RefCell<Effects>>);

impl Recorder {
    pub(super) fn effects(&self) -> Effects {
        self.0.borrow().clone()
    }

    pub(crate) fn used_randomness(&self) {
        self.0.borrow_mut().random = true;
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        self.0.borrow_mut().clock = true;
        jiff::Timestamp::now()
    }

    pub(crate) fn generated(&self, text: impl Into<Text>) -> Text {
        let text = text.into();
        limits::spend(text.len() / limits::BYTES_PER_STEP);
        let mut effects = self.0.borrow_mut();
        effects.random = true;
        if !text.is_empty() {
            effects.generated.push(text.clone());
        }
        text
    }
}
