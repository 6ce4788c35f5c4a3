//! Records a run's use of randomness and of the clock.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use super::{Keys, SlowCall};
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
    /// The calls that were answered with [`Keys::StandIns`].
    pub stand_ins: Vec<SlowCall>,
}

/// A handle on a run's [`Effects`] and [`Keys`], for values that are generated only when they are read.
#[derive(Clone, Default)]
pub(crate) struct Recorder {
    effects: Rc<RefCell<Effects>>,
    keys: Rc<RefCell<Keys>>,
    /// The time that a [repeatable](super::Run::repeatable) run sees.
    pub(super) fixed_time: Option<jiff::Timestamp>,
}

impl Recorder {
    pub(super) fn effects(&self) -> Effects {
        self.effects.borrow().clone()
    }

    pub(crate) fn keys(&self) -> RefMut<'_, Keys> {
        self.keys.borrow_mut()
    }

    pub(crate) fn stood_in_for(&self, call: SlowCall) {
        self.effects.borrow_mut().stand_ins.push(call);
    }

    pub(crate) fn used_randomness(&self) {
        self.effects.borrow_mut().random = true;
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        self.effects.borrow_mut().clock = true;
        self.fixed_time.unwrap_or_else(jiff::Timestamp::now)
    }

    pub(crate) fn generated(&self, text: impl Into<Text>) -> Text {
        let text = text.into();
        limits::spend(text.len() / limits::BYTES_PER_STEP);
        let mut effects = self.effects.borrow_mut();
        effects.random = true;
        if !text.is_empty() {
            effects.generated.push(text.clone());
        }
        text
    }
}
