//! The one seam between releases and nodes.

use std::sync::Arc;

use davit_exec::Stop;

use super::forecast::{Forecast, ReleaseChange};
use super::report::{Finished, Refusal, Reporter};
use crate::{Cluster, Error, Project};

/// Checks that a rollout fits, and provides nodes for it.
///
/// For each stage that changes something, and for every stage if it [provides](Self::provides)
/// nodes, the pipeline calls `check`, asks the user if it is
/// interactive, and calls `provide` right before the first write. A project has one stage unless
/// later state files must load at their turn. All calls are made on ordinary threads and may block.
pub trait Capacity: Sync {
    /// Whether it launches nodes. Pods may lack them even when no release changes.
    fn provides(&self) -> bool {
        false
    }

    /// Checks the stage. It must change no release and no node, and warns through `tracing`.
    fn check(&self, _forecast: &Forecast, _stop: &Stop) -> Result<(), Refusal> {
        Ok(())
    }

    /// Starts getting nodes. Their progress goes to `reporter` as [`Event::Node`](super::Event::Node).
    fn provide(&self, _forecast: &Forecast, _reporter: &Arc<dyn Reporter>) -> Result<(), Refusal> {
        Ok(())
    }

    /// Hears of each release that was written, before anything that needs it starts.
    fn release_written(&self, _release: &Finished) {}

    /// Called once when the run ends, however it ends. An interruption triggers `stop`.
    ///
    /// An error says that nodes which were asked for did not come.
    fn finish(&self, _stop: &Stop) -> Result<(), Error> {
        Ok(())
    }
}

/// Checks nothing and provides nothing.
pub struct NoCapacity;

impl Capacity for NoCapacity {}

/// The connection to the cluster that a change goes to.
pub(crate) fn cluster_of(project: &Project, change: &ReleaseChange) -> Result<Arc<Cluster>, Error> {
    project.clusters().connect(change.id().context.as_deref())
}
