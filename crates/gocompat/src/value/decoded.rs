//! Accounts for the documents that templates decode, which take many times the room of their text.

use super::Value;
use crate::limits;
use crate::template::Fault;

/// Counts as so many items of a list while it lives.
#[derive(Default)]
pub(super) struct ItemCharge(usize);

impl ItemCharge {
    pub(super) fn new(items: usize) -> Self {
        limits::hold_items(items);
        Self(items)
    }
}

impl Drop for ItemCharge {
    fn drop(&mut self) {
        limits::release_items(self.0);
    }
}

impl Value {
    /// What `decode` makes of a text in YAML, JSON or TOML, unless the run cannot afford that.
    pub fn decoded(
        text: &str,
        decode: impl FnOnce() -> Result<Self, Fault>,
    ) -> Result<Self, Fault> {
        const ITEMS_PER_STEP: usize = 3;
        let items = text.bytes().map(items_announced_by).sum();
        let held = ItemCharge::new(items);
        limits::afford(items / ITEMS_PER_STEP + text.len() / limits::BYTES_PER_STEP)?;
        let value = decode()?;
        match &value {
            Self::Dict(dict) => dict.shared.held.set(held),
            Self::List(list) => list.0.held.set(held),
            _ => {}
        }
        Ok(value)
    }
}

/// An estimate from the punctuation: a map takes far more room than an item of a list.
fn items_announced_by(byte: u8) -> usize {
    match byte {
        b':' | b'{' => 12,
        b',' | b'[' | b'\n' => 3,
        _ => 0,
    }
}
