//! What a cluster serves.

use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::setup::Setup;

fn group(name: &str, freshness: &str, kind: &str, plural: &str) -> Value {
    let resource =
        json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced"});
    json!({"metadata": {"name": name}, "versions": [{"version": "v1", "freshness": freshness, "resources": [resource]}]})
}

#[tokio::test]
async fn a_version_whose_server_is_down_is_not_among_the_capabilities() {
    let server = Server::start(|asked| match &*asked.path {
        "/api" => Reply::json(
            200,
            &json!({"items": [group("", "Current", "Pod", "pods")]}),
        ),
        "/apis" => Reply::json(
            200,
            &json!({"items": [group("metrics.k8s.io", "Stale", "PodMetrics", "pods")]}),
        ),
        _ => Reply::json(200, &json!({"gitVersion": "v1.34.3"})),
    })
    .await;
    let setup = Setup::usual(&server);
    let client = setup.client();
    let found = client.discovery().await.unwrap();
    assert_eq!(Vec::from_iter(&found.api_versions), ["v1", "v1/Pod"]);
    assert_eq!(Vec::from_iter(&found.unavailable), ["metrics.k8s.io/v1"]);
    assert_eq!(
        found.resource("v1", "Pod").unwrap().object("a", "b/c"),
        "/api/v1/namespaces/a/pods/b%2Fc"
    );

    client.discovery().await.unwrap();
    assert_eq!(server.take().len(), 3);
    client.forget_discovery();
    client.discovery().await.unwrap();
    assert_eq!(server.take().len(), 3);
}

#[tokio::test]
async fn an_older_server_is_asked_for_each_version_and_a_dropped_request_is_made_again() {
    let mut dropped = std::collections::HashSet::new();
    let server = Server::start(move |asked| match &*asked.path {
        path if dropped.insert(path.to_owned()) => Reply::Hangup,
        "/api" => Reply::json(200, &json!({"versions": ["v1"]})),
        "/api/v1" => Reply::json(200, &json!({"resources": [{"name": "nodes", "kind": "Node"}, {"name": "nodes/proxy", "kind": "NodeProxyOptions"}]})),
        _ => Reply::json(200, &json!({})),
    })
    .await;
    let setup = Setup::usual(&server);
    let found = setup.client().discovery().await.unwrap();
    assert_eq!(
        Vec::from_iter(&found.api_versions),
        ["v1", "v1/Node", "v1/NodeProxyOptions"]
    );
    assert_eq!(
        found.resource("v1", "Node").unwrap().collection("ignored"),
        "/api/v1/nodes"
    );
    assert_eq!(found.resource("v1", "NodeProxyOptions"), None);
}
