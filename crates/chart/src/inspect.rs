//! A chart's values as its templates get them, and the files that their defaults come from.

use davit_gocompat::{Data, Map, Text};

use crate::values::coalesce::{Nulls, coalesce, to_dict};
use crate::{Chart, Helm, RenderError, dependencies};

/// The `values.yaml` of a chart or a subchart.
pub struct DefaultsFile<'a> {
    /// The keys under which its chart gets its values. There are none for the top chart.
    pub prefix: Vec<Text>,
    /// Its path inside the top chart, such as `charts/db/values.yaml`.
    pub path: String,
    /// Its text.
    pub text: &'a str,
}

impl Chart {
    /// `.Values` for the user's `values`, and the files of defaults that went into it, a parent's
    /// before those of its subcharts.
    pub fn coalesced(
        &self,
        values: &Map,
        helm: &Helm,
    ) -> Result<(Data, Vec<DefaultsFile<'_>>), RenderError> {
        let given = Data::from(values.clone());
        let root = dependencies::resolve(self, &given, helm)?;
        let values = to_dict(&given);
        coalesce(&root, &values, Nulls::Delete, helm)?;
        let mut files = Vec::new();
        let mut pending = std::collections::VecDeque::from([(&root, Vec::new(), String::new())]);
        while let Some((instance, prefix, folder)) = pending.pop_front() {
            for subchart in &instance.subcharts {
                let folder = format!("{folder}charts/{}/", subchart.chart.metadata.name);
                pending.push_back((
                    subchart,
                    [&prefix[..], &[Text::from(subchart.name)]].concat(),
                    folder,
                ));
            }
            files.push(DefaultsFile {
                prefix,
                path: format!("{folder}values.yaml"),
                text: instance.chart.defaults.text(),
            });
        }
        Ok((dependencies::to_data(&values)?, files))
    }

    /// Its subcharts, enabled or not, each under every name that it has.
    pub(crate) fn named_subcharts(&self) -> Vec<(&str, &Self)> {
        let mut named = Vec::new();
        for subchart in &self.subcharts {
            let name = subchart.metadata.name.as_str();
            let declared = self
                .metadata
                .dependencies()
                .iter()
                .filter(|wanted| wanted.name == name);
            let before = named.len();
            named.extend(declared.map(|wanted| (wanted.key(), &**subchart)));
            if named.len() == before {
                named.push((name, &**subchart));
            }
        }
        named
    }
}
