//! Token files, exec plugins and OIDC.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use davit_kube::ErrorKind;
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::server::{Asked, CERTIFICATES, Reply, Server};
use crate::setup::Setup;

fn only(token: &'static str) -> impl FnMut(&Asked) -> Reply {
    move |asked| match asked.header("authorization").strip_prefix("Bearer ") {
        Some(given) if given == token => Reply::ok(),
        _ => Reply::status(401, "Unauthorized"),
    }
}

/// The plugin notes each run in `runs`, and prints the file `credential`.
fn with_plugin(server: &Server, status: &Value) -> Setup {
    let setup = Setup::new(
        server,
        &json!({}),
        &json!({"token": "", "exec": {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "sh",
            "args": ["-c", r#"cd "$HERE"; echo $KUBERNETES_EXEC_INFO >> runs; cat credential; [ ! -e fails ]"#],
            "env": [{"name": "HERE", "value": "FOLDER"}],
            "interactiveMode": "Never",
            "provideClusterInfo": true,
        }}),
    );
    setup.write(
        "config",
        setup
            .read("config")
            .replace("FOLDER", setup.path("").to_str().unwrap()),
    );
    prints(&setup, status);
    setup
}

fn prints(setup: &Setup, status: &Value) {
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status});
    setup.write("credential", credential.to_string());
}

#[tokio::test]
async fn a_token_file_is_trimmed_wins_over_the_token_and_is_read_again_when_refused() {
    let server = Server::start(only("good")).await;
    let setup = Setup::new(
        &server,
        &json!({}),
        &json!({"token": "old", "tokenFile": "token"}),
    );
    setup.write("token", "good\n").seen_like_helm(&server).await;

    let client = setup.write("token", "revoked").client();
    let error = client.get::<Value>("/version").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthorized);
    assert_eq!(server.take().len(), 1);
    setup.write("token", "good");
    client.get::<Value>("/version").await.unwrap();
}

#[tokio::test]
async fn a_plugin_runs_once_for_a_token_that_has_seconds_left_and_is_told_what_helm_tells_it() {
    let server = Server::start(only("good")).await;
    let soon = Timestamp::now() + SignedDuration::from_secs(55);
    let setup = with_plugin(
        &server,
        &json!({"token": "good", "expirationTimestamp": format!("{soon:.0}")}),
    );
    let client = setup.client();
    try_join_all((0..8).map(|_| client.get::<Value>("/version")))
        .await
        .unwrap();
    assert_eq!(setup.read("runs").lines().count(), 1);

    setup.helm().await.unwrap();
    let runs = setup.read("runs");
    let told: Vec<Value> = runs
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for field in [
        "/apiVersion",
        "/spec/interactive",
        "/spec/cluster/server",
        "/spec/cluster/certificate-authority-data",
    ] {
        assert_eq!(
            told[0].pointer(field).unwrap(),
            told[1].pointer(field).unwrap()
        );
    }
}

#[tokio::test]
async fn a_plugin_runs_again_when_its_token_has_expired_or_is_refused() {
    let server = Server::start(only("good")).await;
    for first in [
        json!({"token": "good", "expirationTimestamp": "2001-01-01T00:00:00Z"}),
        json!({"token": "revoked"}),
    ] {
        let setup = with_plugin(&server, &first);
        let client = setup.client();
        assert_eq!(
            client.get::<Value>("/version").await.is_ok(),
            first["token"] == "good"
        );
        prints(&setup, &json!({"token": "good"}));
        setup.write("runs", "");
        for _ in 0..2 {
            client.get::<Value>("/version").await.unwrap();
        }
        assert_eq!(setup.read("runs").lines().count(), 1);
    }
}

#[tokio::test]
async fn a_plugin_may_give_a_certificate() {
    let (server, pair) = (Server::replying([]).await, &CERTIFICATES.signed);
    let setup = with_plugin(
        &server,
        &json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key}),
    );
    assert!(setup.seen_like_helm(&server).await.has_certificate);
}

#[tokio::test]
async fn a_failing_plugin_runs_once_and_its_output_is_not_shown() {
    let server = Server::replying([]).await;
    for (file, problem) in [
        ("fails", "failed (exit status: 1)"),
        ("credential", "printed no ExecCredential"),
    ] {
        let setup = with_plugin(&server, &json!({"token": "hunter2"}));
        let client = setup.write(file, "token=hunter2").client();
        for _ in 0..2 {
            let text = client
                .get::<Value>("/version")
                .await
                .unwrap_err()
                .to_string();
            assert!(
                text.starts_with("cannot log in to kube context `prod`"),
                "{text}"
            );
            assert!(
                text.contains(problem) && !text.contains("hunter2"),
                "{text}"
            );
        }
        assert_eq!(setup.read("runs").lines().count(), 1);
    }
    let missing =
        json!({"exec": {"command": "./no-such-plugin", "installHint": "Ask the platform team."}});
    let error = Setup::new(&server, &json!({}), &missing)
        .ask()
        .await
        .unwrap_err();
    assert!(
        error
            .message()
            .ends_with("is not installed. Ask the platform team."),
        "{error}"
    );
}

fn id_token(expiry: i64) -> String {
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    format!(
        "{}.{}.x",
        part(json!({"alg": "none"})),
        part(json!({"exp": expiry}))
    )
}

/// An issuer that takes each refresh token once. Its tokens last for `lifetime` seconds.
async fn with_oidc(server: &Server, lifetime: i64) -> (Setup, Server) {
    let mut serial = 0;
    let issuer = Server::start(move |asked| {
        let url = format!("https://{}", asked.header("host"));
        if asked.path == "/.well-known/openid-configuration" {
            return Reply::json(200, &json!({"issuer": url, "token_endpoint": format!("{url}/token")}));
        }
        if !asked.body.split('&').any(|pair| pair == format!("refresh_token=r{serial}")) {
            return Reply::json(400, &json!({"error": "invalid_grant"}));
        }
        serial += 1;
        let token = id_token(Timestamp::now().as_second() + lifetime);
        Reply::json(200, &json!({"id_token": token, "access_token": "a", "token_type": "bearer", "refresh_token": format!("r{serial}")}))
    })
    .await;
    let user = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer.url(), "client-id": "davit", "client-secret": "0123",
        "idp-certificate-authority-data": STANDARD.encode(&CERTIFICATES.authority),
        "id-token": id_token(1), "refresh-token": "r0",
    }}});
    (Setup::new(server, &json!({}), &user), issuer)
}

#[tokio::test]
async fn helm_goes_on_with_the_oidc_tokens_that_davit_has_refreshed() {
    let server = Server::replying([]).await;
    let (setup, issuer) = with_oidc(&server, 3600).await;
    setup.seen_like_helm(&server).await;
    assert_eq!(
        issuer
            .take()
            .iter()
            .filter(|asked| asked.path == "/token")
            .count(),
        1
    );
}

#[tokio::test]
async fn davit_and_helm_take_turns_with_single_use_refresh_tokens() {
    let server = Server::replying([]).await;
    let (setup, _issuer) = with_oidc(&server, 0).await;
    let client = setup.client();
    for _ in 0..2 {
        client.get::<Value>("/version").await.unwrap();
        setup.helm().await.unwrap();
    }
    setup.write(
        "config",
        setup
            .read("config")
            .replace("refresh-token: r", "refresh-token: spent"),
    );
    let error = client.get::<Value>("/version").await.unwrap_err();
    assert_eq!(
        error.message(),
        "cannot refresh the OIDC token: the issuer says invalid_grant; log in again"
    );
}
