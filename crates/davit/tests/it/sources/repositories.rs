//! Published charts, the shared cache and lock files.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Barrier, mpsc};
use std::time::Duration;

use super::same_template;
use super::server::{ChartRepository, file};
use crate::support::{DAVIT, Folder, Ran};

fn project(site: &ChartRepository, releases: &str) -> Folder {
    let folder = Folder::new();
    let url = &site.server.url;
    folder.write(
        "helmfile.yaml",
        format!("repositories:\n- {{name: my-repo, url: '{url}'}}\nreleases:\n{releases}"),
    );
    folder
}

#[test]
fn credentials_come_from_the_environment_and_a_wrong_password_is_not_shown() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    site.require_password();
    let folder = project(&site, "- {name: a, chart: my-repo/app, version: 1.0.0}\n");
    let with = |password| {
        let mut command = folder.command(DAVIT, &["template", "--debug"]);
        Ran::of(
            command
                .env("MY_REPO_USERNAME", "ann")
                .env("MY_REPO_PASSWORD", password),
        )
    };
    folder
        .davit(&["template"])
        .exits(1)
        .says("MY_REPO_PASSWORD")
        .says("helmfile.yaml:4");
    assert!(
        !with("not-the-one")
            .exits(1)
            .says("the credentials are wrong")
            .stderr
            .contains("not-the-one")
    );
    let right = with("open-sesame").exits(0);
    assert!(right.stdout.contains("chart: app-1.0.0") && !right.stderr.contains("sesame"));
}

#[test]
fn lock_files_go_both_ways() {
    let site = ChartRepository::new(&["app-1.0.0", "app-2.0.0", "db-1.0.0"]);
    let folder = project(
        &site,
        "- {name: a, chart: my-repo/app, version: 2.x}\n- {name: b, chart: my-repo/app, version: ^1}\n\
         - {name: c, chart: my-repo/db}\n- {name: d, chart: my-repo/db, installed: false}\n",
    );
    let pins = || {
        let lock = folder.read("helmfile.lock");
        let mut lines: Vec<_> = lock
            .split("digest:")
            .next()
            .unwrap()
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect();
        lines.sort();
        lines
    };
    folder.helmfile(&["deps"]).exits(0);
    let theirs = pins();
    fs_err::rename(folder.path("helmfile.lock"), folder.path("theirs.lock")).unwrap();
    folder.davit(&["deps"]).exits(0);
    assert_eq!(pins(), theirs);
    let ours = folder.read("helmfile.lock");
    folder.davit(&["deps"]).exits(0).says("up to date");
    assert_eq!(folder.read("helmfile.lock"), ours);

    site.publish(&["app-1.1.0", "db-3.0.0"]);
    for lock in [ours, folder.read("theirs.lock")] {
        folder.write("helmfile.lock", lock);
        site.server.take();
        folder.davit(&["template"]).exits(0);
        assert_eq!(site.server.take_targets(), [""; 0]);
        let manifests = same_template(&folder, &[]);
        assert!(manifests.contains("app-1.0.0") && manifests.contains("db-1.0.0"));
    }

    folder.davit(&["deps", "-l", "name=b"]).exits(0);
    let manifests = same_template(&folder, &[]);
    assert!(manifests.contains("app-1.1.0") && manifests.contains("db-1.0.0"));
}

#[test]
fn a_state_may_use_a_repository_that_another_declares() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = project(&site, "");
    folder.write("child.yaml", "releases:\n- {name: a, chart: my-repo/app}\n");
    folder.write(
        "helmfile.yaml",
        folder
            .read("helmfile.yaml")
            .replace("releases:", "helmfiles: [child.yaml]"),
    );
    assert!(
        folder
            .davit(&["template"])
            .exits(0)
            .stdout
            .contains("app-1.0.0")
    );
}

#[test]
fn processes_that_download_at_the_same_moment_share_one_cache() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (root, all_four) = (site.root.clone(), Barrier::new(4));
    site.server.answer_with(move |request| {
        if request.target.ends_with(".tgz") {
            all_four.wait();
        }
        file(&root, request)
    });
    let folder = project(&site, "- {name: a, chart: my-repo/app, version: 1.0.0}\n");
    let start = |_| {
        folder
            .command(DAVIT, &["template"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for child in [(); 4].map(start) {
        assert!(
            Ran::from(child.wait_with_output().unwrap())
                .exits(0)
                .stdout
                .contains("app-1.0.0")
        );
    }
    site.server.take();
    folder.davit(&["template"]).exits(0);
    assert_eq!(site.server.take_targets(), [""; 0]);
}

#[test]
fn a_run_killed_during_a_download_leaves_the_cache_sound() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = Folder::new();
    let archive = fs_err::read(site.root.join("app-1.0.0.tgz")).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stalling = format!("location: http://{}/", listener.local_addr().unwrap());
    site.server
        .answer_with(move |_| super::server::response(302, &[&stalling], ""));
    folder.write(
        "helmfile.yaml",
        format!(
            "releases:\n- {{name: a, chart: '{}/app-1.0.0.tgz'}}\n",
            site.server.url
        ),
    );
    let (connected, connection) = mpsc::channel();
    std::thread::spawn(move || connected.send(listener.accept().unwrap().0));

    let mut child = folder.command(DAVIT, &["template"]).spawn().unwrap();
    let mut stream = connection.recv_timeout(Duration::from_secs(60)).unwrap();
    let answer = super::server::response(200, &[], archive);
    stream.write_all(&answer[..answer.len() - 50]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    site.open();
    assert!(
        folder
            .davit(&["template"])
            .exits(0)
            .stdout
            .contains("app-1.0.0")
    );
}

#[test]
fn git_gives_charts_values_bases_and_sub_helmfiles() {
    let folder = Folder::new();
    folder.chart("app", "kind: ConfigMap\ndata: {{ toJson .Values }}\n");
    folder.write("values.yaml", "from: git\n");
    folder.write("base.yaml", "releases:\n- {name: based, chart: ./app}\n");
    folder.write(
        "sub/child.yaml",
        "releases:\n- {name: child, chart: ../app, values: [{own: true}]}\n",
    );
    let script = "git init -b main && git add . && git -c user.name=t -c user.email=t@example.test commit -m . && git tag v1";
    Ran::of(&mut folder.command("sh", &["-c", script])).exits(0);
    let at = |path: &str, reference: &str| {
        format!(
            "git::file://{}/.git@{path}?ref={reference}",
            folder.path("").display()
        )
        .replace("//.git", "/.git")
    };
    folder.write(
        "helmfile.yaml",
        format!(
            "bases: ['{}']\nhelmfiles: ['{}']\nreleases:\n- name: a\n  chart: {}\n  values: ['{}', '{}']\n  \
             missingFileHandler: Warn\n  missingFileHandlerConfig: {{ignoreMissingGitBranch: true}}\n",
            at("base.yaml", "v1"),
            at("sub/child.yaml", "v1"),
            at("app", "v1"),
            at("values.yaml", "main"),
            at("values.yaml", "absent"),
        ),
    );
    let manifests = folder.davit(&["template"]).exits(0).stdout;
    let data: Vec<_> = manifests
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .collect();
    assert_eq!(data, [r#"{"own":true}"#, "{}", r#"{"from":"git"}"#]);
}

#[test]
fn deps_downloads_a_chart_again_that_was_published_again_at_its_url() {
    let site = ChartRepository::new(&["app-1.0.0", "app-2.0.0"]);
    let publish = |version| {
        fs_err::copy(
            site.root.join(format!("app-{version}.tgz")),
            site.root.join("app.tgz"),
        )
        .unwrap()
    };
    let folder = project(
        &site,
        &format!("- {{name: a, chart: '{}/app.tgz'}}\n", site.server.url),
    );
    let rendered = || folder.davit(&["template"]).exits(0).stdout;
    publish("1.0.0");
    let first = rendered();
    publish("2.0.0");
    assert_eq!(rendered(), first);
    folder.davit(&["deps"]).exits(0);
    assert!(rendered().contains("chart: app-2.0.0"));
}

#[test]
fn repo_retries_sets_the_number_of_tries() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    site.server
        .answer_with(|_| super::server::response(503, &[], ""));
    let folder = project(&site, "- {name: a, chart: my-repo/app}\n");
    for (retries, requests) in [("0", 1), ("1", 2)] {
        folder
            .davit(&["template", "--repo-retries", retries])
            .exits(1);
        assert_eq!(site.server.take().len(), requests);
    }
}

#[test]
fn a_schema_that_refers_to_a_url_renders_in_process_and_then_from_the_cache() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    fs_err::write(
        site.root.join("common.json"),
        r#"{"properties": {"port": {"type": "integer"}}}"#,
    )
    .unwrap();
    let folder = Folder::new();
    folder
        .chart("app", "kind: X\nport: {{ .Values.port }}\n")
        .write(
            "app/values.schema.json",
            format!(r#"{{"$ref": "{}/common.json"}}"#, site.server.url),
        )
        .write(
            "helmfile.yaml",
            "releases: [{name: a, chart: ./app, values: [{port: 80}]}]",
        );
    let native = ["template", "--renderer=native"];
    assert_eq!(
        folder.davit(&native).exits(0).stdout,
        same_template(&folder, &[])
    );
    site.server.take();
    folder.davit(&native).exits(0);
    assert_eq!(site.server.take().len(), 0);
    folder
        .davit(&["template", "--renderer=native", "--set=port=x"])
        .exits(1)
        .says("at '/port'");
}
