//! git repositories, URLs, archives and buckets.

use std::fs;

use davit_sources::{Error, Refresh, Result};

use crate::bed::{Bed, fails, files_under};
use crate::server::{BASIC, ChartRepository, Server, response};

fn fetched(bed: &Bed, address: &str) -> Result<String> {
    bed.sources()
        .remote(address, Refresh::Ranges)
        .map(|path| fs::read_to_string(path).unwrap())
}

fn git(bed: &Bed, args: &[&str]) -> String {
    let options = [
        "-C",
        "origin",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.test",
    ];
    bed.run("git", &[&options, args].concat()).trim().to_owned()
}

/// Commits `text` as `sub/file`, and returns the commit.
fn commit(bed: &Bed, text: &str) -> String {
    bed.write("origin/sub/file", text);
    for args in [
        &["init", "--initial-branch=main"][..],
        &["add", "."],
        &["commit", "--message", text],
    ] {
        git(bed, args);
    }
    git(bed, &["rev-parse", "HEAD"])
}

#[test]
fn branches_move_and_tags_and_commits_need_no_repository_twice() {
    let bed = Bed::new();
    let first = commit(&bed, "one");
    commit(&bed, "two");
    git(&bed, &["tag", "--annotate", "--message=v", "v2"]);
    commit(&bed, "three");
    let at = |reference: &str| {
        format!(
            "git::file://{}/origin@sub/file?ref={reference}",
            bed.root.display()
        )
    };
    let fixed = || {
        for (reference, text) in [(&*first, "one"), (&first[..8], "one"), ("v2", "two")] {
            assert_eq!(fetched(&bed, &at(reference)).unwrap(), text);
        }
    };
    fixed();
    assert_eq!(fetched(&bed, &at("main")).unwrap(), "three");
    commit(&bed, "four");
    assert_eq!(
        fs::read_to_string(bed.sources().remote(&at("main"), Refresh::Nothing).unwrap()).unwrap(),
        "three"
    );
    assert_eq!(fetched(&bed, &at("main")).unwrap(), "four");
    assert_eq!(fetched(&bed, &at("")).unwrap(), "four");
    for absent in ["nope", "abcdef12"] {
        assert!(
            matches!(fetched(&bed, &at(absent)), Err(Error::NoSuchRef { .. })),
            "{absent}"
        );
    }
    fs::remove_dir_all(bed.path("origin")).unwrap();
    fixed();
    fails(
        fetched(&bed, &at("v2&cache=false")),
        "does not appear to be a git repository",
    );
    assert!(
        !bed.cached()
            .iter()
            .any(|name| name.contains(".git") || name.contains("incoming"))
    );
    assert_eq!(files_under(&bed.path("tmp")), [""; 0]);
}

#[test]
fn git_over_http_keeps_its_password_to_itself_and_outlasts_an_outage() {
    let mut bed = Bed::new();
    bed.set("GIT_TERMINAL_PROMPT", 0);
    commit(&bed, "one");
    git(&bed, &["update-server-info"]);
    let root = bed.path("origin/.git");
    let server = Server::new(move |request| {
        let path = root.join(
            request
                .target
                .split('?')
                .next()
                .unwrap()
                .trim_start_matches("/r.git/"),
        );
        match (request.header("authorization"), fs::read(path)) {
            (Some(BASIC), Ok(body)) => response(200, &[], body),
            (Some(BASIC), Err(_)) => response(404, &[], ""),
            _ => response(401, &["www-authenticate: Basic realm=\"git\""], ""),
        }
    });
    let with = |password: &str| {
        format!(
            "git::{}/r.git@sub/file?ref=main",
            server.url.replace("//", &format!("//ann:{password}@"))
        )
    };
    assert!(
        !fails(fetched(&bed, &with("not-the-one")), "Authentication failed")
            .contains("not-the-one")
    );
    assert_eq!(bed.cached(), [""; 0]);
    assert_eq!(fetched(&bed, &with("open-sesame")).unwrap(), "one");
    server.answer_with(|_| response(503, &[], ""));
    assert_eq!(fetched(&bed, &with("open-sesame")).unwrap(), "one");
}

#[test]
fn a_file_is_fetched_anew_each_run_and_an_archive_once() {
    let (site, mut bed) = (ChartRepository::new(&["app-1.0.0"]), Bed::new());
    let values = format!("{}/values.yaml.gotmpl", site.server.url);
    let inside = format!("http::{}/app-1.0.0.tgz@app/Chart.yaml", site.server.url);
    fails(fetched(&bed, &values), "does not exist (404)");
    for text in ["one", "two"] {
        fs::write(site.root.join("values.yaml.gotmpl"), text).unwrap();
        assert_eq!(fetched(&bed, &values).unwrap(), text);
        assert!(fetched(&bed, &inside).unwrap().contains("name: app"));
    }
    assert_eq!(
        site.server
            .take_targets()
            .iter()
            .filter(|target| target.ends_with(".tgz"))
            .count(),
        1
    );
    assert!(
        bed.sources()
            .remote(&values, Refresh::Ranges)
            .unwrap()
            .ends_with("values.yaml.gotmpl")
    );

    site.server.answer_with(|_| response(502, &[], ""));
    assert_eq!(fetched(&bed, &values).unwrap(), "two");
    fails(fetched(&bed, &format!("{values}?cache=false")), "502");
    site.server.answer_with(|_| response(200, &[], "<html>"));
    fails(
        fetched(&bed, &format!("{}/other.tgz", site.server.url)),
        "not a whole archive",
    );
    bed.set("HELMFILE_DISABLE_INSECURE_FEATURES", true);
    fails(fetched(&bed, &values), "remote sources are turned off");
}

#[test]
fn a_bucket_is_read_by_the_program_of_its_cloud() {
    let bed = Bed::new();
    bed.script("bin/aws", "echo \"$1 $2 $3 $4\" > \"$5\"");
    let arguments = fetched(&bed, "s3://bucket/a%20b/values.yaml?region=eu-west-1").unwrap();
    assert_eq!(
        arguments,
        "s3 cp --region=eu-west-1 s3://bucket/a b/values.yaml\n"
    );
    fails(
        fetched(&bed, "s3://bucket/values.yaml?version=3"),
        "`version` is not supported",
    );
}
