//! Go's `time` package: layouts, durations, and the methods that templates call.

mod duration;
mod layout;
mod object;
mod parse;

pub(crate) use duration::Duration;
pub(crate) use layout::format;
pub(crate) use object::Time;
pub(crate) use parse::parse;
