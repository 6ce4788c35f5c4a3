//! Repositories and registries that redirect, or that wrap their charts.
//!
//! A server on loopback stands as the HTTP proxy, and so answers for every host name.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::{Value, json};
use sha2::Digest;

use crate::bed::{Bed, declared, fails, with_password};
use crate::server::{BASIC, ChartRepository, Server, file, response};

fn behind(proxy: &Server) -> Bed {
    let mut bed = Bed::new();
    bed.set("HTTP_PROXY", &proxy.url);
    bed
}

#[test]
fn a_login_follows_a_redirect_to_a_subdomain_and_no_further() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    for (target, is_followed) in [("eu.charts.test", true), ("elsewhere.test", false)] {
        let root = site.root.clone();
        site.server.answer_with(move |request| {
            match request.target.strip_prefix("http://charts.test") {
                Some(path) => response(302, &[&format!("location: http://{target}{path}")], ""),
                None if request.header("authorization") == Some(BASIC) => file(&root, request),
                None => response(401, &[], ""),
            }
        });
        let repositories = with_password("http://charts.test", "open-sesame");
        let fetched = behind(&site.server).chart(&repositories, "r/app", "");
        if is_followed {
            assert_eq!(fetched.unwrap().version, "1.0.0");
        } else {
            fails(fetched, "credentials do not follow one to another site");
        }
    }
}

#[test]
fn an_archive_is_asked_for_as_helm_asks() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    Bed::new()
        .chart(&declared(&site.server.url), "r/app", "")
        .unwrap();
    let accepted = site.server.take()[1].headers["accept"].clone();
    assert_eq!(accepted, "application/gzip,application/octet-stream");
}

/// A SOCKS5 proxy that notes the name it is asked for, and connects to `upstream` whatever that is.
fn socks_proxy(upstream: String, names: mpsc::Sender<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let serve = move |mut client: TcpStream| -> io::Result<()> {
        let read = |count: usize| {
            let mut bytes = vec![0; count];
            (&client).read_exact(&mut bytes).map(|()| bytes)
        };
        read(read(2)?[1].into())?;
        (&client).write_all(&[5, 0])?;
        let name = read(read(5)?[4].into())?;
        read(2)?;
        names.send(String::from_utf8(name).unwrap()).unwrap();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let mut server = TcpStream::connect(&upstream)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut server, &mut client).map(drop)
    };
    std::thread::spawn(move || listener.incoming().flatten().map(serve).count());
    url
}

#[test]
fn a_socks_proxy_resolves_the_name_and_a_bad_proxy_is_not_passed_by() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (sender, names) = mpsc::channel();
    let (mut bed, repositories) = (Bed::new(), declared("http://charts.test"));
    bed.set(
        "HTTP_PROXY",
        socks_proxy(site.server.url.replace("http://", ""), sender),
    );
    assert_eq!(
        bed.chart(&repositories, "r/app", "").unwrap().version,
        "1.0.0"
    );
    assert_eq!(names.recv().unwrap(), "charts.test");
    bed.set("HTTP_PROXY", "ftp://127.0.0.1");
    fails(
        bed.chart(&repositories, "r/app", ""),
        "HTTP_PROXY is not the URL of",
    );
}

/// Blobs and manifests by their digest or tag.
#[derive(Clone, Default)]
struct Store(BTreeMap<String, Vec<u8>>);

impl Store {
    fn put(&mut self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let digest = format!(
            "sha256:{}",
            data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(&bytes))
        );
        self.0.insert(digest.clone(), bytes);
        json!({"mediaType": media_type, "digest": digest})
    }

    /// `1.0.0` is an index of an image and of another index, which lists the chart. `2.0.0` lists the
    /// image alone. Returns the digest of the chart's manifest too.
    fn with_indexes() -> (Self, String) {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let site = ChartRepository::new(&["app-1.0.0"]);
        let mut store = Self::default();
        let archive = fs::read(site.root.join("app-1.0.0.tgz")).unwrap();
        let chart = store.put(
            "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
            archive,
        );
        let chart = store.put(MANIFEST, json!({"layers": [chart]}).to_string());
        let image = store.put("application/vnd.oci.image.layer.v1.tar+gzip", "x");
        let image = store.put(MANIFEST, json!({"layers": [image]}).to_string());
        let inner = store.put(
            "application/vnd.oci.image.index.v1+json",
            json!({"manifests": [chart]}).to_string(),
        );
        for (tag, manifests) in [("1.0.0", json!([image, inner])), ("2.0.0", json!([image]))] {
            store.0.insert(
                tag.into(),
                json!({"manifests": manifests}).to_string().into(),
            );
        }
        (store, chart["digest"].as_str().unwrap().to_owned())
    }

    fn answer(&self, target: &str) -> Vec<u8> {
        let found = self.0.get(target.rsplit('/').next().unwrap());
        found.map_or_else(|| response(404, &[], ""), |body| response(200, &[], body))
    }
}

#[test]
fn an_index_is_followed_to_the_chart_and_each_step_is_verified() {
    let (mut store, chart_manifest) = Store::with_indexes();
    let served = store.clone();
    let registry = Server::new(move |request| served.answer(&request.target));
    let chart = format!("{}/team/app", registry.url.replace("http:", "oci:"));
    let pull = |version| Bed::new().chart(&[], &chart, version);
    assert_eq!(pull("1.0.0").unwrap().version, "1.0.0");
    fails(pull("2.0.0"), "2.0.0 is not a helm chart");
    store.0.get_mut(&chart_manifest).unwrap().push(b' ');
    registry.answer_with(move |request| store.answer(&request.target));
    fails(pull("1.0.0"), "but the reference says");
}

#[test]
fn a_regional_mirror_gets_a_token_for_the_scope_that_it_asks_for() {
    const CHALLENGE: &str = r#"www-authenticate: Bearer realm="http://auth.test/token",scope="repository:upstream/app:pull""#;
    let (store, _) = Store::with_indexes();
    let proxy = Server::new(move |request| {
        let target = &request.target;
        if let Some(path) = target.strip_prefix("http://registry.test") {
            response(
                307,
                &[&format!("location: http://eu.registry.test{path}")],
                "",
            )
        } else if target.starts_with("http://auth.test") && target.contains("upstream") {
            response(200, &[], r#"{"token": "for-upstream"}"#)
        } else if request.header("authorization") == Some("Bearer for-upstream") {
            store.answer(target)
        } else {
            response(401, &[CHALLENGE], "")
        }
    });
    let mut repositories = declared("oci://registry.test/team");
    repositories[0].plain_http = true;
    let archive = behind(&proxy).chart(&repositories, "r/app", "1.0.0");
    assert_eq!(archive.unwrap().version, "1.0.0");
}
