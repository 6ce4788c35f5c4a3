//! Gives each Service of type LoadBalancer a host name, which never resolves.

use futures::StreamExt;
use kube::ResourceExt;
use serde_json::json;

use crate::api::{Api, Change, Verb, items, path_of};

pub(super) async fn run(api: Api) {
    let mut services = api.watch("", "Service", "");
    while let Some(change) = services.next().await {
        if let Change::Seen(service) = change
            && service.data["spec"]["type"] == "LoadBalancer"
            && items(&service.data["status"]["loadBalancer"]["ingress"]).is_empty()
        {
            let namespace = service.namespace().unwrap_or_default();
            let hostname = format!("{}.{namespace}.sandbox.invalid", service.name_any());
            let patch = json!({"status": {"loadBalancer": {"ingress": [{"hostname": hostname}]}}});
            let path = format!("{}/status", path_of("services", &service));
            api.insist(Verb::Patch, &path, &patch).await;
        }
    }
}
