//! The releases that helm has stored, read straight from the cluster.

mod labelled;
mod record;
mod revision;
mod store;

pub use self::labelled::{Found, Labelled};
pub use self::record::Driver;
pub use self::revision::{ChartVersion, Revision, Status};
pub use self::store::{Store, StoreError};
