//! A chart under the name and with the subcharts that it has in one release.

use davit_gocompat::Data;

use crate::{Chart, Dependency};

/// A chart as one release uses it.
#[derive(Clone)]
pub(crate) struct Instance<'a> {
    pub(crate) chart: &'a Chart,
    /// The alias, or else the chart's name.
    pub(crate) name: &'a str,
    pub(crate) defaults: Data,
    /// The enabled dependencies, or `None` while all that are declared stand as they were written.
    pub(crate) enabled: Option<Vec<&'a Dependency>>,
    pub(crate) subcharts: Vec<Instance<'a>>,
}
