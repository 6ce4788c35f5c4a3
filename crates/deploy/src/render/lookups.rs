//! Notes what `lookup` answers during a render.

use davit_chart::Lookup;
use davit_gocompat::Data;
use davit_rollout::manifest::ObjectId;
use parking_lot::Mutex;
use serde_json::Value;

/// One call of `lookup`.
#[derive(Clone, Debug)]
pub struct LookupAnswer {
    kind: String,
    namespace: String,
    /// Empty for a list.
    name: String,
    found: Option<Data>,
}

impl LookupAnswer {
    /// Whether it asked for this one object.
    pub(crate) fn is_about(&self, id: &ObjectId) -> bool {
        (&self.kind, &self.name) == (&id.kind, &id.name)
            && (self.namespace.is_empty() || self.namespace == id.namespace)
    }

    /// The object that it found, or the items of the list.
    pub(crate) fn objects(&self) -> Vec<Value> {
        let Some(mut found) = self
            .found
            .as_ref()
            .and_then(|found| serde_json::to_value(found).ok())
        else {
            return Vec::new();
        };
        match found.get_mut("items").filter(|_| self.name.is_empty()) {
            Some(Value::Array(items)) => std::mem::take(items),
            _ => vec![found],
        }
    }
}

/// Passes each call on to a cluster, and keeps the answer.
pub(super) struct Recorder<'a> {
    pub(super) cluster: &'a dyn Lookup,
    pub(super) answers: &'a Mutex<Vec<LookupAnswer>>,
}

impl Lookup for Recorder<'_> {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Box<dyn std::error::Error + Send + Sync>> {
        let found = self.cluster.lookup(api_version, kind, namespace, name)?;
        self.answers.lock().push(LookupAnswer {
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            found: found.clone(),
        });
        Ok(found)
    }
}
