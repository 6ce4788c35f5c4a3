//! The check before the first write: the API server is sent, as dry runs, what helm would send.
//!
//! [`Trial::run`] makes the requests, and finds [`Problem`]s. [`Outlook::judge`] then decides, purely,
//! whether a problem will still be there at the release's turn.
//!
//! # Guarantees
//!
//! - Nothing is stored in the cluster.
//! - An object is refused only for a cause that nothing before it in the run is known to touch. In any
//!   doubt it is unchecked.

mod outlook;
mod patch;
mod pod;
mod problem;
mod quota;
mod record;
mod request;
mod trial;

pub use outlook::{Footprint, Outlook};
pub use problem::{Cause, Problem};
pub use record::RecordContent;
pub(crate) use request::body;
pub use trial::{Findings, Trial};
