//! Chart repositories over HTTP.

use std::fs;
use std::io::Write;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_sources::{ChartRequest, Refresh, Scope, side_by_side};

use crate::bed::{Bed, declared, fails, request, with_password};
use crate::server::{BASIC, ChartRepository, Server, file, response};

#[test]
fn versions_are_chosen_as_helm_chooses_them() {
    let site = ChartRepository::new(&[
        "app-1.2.0",
        "app-1.2.10",
        "app-1.10.0",
        "app-2.0.0-rc.1",
        "app-v0.9.0",
    ]);
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    bed.run("helm", &["repo", "add", "r", &site.server.url]);
    let (sources, scope) = (bed.sources(), Scope::new(&bed.root, &repositories));
    for (version, devel) in [
        ("", false),
        ("", true),
        ("1.2", false),
        ("1.2.0", false),
        ("0.9.0", false),
        ("<1.10 || >3", true),
        ("^2.0.0-0", false),
    ] {
        let chosen = sources
            .chart(
                &scope,
                ChartRequest {
                    devel,
                    ..request("r/app", version)
                },
            )
            .unwrap();
        let shown = bed.run(
            "helm",
            &[
                "show",
                "chart",
                "r/app",
                "--version",
                version,
                &format!("--devel={devel}"),
            ],
        );
        assert!(
            shown.contains(&format!("version: {}\n", chosen.version)),
            "{version}: {chosen:?}\n{shown}"
        );
        assert_eq!(
            fs::read(chosen.path).unwrap(),
            fs::read(site.root.join(format!("app-{}.tgz", chosen.version))).unwrap()
        );
    }
    fails(
        sources.chart(&scope, request("r/app", "3.x")),
        "the newest are 2.0.0-rc.1, 1.10.0, 1.2.10",
    );
    fails(
        sources.chart(&scope, request("r/app", "latest")),
        "neither a version nor a range",
    );
    fails(
        sources.chart(&scope, request("r/appp", "")),
        "did you mean `app`?",
    );
    fails(
        sources.chart(&scope, request("other/app", "")),
        "no repository or folder named `other`",
    );
}

#[test]
fn downloads_run_side_by_side_and_once() {
    let site = ChartRepository::new(&["a-1.0.0", "b-1.0.0", "c-1.0.0"]);
    let (root, all_three) = (site.root.clone(), Barrier::new(3));
    site.server.answer_with(move |request| {
        if request.target.ends_with(".tgz") {
            all_three.wait();
        }
        file(&root, request)
    });
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    let (sources, scope) = (bed.sources(), Scope::new(&bed.root, &repositories));
    side_by_side(&["r/a", "r/b", "r/c"].repeat(4), 0, |name| {
        sources.chart(&scope, request(name, "")).unwrap()
    });
    assert_eq!(
        site.server.take_targets(),
        [
            "/a-1.0.0.tgz",
            "/b-1.0.0.tgz",
            "/c-1.0.0.tgz",
            "/index.yaml"
        ]
    );
}

#[test]
fn a_pinned_chart_needs_no_network_and_a_range_looks_again() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    let newest = |refresh| {
        let scope = Scope {
            refresh,
            ..Scope::new(&bed.root, &repositories)
        };
        bed.sources()
            .chart(&scope, request("r/app", "1.x"))
            .unwrap()
            .version
    };
    assert_eq!(newest(Refresh::Ranges), "1.0.0");
    site.publish(&["app-1.1.0"]);
    site.server.take();
    bed.chart(&repositories, "r/app", "1.0.0").unwrap();
    assert_eq!(newest(Refresh::Nothing), "1.0.0");
    assert_eq!(site.server.take_targets(), [""; 0]);
    assert_eq!(newest(Refresh::Ranges), "1.1.0");

    site.publish(&["app-1.2.0"]);
    bed.run("helm", &["repo", "add", "r", &site.server.url]);
    assert_eq!(
        newest(Refresh::Nothing),
        "1.2.0",
        "helm's index is newer than what was cached"
    );
}

#[test]
fn an_unchanged_index_is_not_sent_again_and_may_be_compressed() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let root = site.root.clone();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&fs::read(root.join("index.yaml")).unwrap())
        .unwrap();
    let index = gzip.finish().unwrap();
    site.server
        .answer_with(move |request| match request.header("if-none-match") {
            Some("\"one\"") => response(304, &[], ""),
            _ if request.target == "/index.yaml" => {
                response(200, &["etag: \"one\"", "content-encoding: gzip"], &index)
            }
            _ => file(&root, request),
        });
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    bed.chart(&repositories, "r/app", "").unwrap();
    site.server.take();
    assert_eq!(
        bed.chart(&repositories, "r/app", "").unwrap().version,
        "1.0.0"
    );
    let seen = site.server.take();
    assert_eq!(
        seen.iter()
            .map(|request| request.header("if-none-match"))
            .collect::<Vec<_>>(),
        [Some("\"one\"")]
    );
}

#[test]
fn a_password_is_needed_and_never_shown() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    site.require_password();
    let (mut bed, url) = (Bed::new(), &site.server.url);
    fails(
        bed.chart(&declared(url), "r/app", ""),
        "set R_USERNAME and R_PASSWORD",
    );
    for wrong in [
        with_password(url, "not-the-one"),
        declared(&url.replace("//", "//ann:not-the-one@")),
    ] {
        let message = fails(
            bed.chart(&wrong, "r/app", ""),
            "(401): the credentials are wrong",
        );
        assert!(!message.contains("not-the-one"), "{message}");
    }
    assert_eq!(bed.cached(), [""; 0]);

    bed.set("SECRET", "open-sesame");
    for right in [
        with_password(url, "ref+envsubst://$SECRET"),
        declared(&url.replace("//", "//ann:open%2Dsesame@")),
    ] {
        bed.chart(&right, "r/app", "").unwrap();
    }
    for name in bed.cached() {
        let content = fs::read(bed.path("home/davit").join(&name)).unwrap();
        assert!(!format!("{name}{}", String::from_utf8_lossy(&content)).contains("sesame"));
    }
}

#[test]
fn a_repository_that_only_helm_knows_works_with_its_login() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    site.require_password();
    let bed = Bed::new();
    let [repository] = with_password(&site.server.url, "open-sesame");
    let answer = bed
        .sources()
        .add_to_helm(&Scope::new(&bed.root, &[]), &repository, true)
        .unwrap();
    assert!(answer.contains("has been added"), "{answer}");
    assert_eq!(bed.chart(&[], "r/app", "").unwrap().version, "1.0.0");
}

#[test]
fn credentials_stay_with_their_host_unless_passed_on() {
    let elsewhere = ChartRepository::new(&["app-1.0.0"]);
    let other = elsewhere.server.url.clone();
    let index = fs::read_to_string(elsewhere.root.join("index.yaml")).unwrap();
    let linking = index.replace("- app-1", &format!("- {other}/app-1"));
    let linking = Server::new(move |_| response(200, &[], &linking));
    let redirecting = Server::new(move |request| {
        response(302, &[&format!("location: {other}{}", request.target)], "")
    });
    for (home, pass_credentials, expected) in [
        (&linking, false, None),
        (&linking, true, Some(BASIC)),
        (&redirecting, false, None),
        (&redirecting, true, None),
    ] {
        let mut repositories = with_password(&home.url, "open-sesame");
        repositories[0].pass_credentials = pass_credentials;
        Bed::new().chart(&repositories, "r/app", "").unwrap();
        assert!(
            home.take()
                .iter()
                .all(|request| request.header("authorization") == Some(BASIC))
        );
        let seen = elsewhere.server.take();
        assert!(
            !seen.is_empty()
                && seen
                    .iter()
                    .all(|request| request.header("authorization") == expected),
            "{seen:?}"
        );
    }
}

#[test]
fn relative_links_start_from_the_repository_and_keep_its_query() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    Bed::new()
        .chart(
            &declared(&format!("{}/a/b?sig=1", site.server.url)),
            "r/app",
            "",
        )
        .unwrap();
    assert_eq!(
        site.server.take_targets(),
        ["/a/b/app-1.0.0.tgz?sig=1", "/a/b/index.yaml?sig=1"]
    );
}

#[test]
fn a_dead_server_is_named() {
    let bed = Bed::new();
    // A port that is connected from is taken, and nothing listens on it.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let held = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = format!("http://{}", held.local_addr().unwrap());
    let message = fails(
        bed.chart(&declared(&url), "r/app", ""),
        &format!("cannot download {url}/index.yaml"),
    );
    assert!(
        message.contains("refused") && message.contains("tried 2 times"),
        "{message}"
    );
    assert_eq!(bed.cached(), [""; 0]);
}

#[test]
fn a_passing_fault_is_tried_again() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    for fault in [
        response(503, &[], ""),
        response(429, &["retry-after: 0"], ""),
        response(200, &[], "cut off")[..60].to_vec(),
        Vec::new(),
    ] {
        let (root, failing) = (site.root.clone(), AtomicBool::new(true));
        site.server.answer_with(move |request| {
            if failing.fetch_not(Ordering::SeqCst) {
                fault.clone()
            } else {
                file(&root, request)
            }
        });
        Bed::new()
            .chart(&declared(&site.server.url), "r/app", "")
            .unwrap();
        assert_eq!(site.server.take().len(), 4);
    }
}

#[test]
fn a_bad_download_is_refused_and_leaves_the_cache_sound() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let archive = fs::read(site.root.join("app-1.0.0.tgz")).unwrap();
    let index = fs::read_to_string(site.root.join("index.yaml")).unwrap();
    let (whole, short) = (response(200, &[], &archive), &archive[..archive.len() - 4]);
    let no_digest = index.replace("digest:", "other:");
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    for (index, answer, expected) in [
        (
            &index,
            whole[..whole.len() - 40].to_vec(),
            "the transfer broke off",
        ),
        (
            &index,
            response(200, &[], short),
            "but the repository's index says sha256:",
        ),
        (
            &no_digest,
            response(200, &[], short),
            "not a whole chart archive",
        ),
        (
            &no_digest,
            response(200, &[], "<html>sign in</html>"),
            "not a whole chart archive",
        ),
        (
            &index,
            response(404, &[], ""),
            "app-1.0.0.tgz does not exist",
        ),
        (
            &index,
            b"HTTP/1.1 200 -\r\ncontent-length: 9999999999\r\n\r\n".to_vec(),
            "larger than the limit",
        ),
        (
            &"<html>sign in</html>".to_owned(),
            whole.clone(),
            "not a chart repository's index",
        ),
    ] {
        let index = response(200, &[], index);
        site.server.answer_with(move |request| {
            if request.target == "/index.yaml" {
                index.clone()
            } else {
                answer.clone()
            }
        });
        fails(bed.chart(&repositories, "r/app", "1.0.0"), expected);
        assert_eq!(bed.cached(), [""; 0]);
    }
    site.open();
    assert_eq!(
        fs::read(bed.chart(&repositories, "r/app", "1.0.0").unwrap().path).unwrap(),
        archive
    );
}

#[test]
fn a_damaged_cache_mends_itself() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    let archive = fs::read(bed.chart(&repositories, "r/app", "1.0.0").unwrap().path).unwrap();
    assert_eq!(bed.cached().len(), 2);
    for name in bed.cached() {
        bed.write(&format!("home/davit/{name}"), "");
        assert_eq!(
            fs::read(bed.chart(&repositories, "r/app", "1.0.0").unwrap().path).unwrap(),
            archive
        );
    }
    bed.write("home/davit/not-ours", "");
    bed.sources().cache().clear().unwrap();
    assert_eq!(bed.cached(), ["not-ours"]);
}

#[test]
fn a_proxy_is_used_for_all_but_loopback() {
    let (proxy, direct) = (
        ChartRepository::new(&["app-1.0.0"]),
        ChartRepository::new(&["app-2.0.0"]),
    );
    let mut bed = Bed::new();
    bed.set(
        "http_proxy",
        proxy.server.url.replace("http://", "ann:open-sesame@"),
    );
    assert_eq!(
        bed.chart(&declared(&direct.server.url), "r/app", "")
            .unwrap()
            .version,
        "2.0.0"
    );
    assert_eq!(
        bed.chart(&declared("http://charts.invalid"), "r/app", "")
            .unwrap()
            .version,
        "1.0.0"
    );
    let seen = proxy.server.take();
    assert_eq!(seen[0].target, "http://charts.invalid/index.yaml");
    assert_eq!(seen[0].header("proxy-authorization"), Some(BASIC));
}
