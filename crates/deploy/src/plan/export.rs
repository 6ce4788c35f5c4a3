//! `davit snapshot`: a cluster as one file for `--cluster`.

use serde_json::Value;

use super::listing::{self, Listing};
use super::object::{Origin, SourcedObject};
use super::reduce;
use super::snapshot::Manifest;
use crate::{Error, Project};

impl Project {
    /// What `plan` and `savings` read of the current cluster, as a JSON list with one object a line.
    pub fn snapshot(&self) -> Result<String, Error> {
        let cluster = self.current_cluster()?;
        let add = |lines: &mut String, item: Value| {
            if let Some(kept) = reduce::object(&SourcedObject::new(item, "", Origin::Cluster)) {
                lines.push_str(",\n");
                lines.push_str(&kept.to_string());
            }
        };
        let resources = listing::with_pod_budgets();
        let listed = listing::list(&cluster.client, &resources, add);
        let Listing { lists, unread } = cluster.runtime.block_on(listed)?;
        for kind in &unread {
            let cause = kind.failure.as_deref().unwrap_or("you may not list them");
            tracing::warn!("the snapshot lacks {}: {cause}", kind.resource);
        }
        let manifest = Manifest {
            listed: lists.iter().map(|((_, kind), _)| (*kind).into()).collect(),
            unread,
        };
        let mut text = format!(
            "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}",
            manifest.to_object()
        );
        text.extend(lists.into_iter().map(|(_, lines)| lines));
        Ok(text + "\n]}\n")
    }
}
