//! The subcharts of local charts, against `helm dependency`.

use davit_sources::{Repository, Scope};

use crate::bed::{Bed, declared, fails, files_under, with_password};
use crate::server::ChartRepository;

fn parent(bed: &Bed, dependencies: &str) {
    bed.write(
        "app/Chart.yaml",
        format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n{dependencies}"),
    );
}

/// What helm renders of the chart once davit has completed it.
fn completed(bed: &Bed, repositories: &[Repository]) -> davit_sources::Result<String> {
    let (sources, before) = (bed.sources(), files_under(&bed.path("app")));
    let chart =
        sources.with_dependencies(&Scope::new(&bed.root, repositories), &bed.path("app"))?;
    assert_eq!(
        files_under(&bed.path("app")),
        before,
        "the user's chart was written to"
    );
    Ok(bed.run("helm", &["template", "x", chart.to_str().unwrap()]))
}

#[test]
fn every_kind_of_dependency_renders_as_after_helm_and_locks_go_both_ways() {
    let (site, bed) = (
        ChartRepository::new(&["db-1.0.0", "db-2.0.0", "web-1.0.0", "old-1.0.0"]),
        Bed::new(),
    );
    site.require_password();
    let url = &site.server.url;
    let repositories = with_password(url, "open-sesame");
    bed.run(
        "helm",
        &[
            "repo",
            "add",
            "r",
            url,
            "--username=ann",
            "--password=open-sesame",
        ],
    );
    parent(
        &bed,
        &format!(
            "- {{name: db, version: '>=1 <2', repository: '{url}', condition: db.enabled, tags: [a], import-values: [{{child: a, parent: b}}]}}\n\
         - {{name: db, version: 2.0.0, repository: '{url}', alias: second}}\n\
         - {{name: web, version: 1.x, repository: '@r'}}\n\
         - {{name: near, version: 0.x, repository: 'file://../near'}}\n\
         - {{name: kept, version: '*'}}\n"
        ),
    );
    for chart in ["near", "app/charts/kept"] {
        let name = chart.rsplit('/').next().unwrap();
        bed.write(
            &format!("{chart}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: 0.1.0\n"),
        );
        bed.write(
            &format!("{chart}/templates/all.yaml"),
            format!("kind: {name}\n"),
        );
    }
    let leave_a_stale_archive = || {
        bed.write(
            "app/charts/old-1.0.0.tgz",
            std::fs::read(site.root.join("old-1.0.0.tgz")).unwrap(),
        )
    };
    leave_a_stale_archive();
    let ours = completed(&bed, &repositories).unwrap();
    bed.run("helm", &["dependency", "build", "app"]);
    assert_eq!(ours, bed.run("helm", &["template", "x", "app"]));
    assert_eq!(ours.matches("# Source").count(), 5);
    let (helms_lock, helms_files) = (bed.read("app/Chart.lock"), files_under(&bed.path("app")));

    bed.run("sh", &["-c", "rm app/Chart.lock app/charts/*.tgz"]);
    leave_a_stale_archive();
    let update = || {
        bed.sources()
            .update_dependencies(&Scope::new(&bed.root, &repositories), &bed.path("app"))
            .unwrap()
    };
    update();
    let undated = |lock: &str| lock.split("generated:").next().unwrap().to_owned();
    assert_eq!(undated(&bed.read("app/Chart.lock")), undated(&helms_lock));
    assert_eq!(files_under(&bed.path("app")), helms_files);
    bed.run("helm", &["dependency", "build", "app"]);

    site.publish(&["db-1.5.0"]);
    bed.write("app/Chart.lock", &helms_lock);
    bed.run("sh", &["-c", "rm app/charts/*.tgz"]);
    site.server.take();
    assert_eq!(completed(&bed, &repositories).unwrap(), ours);
    assert_eq!(site.server.take_targets(), [""; 0]);
    update();
    assert!(completed(&bed, &repositories).unwrap().contains("db-1.5.0"));
}

#[test]
fn a_complete_chart_is_used_where_it_is() {
    let site = ChartRepository::new(&["db-1.2.0"]);
    site.server.answer_with(|_| Vec::new());
    let entry = |version: &str| {
        format!(
            "- {{name: db, version: {version}, repository: '{}'}}\n",
            site.server.url
        )
    };
    for (is_unpacked, declared, locked, asks) in [
        (true, "1.x", None, false),
        (true, "1.x", Some("1.0.0"), false),
        (true, "1.x", Some("0.1.0"), false),
        (false, "1.2.0", None, false),
        (false, "1.x", Some("1.2.0"), false),
        (false, "1.x", None, true),
    ] {
        let bed = Bed::new();
        parent(&bed, &entry(declared));
        if let Some(locked) = locked {
            bed.write(
                "app/Chart.lock",
                format!("dependencies:\n{}", entry(locked)),
            );
        }
        match is_unpacked {
            true => bed.write(
                "app/charts/db/Chart.yaml",
                "apiVersion: v2\nname: db\nversion: 1.2.0\n",
            ),
            false => bed.write(
                "app/charts/db-1.2.0.tgz",
                std::fs::read(site.root.join("db-1.2.0.tgz")).unwrap(),
            ),
        };
        let chart = bed
            .sources()
            .with_dependencies(&Scope::new(&bed.root, &[]), &bed.path("app"));
        assert_eq!(chart.unwrap(), bed.path("app"));
        assert_eq!(
            !site.server.take().is_empty(),
            asks,
            "{declared} {locked:?}"
        );
        assert!(!bed.path("tmp").exists() && !bed.path("home").exists());
    }
}

#[test]
fn an_update_keeps_the_archives_of_dependencies_with_no_repository() {
    let (site, bed) = (ChartRepository::new(&["db-1.0.0", "web-1.0.0"]), Bed::new());
    for (published, kept) in [
        ("db-1.0.0.tgz", "db.tgz"),
        ("web-1.0.0.tgz", "web-1.0.0.tgz"),
    ] {
        bed.write(
            &format!("app/charts/{kept}"),
            std::fs::read(site.root.join(published)).unwrap(),
        );
    }
    for (version, passes) in [("2.x", false), ("1.x", true)] {
        parent(
            &bed,
            &format!("- {{name: db, version: 1.0.0}}\n- {{name: web, version: {version}}}\n"),
        );
        let updated = bed
            .sources()
            .update_dependencies(&Scope::new(&bed.root, &[]), &bed.path("app"));
        assert_eq!(updated.is_ok(), passes);
        assert_eq!(
            files_under(&bed.path("app/charts")),
            ["db.tgz", "web-1.0.0.tgz"]
        );
    }
}

#[test]
fn a_chart_of_api_version_one_has_its_dependencies_in_requirements() {
    let (site, bed) = (ChartRepository::new(&["db-1.0.0"]), Bed::new());
    bed.write(
        "app/Chart.yaml",
        "apiVersion: v1\nname: app\nversion: 1.0.0\n",
    );
    bed.write(
        "app/requirements.yaml",
        "dependencies:\n- {name: db, version: 1.x, repository: 'alias:r'}\n",
    );
    assert!(
        completed(&bed, &declared(&site.server.url))
            .unwrap()
            .contains("db-1.0.0")
    );
}

#[test]
fn a_dependency_that_cannot_be_met_is_named_with_its_line() {
    let bed = Bed::new();
    bed.write(
        "near/Chart.yaml",
        "apiVersion: v2\nname: near\nversion: 0.1.0\n",
    );
    bed.write(
        "app/Chart.lock",
        "dependencies:\n- {name: db, version: 1.0.0, repository: 'http://127.0.0.1:1'}\n",
    );
    for (dependency, expected) in [
        (
            "{name: db, version: 2.x, repository: 'http://127.0.0.1:1'}",
            "Chart.lock is out of date for it; run `davit deps`",
        ),
        (
            "{name: db, version: 1.x, repository: '@absent'}",
            "no repository or folder named `absent`",
        ),
        (
            "{name: near, version: 2.x, repository: 'file://../near'}",
            "its version is 0.1.0",
        ),
        ("{name: gone, repository: 'file://../gone'}", "gone"),
        ("{name: absent, version: 1.0.0}", "charts/ does not have it"),
        ("{version: 1.0.0}", "it needs the name of a chart"),
    ] {
        parent(&bed, &format!("- {dependency}\n"));
        assert!(fails(completed(&bed, &[]), expected).contains("Chart.yaml:5"));
    }
}
