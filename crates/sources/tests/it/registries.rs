//! OCI registries: the real distribution server, and a stand-in for those that hand out tokens.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use davit_sources::{Repository, Tls};
use serde_json::json;
use sha2::Digest;

use crate::bed::{Bed, declared, fails, with_password};
use crate::server::{BASIC, ChartRepository, Server, response};

struct Registry {
    process: Child,
    host: String,
}

impl Registry {
    fn start(bed: &Bed, mut config: serde_json::Value) -> Self {
        config["version"] = json!("0.1");
        config["storage"] = json!({"inmemory": {}});
        config["http"]["addr"] = json!("127.0.0.1:0");
        let log = bed.path("registry.log");
        let mut command = Command::new("docker-registry");
        command
            .arg("serve")
            .arg(bed.write("registry.yaml", config.to_string()))
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap());
        let mut registry = Self {
            process: command.spawn().expect("docker-registry is on PATH"),
            host: String::new(),
        };
        // The registry chooses a free port itself, and logs it.
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let logged = fs::read_to_string(&log).unwrap();
            let rest = logged.split("listening on ").nth(1).unwrap_or_default();
            if let Some((host, _)) = rest.split_once(['"', ',']) {
                registry.host = host.to_owned();
                return registry;
            }
            assert!(
                Instant::now() < deadline && registry.process.try_wait().unwrap().is_none(),
                "the registry did not start: {logged}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn url(&self) -> String {
        format!("oci://{}/team", self.host)
    }

    fn push(&self, bed: &Bed, charts: &[&str], flags: &[&str]) {
        let site = ChartRepository::new(charts);
        for chart in charts {
            let archive = site.root.join(format!("{chart}.tgz"));
            bed.run(
                "helm",
                &[&["push", archive.to_str().unwrap(), &self.url()], flags].concat(),
            );
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn tags_ranges_and_digests_name_charts_and_pinned_ones_outlive_the_registry() {
    let bed = Bed::new();
    let registry = Registry::start(&bed, json!({}));
    registry.push(
        &bed,
        &["app-1.0.0", "app-1.1.0+b7", "app-2.0.0-rc.1"],
        &["--plain-http"],
    );
    let (url, repositories) = (registry.url(), declared(&registry.url()));
    let pull = format!("helm pull {url}/app --version 1.0.0 --plain-http 2>&1");
    let pulled = bed.run("sh", &["-c", &pull]);
    let digest = pulled
        .split_whitespace()
        .find(|word| word.starts_with("sha256:"))
        .unwrap();
    let version = |name: &str, version: &str| {
        bed.chart(&repositories, name, version)
            .map(|archive| archive.version)
    };
    let pinned = || {
        assert_eq!(version("r/app", "1.1.0+b7").unwrap(), "1.1.0+b7");
        assert_eq!(
            version(&format!("{url}/app:2.0.0-rc.1"), "").unwrap(),
            "2.0.0-rc.1"
        );
        assert_eq!(
            version(&format!("{url}/app@{digest}"), "").unwrap(),
            "1.0.0"
        );
        assert_eq!(
            version("r/app", &format!("1.1.0@{digest}")).unwrap(),
            "1.0.0"
        );
    };
    pinned();
    assert_eq!(version("r/app", "").unwrap(), "1.1.0+b7");
    let archive = bed.chart(&[], &format!("{url}/app"), "~1.0").unwrap();
    assert_eq!(
        fs::read(archive.path).unwrap(),
        fs::read(bed.path("app-1.0.0.tgz")).unwrap()
    );
    fails(version("r/app", "3.0.0"), "team/app has no version 3.0.0");
    fails(version("r/absent", ""), "team/absent does not exist");
    fails(version("r/app", "1.0.0@sha256:12"), "64 hex digits");
    drop(registry);
    pinned();
}

#[test]
fn every_kind_of_stored_login_is_found() {
    let pusher = Bed::new();
    let passwords = pusher.write(
        "htpasswd",
        format!("ann:{}\n", bcrypt::hash("open-sesame", 4).unwrap()),
    );
    let registry = Registry::start(
        &pusher,
        json!({"auth": {"htpasswd": {"realm": "test", "path": passwords}}}),
    );
    let (url, host) = (registry.url(), &registry.host);
    let chart = format!("{url}/app");
    let [mut repository] = with_password(&url, "open-sesame");
    repository.plain_http = true;
    pusher
        .sources()
        .add_to_helm(
            &davit_sources::Scope::new(&pusher.root, &[]),
            &repository,
            true,
        )
        .unwrap();
    registry.push(&pusher, &["app-1.0.0"], &["--plain-http"]);
    pusher.chart(&[], &chart, "").expect("helm's login");

    let bed = Bed::new();
    fails(
        bed.chart(&[], &chart, ""),
        &format!("helm registry login {host}"),
    );
    let message = fails(
        bed.chart(&with_password(&url, "not-the-one"), "r/app", ""),
        "are wrong",
    );
    assert!(!message.contains("not-the-one"), "{message}");
    assert_eq!(bed.cached(), [""; 0]);
    bed.chart(
        &with_password(&format!("oci://{host}/other"), "open-sesame"),
        &chart,
        "",
    )
    .expect("a login to the same host");
    let own_file = Repository {
        registry_config: Some(pusher.path("home/helm/registry/config.json")),
        ..declared(&url)[0].clone()
    };
    bed.chart(&[own_file], "r/app", "").expect("registryConfig");

    let answer = json!({"Username": "ann", "Secret": "open-sesame"});
    bed.script(
        "bin/docker-credential-test",
        &format!("[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'"),
    );
    let auths = json!({format!("https://{host}/v2/"): {"auth": BASIC.strip_prefix("Basic ")}});
    for logins in [
        json!({"auths": auths}),
        json!({"credsStore": "test"}),
        json!({"credHelpers": {host: "test"}}),
        json!({"credsStore": "absent", "auths": auths}),
    ] {
        bed.write("home/.docker/config.json", logins.to_string());
        bed.chart(&[], &chart, "")
            .unwrap_or_else(|error| panic!("{logins}: {error}"));
    }
    bed.write(
        "home/.docker/config.json",
        json!({"auths": {"127.0.0.1:1": {"auth": BASIC.strip_prefix("Basic ")}}}).to_string(),
    );
    fails(bed.chart(&[], &chart, ""), "helm registry login");
}

#[test]
fn tls_takes_an_authority_and_a_client_certificate() {
    let bed = Bed::new();
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let (ca, cert, key) = (
        bed.write("ca", authority.pem()),
        bed.write("cert", certificate.pem()),
        bed.write("key", key.serialize_pem()),
    );
    let registry = Registry::start(
        &bed,
        json!({"http": {"tls": {"certificate": cert, "key": key, "clientcas": [ca]}}}),
    );
    registry.push(
        &bed,
        &["app-1.0.0"],
        &["--ca-file=ca", "--cert-file=cert", "--key-file=key"],
    );

    let with = |tls: Tls| {
        bed.chart(
            &[Repository {
                tls,
                ..declared(&registry.url())[0].clone()
            }],
            "r/app",
            "",
        )
    };
    let client = Tls {
        cert_file: Some(cert),
        key_file: Some(key.clone()),
        ..Tls::default()
    };
    fails(with(client.clone()), "caFile");
    fails(
        with(Tls {
            ca_file: Some(key),
            ..client.clone()
        }),
        "holds no certificate",
    );
    fails(
        with(Tls {
            ca_file: Some(ca.clone()),
            ..Tls::default()
        }),
        "cannot download",
    );
    with(Tls {
        ca_file: Some(ca),
        ..client.clone()
    })
    .unwrap();
    with(Tls {
        insecure: true,
        ..client
    })
    .unwrap();
}

#[test]
fn a_token_is_fetched_and_stays_with_the_registry() {
    let storage = ChartRepository::new(&["app-1.1.0"]);
    let digest = sha2::Sha256::digest(fs::read(storage.root.join("app-1.1.0.tgz")).unwrap());
    let digest = data_encoding::HEXLOWER.encode(&digest);
    let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": format!("sha256:{digest}")});
    let tokens = Server::new(|_| response(200, &[], r#"{"access_token": "a-fine-token"}"#));
    let challenge = format!(
        r#"www-authenticate: Bearer scope="a:pull,push",realm="{}/token",service="s""#,
        tokens.url
    );
    let blob = format!("location: {}/app-1.1.0.tgz", storage.server.url);
    let registry =
        Server::new(
            move |request| match request.target.trim_start_matches("/v2/team/app/") {
                _ if request.header("authorization") != Some("Bearer a-fine-token") => {
                    response(401, &[&challenge], "")
                }
                "tags/list" => response(
                    200,
                    &["link: </v2/team/app/tags/list?last=1>; rel=\"next\""],
                    r#"{"tags": ["1.0.0", "latest"]}"#,
                ),
                "tags/list?last=1" => response(200, &[], r#"{"tags": ["1.1.0"]}"#),
                "manifests/1.1.0" => response(200, &[], json!({"layers": [layer]}).to_string()),
                "manifests/1.0.0" => response(200, &[], json!({"layers": []}).to_string()),
                _ => response(307, &[&blob], ""),
            },
        );
    let host = registry.url.trim_start_matches("http://");
    let (bed, url) = (Bed::new(), format!("oci://{host}/team"));

    assert_eq!(
        bed.chart(&with_password(&url, "open-sesame"), "r/app", "")
            .unwrap()
            .version,
        "1.1.0"
    );
    let asked = tokens.take();
    assert_eq!(asked.len(), 1);
    assert_eq!(
        asked[0].target,
        "/token?scope=repository%3Ateam%2Fapp%3Apull&scope=a%3Apull%2Cpush&service=s"
    );
    assert_eq!(asked[0].header("authorization"), Some(BASIC));
    assert_eq!(storage.server.take()[0].header("authorization"), None);

    fails(
        bed.chart(&declared(&url), "r/app", "1.0.0"),
        "1.0.0 is not a helm chart",
    );
    assert_eq!(tokens.take()[0].header("authorization"), None);

    bed.write(
        "home/.docker/config.json",
        json!({"auths": {host: {"identitytoken": "long-lived"}}}).to_string(),
    );
    bed.chart(&declared(&url), "r/app", "").unwrap();
    assert!(
        tokens.take()[0].headers["body"]
            .contains("grant_type=refresh_token&refresh_token=long-lived")
    );
}

#[test]
fn a_self_signed_server_and_a_client_certificate_of_version_1_are_accepted() {
    let bed = Bed::new();
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let server = bed.write("server.crt", params.self_signed(&key).unwrap().pem());
    let server_key = bed.write("server.key", key.serialize_pem());
    bed.write(
        "client.key",
        rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    let sign = "openssl req -new -key client.key -subj /CN=ann | \
                openssl x509 -req -CA server.crt -CAkey server.key -set_serial 1 -out client.crt";
    bed.run("sh", &["-c", sign]);
    let described = bed.run("openssl", &["x509", "-in", "client.crt", "-noout", "-text"]);
    assert!(described.contains("Version: 1 "), "{described}");
    let tls = json!({"certificate": server, "key": server_key, "clientcas": [server]});
    let registry = Registry::start(&bed, json!({"http": {"tls": tls}}));
    let flags = [
        "--ca-file=server.crt",
        "--cert-file=client.crt",
        "--key-file=client.key",
    ];
    registry.push(&bed, &["app-1.0.0"], &flags);
    let mut repositories = declared(&registry.url());
    repositories[0].tls = Tls {
        ca_file: Some(server),
        cert_file: Some(bed.path("client.crt")),
        key_file: Some(bed.path("client.key")),
        insecure: false,
    };
    assert_eq!(
        bed.chart(&repositories, "r/app", "").unwrap().version,
        "1.0.0"
    );
}
