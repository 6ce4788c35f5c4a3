//! Whether the new objects of a release fit a ResourceQuota together. A dry run charges nothing, so
//! the server judges each as if it were the only one.

use std::collections::BTreeMap;

use serde_json::Value;

use super::problem::{Cause, Problem};
use crate::diff::live::quantity;
use crate::manifest::Object;

/// What the quotas of one namespace have left.
pub(super) struct Remaining<'a> {
    /// By the name of the quota, and of the resource.
    amounts: BTreeMap<(&'a str, &'a str), f64>,
}

impl<'a> Remaining<'a> {
    /// A quota with scopes is left out, since it counts only some objects of a kind.
    pub(super) fn of(quotas: &'a [Value]) -> Self {
        let has_scopes = |quota: &&Value| {
            !quota["spec"]["scopes"].is_null() || !quota["spec"]["scopeSelector"].is_null()
        };
        let mut amounts = BTreeMap::new();
        for quota in quotas.iter().filter(|quota| !has_scopes(quota)) {
            let name = quota["metadata"]["name"].as_str().unwrap_or_default();
            let status = &quota["status"];
            for (resource, hard) in status["hard"].as_object().into_iter().flatten() {
                if let (Some(hard), Some(used)) =
                    (quantity(hard), quantity(&status["used"][resource]))
                {
                    amounts.insert((name, resource.as_str()), hard - used);
                }
            }
        }
        Self { amounts }
    }

    /// Counts an object that is created, whose kind has the name `plural` in paths.
    pub(super) fn charge(&mut self, object: &Object, plural: &str) -> Result<(), Problem> {
        let mut exceeded = None;
        for ((quota, resource), left) in &mut self.amounts {
            let amount = usage(object, plural, resource);
            *left -= amount;
            if amount > 0.0 && *left < 0.0 {
                exceeded = Some(format!(
                    "exceeded quota: {quota} has too little {resource} for it and the release's other new objects"
                ));
            }
        }
        exceeded.map_or(Ok(()), |message| Err(Problem::new(Cause::Quota, message)))
    }
}

/// How much of a quota's `resource` the object takes.
fn usage(object: &Object, plural: &str, resource: &str) -> f64 {
    let (group, spec) = (object.id.group.as_str(), &object.body["spec"]);
    let counted = resource.strip_prefix("count/").unwrap_or(resource);
    let is_claim = object.is("", "PersistentVolumeClaim");
    let storage = || quantity(&spec["resources"]["requests"]["storage"]).unwrap_or_default();
    match resource.split_once(".storageclass.storage.k8s.io/") {
        Some((class, _)) if !is_claim || spec["storageClassName"] != class => 0.0,
        Some((_, "requests.storage")) => storage(),
        Some(_) => 1.0,
        None if resource == "requests.storage" && is_claim => storage(),
        None if resource == "services.loadbalancers" => {
            f64::from(object.is("", "Service") && spec["type"] == "LoadBalancer")
        }
        None => f64::from(counted.split_once('.').unwrap_or((counted, "")) == (plural, group)),
    }
}
