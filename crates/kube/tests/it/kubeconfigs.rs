//! Which cluster is reached, and which certificates are accepted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_kube::{ErrorKind, Kubeconfigs};
use serde_json::json;

use crate::server::{CERTIFICATES, HOST, Reply, Server};
use crate::setup::Setup;

fn in_pod(setup: Setup, own_cluster: &Server) -> Setup {
    setup
        .write("account/token", "of-the-pod\n")
        .write("account/namespace", "ci");
    setup.write("account/ca.crt", &CERTIFICATES.authority);
    setup
        .with("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .with("KUBERNETES_SERVICE_PORT", &own_cluster.port.to_string())
}

#[tokio::test]
async fn relative_files_are_the_same_for_helm_in_another_folder() {
    let server = Server::replying([]).await;
    let setup = Setup::new(
        &server,
        &json!({"certificate-authority": "own.crt"}),
        &json!({"token": "good"}),
    )
    .with("KUBECONFIG", "missing::config")
    .with("HELM_KUBECAFILE", "ca.crt");
    let asked = setup.seen_like_helm(&server).await;
    assert_eq!(asked.header("authorization"), "Bearer good");
    assert!(asked.header("user-agent").starts_with("davit/"));
}

#[tokio::test]
async fn an_empty_current_context_does_not_hide_a_later_one_even_in_a_pod() {
    let (server, own_cluster) = (Server::replying([]).await, Server::replying([]).await);
    let setup = in_pod(Setup::usual(&server), &own_cluster).with("KUBECONFIG", "first:config");
    setup.write(
        "first",
        "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nusers: null\n",
    );
    setup.seen_like_helm(&server).await;
    assert!(own_cluster.take().is_empty());
}

#[tokio::test]
async fn without_a_context_a_pod_reaches_its_own_cluster_unless_helm_would_not() {
    let server = Server::replying([]).await;
    let outside = Setup::usual(&server).with("KUBECONFIG", "missing");
    assert_eq!(
        outside.ask().await.unwrap_err().kind(),
        ErrorKind::NoCluster
    );

    let setup = in_pod(outside, &server);
    setup.ask().await.unwrap();
    assert_eq!(
        server.take()[0].header("authorization"),
        "Bearer of-the-pod"
    );
    assert_eq!(
        Kubeconfigs::read(setup.environment.clone())
            .unwrap()
            .namespace(None),
        "ci"
    );

    let error = setup
        .with("HELM_KUBEASUSER", "ann")
        .ask()
        .await
        .unwrap_err();
    assert!(
        error.to_string().starts_with("with HELM_KUBEASUSER set"),
        "{error}"
    );
}

#[tokio::test]
async fn wrapped_base64_and_empty_strings_are_read_as_helm_reads_them() {
    let server = Server::replying([]).await;
    let encoded = STANDARD.encode(&CERTIFICATES.authority);
    let lines = encoded
        .as_bytes()
        .chunks(76)
        .map(|line| String::from_utf8_lossy(line) + "\n");
    let wrapped = json!({"certificate-authority": "", "certificate-authority-data": lines.collect::<String>()});
    let empty = json!({"certificate-authority-data": "", "proxy-url": "", "tls-server-name": ""});
    let user = json!({"token": "good", "tokenFile": "", "client-certificate": "", "client-certificate-data": "", "client-key-data": "", "as": ""});
    for cluster in [wrapped, empty] {
        Setup::new(&server, &cluster, &user)
            .seen_like_helm(&server)
            .await;
    }
}

#[tokio::test]
async fn a_byte_order_mark_or_utf16_changes_nothing() {
    let server = Server::replying([]).await;
    let setup = Setup::usual(&server);
    let marked = format!("\u{feff}{}\r\n", setup.read("config"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), utf16] {
        setup.write("config", bytes).ask().await.unwrap();
    }
}

#[tokio::test]
async fn helms_variables_override_the_kubeconfig_as_they_do_for_helm() {
    let (server, other) = (Server::replying([]).await, Server::replying([]).await);
    let named = || {
        Setup::new(
            &server,
            &json!({"tls-server-name": HOST}),
            &json!({"token": "good"}),
        )
    };
    assert_eq!(
        named().seen_like_helm(&server).await.server_name.unwrap(),
        HOST
    );

    let setup = named()
        .with("HELM_KUBEAPISERVER", &other.url())
        .with("HELM_KUBETOKEN", "better")
        .with("HELM_KUBEASUSER", "ann")
        .with("HELM_KUBEASGROUPS", "dev,ops,");
    let asked = setup.seen_like_helm(&other).await;
    assert_eq!(asked.server_name, None);
    assert_eq!(asked.header("impersonate-group"), "dev,ops");
    assert_eq!(asked.header("authorization"), "Bearer better");
}

#[tokio::test]
async fn an_authority_in_helms_variable_turns_verification_on() {
    let server = Server::replying([]).await;
    let insecure = json!({"certificate-authority": "", "insecure-skip-tls-verify": true});
    let setup = Setup::new(&server, &insecure, &json!({"token": "good"}));
    setup.ask().await.unwrap();
    let setup = setup.with("HELM_KUBECAFILE", "own.crt");
    let error = setup.ask().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Tls, "{error}");
    assert!(
        error
            .to_string()
            .starts_with("cannot reach kube context `prod` at https://127.0.0.1:")
    );
    assert!(setup.helm().await.unwrap_err().contains("certificate"));
}

#[tokio::test]
async fn a_server_may_be_its_own_authority() {
    let server = Server::with_certificate(&CERTIFICATES.self_signed, |_| Reply::ok()).await;
    let setup = Setup::new(
        &server,
        &json!({"certificate-authority": "own.crt"}),
        &json!({"token": "good"}),
    );
    setup.seen_like_helm(&server).await;
}

#[tokio::test]
async fn a_client_certificate_of_version_1_is_presented() {
    let server = Server::replying([]).await;
    let setup = Setup::new(
        &server,
        &json!({}),
        &json!({"client-certificate": "v1.crt", "client-key": "v1.key"}),
    );
    // rcgen makes only version 3. The server checks no signature, so the version can be rewritten.
    let key = rcgen::KeyPair::generate().unwrap();
    let made = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap();
    let mut der = made.der().to_vec();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]);
    der[version.unwrap() + 4] = 0;
    let pem = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        STANDARD.encode(der)
    );
    setup
        .write("v1.crt", pem)
        .write("v1.key", key.serialize_pem());
    assert!(setup.seen_like_helm(&server).await.has_certificate);
}

#[tokio::test]
async fn no_credentials_go_over_plain_http() {
    let server = Server::replying([]).await;
    let cluster =
        json!({"server": format!("127.0.0.1:{}", server.port), "certificate-authority": ""});
    let setup = Setup::new(&server, &cluster, &json!({"token": "good"}));
    assert_eq!(
        setup.seen_like_helm(&server).await.header("authorization"),
        ""
    );
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_work_is_an_error_that_quotes_no_secret() {
    let server = Server::replying([]).await;
    let token = json!({"token": "hunter2"});
    for (cluster, user, expected) in [
        (
            json!({"server": "127.0.0.1:1"}),
            &token,
            "kube context `prod`: the server's address must start with https://",
        ),
        (
            json!({"server": ""}),
            &token,
            "kube context `prod`: the kubeconfig has no server",
        ),
        (
            json!({"certificate-authority-data": "hunter2!"}),
            &token,
            "certificate-authority-data is not base64",
        ),
        (
            json!({"certificate-authority": "config"}),
            &token,
            "the certificate authority holds no certificate",
        ),
        (
            json!({"certificate-authority": "gone.crt"}),
            &token,
            "gone.crt",
        ),
        (
            json!({"insecure-skip-tls-verify": "hunter2"}),
            &token,
            "config: line 1, column",
        ),
        (
            json!({}),
            &json!({"auth-provider": {"name": "gcp"}}),
            "helm has no auth provider `gcp`",
        ),
    ] {
        let error = Setup::new(&server, &cluster, user).ask().await.unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains(expected) && !text.contains("hunter2"),
            "{text}"
        );
        assert_eq!(error.kind(), ErrorKind::Config);
    }
    let error = Setup::usual(&server)
        .with("HELM_KUBECONTEXT", "typo")
        .ask()
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "kube context `typo`: the kubeconfig has no such context"
    );
    assert!(server.take().is_empty());
}
