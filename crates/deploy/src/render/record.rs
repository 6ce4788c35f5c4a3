//! What helm stores of a release beside its manifests.

use davit_gocompat::Data;
use davit_rollout::preflight::{Problem, RecordContent};

use super::{Prepared, Rendered, Renderer};

impl Renderer {
    /// The problem, if helm's record of this render would be too large.
    pub(crate) fn record_problem(
        &self,
        prepared: &Prepared,
        rendered: &Rendered,
    ) -> Option<Problem> {
        let chart = self.load_chart(&prepared.chart).ok()?;
        let values = Data::from(prepared.inputs.merge(&davit_chart::Helm::default()).ok()?);
        let values = serde_json::to_string(&values).ok()?;
        let hooks = rendered.hooks.iter().map(|hook| hook.manifest.as_str());
        let content = RecordContent {
            files: chart
                .own_files()
                .iter()
                .map(|file| (&*file.name, &*file.data))
                .collect(),
            texts: hooks.chain([rendered.manifest.as_str(), &values]).collect(),
        };
        content.problem()
    }
}
