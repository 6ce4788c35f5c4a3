//! `fetch`, `repos`, `lint`, `cache` and `init`.

use super::server::ChartRepository;
use crate::support::{DAVIT, Folder, Ran};

fn project(site: &ChartRepository) -> Folder {
    let folder = Folder::new();
    folder.chart(
        "local",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name }}\n",
    );
    let releases = "- {name: a, namespace: ns, chart: r/app, version: 1.0.0}\n- {name: b, chart: ./local, values: [{name: fine}]}\n";
    folder.write(
        "helmfile.yaml",
        format!(
            "repositories: [{{name: r, url: '{}'}}]\nreleases:\n{releases}",
            site.server.url
        ),
    );
    folder
}

#[test]
fn fetch_lays_charts_out_as_helmfile_does_and_prints_a_state_that_needs_no_repository() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = project(&site);
    let listing = || {
        Ran::of(&mut folder.command("sh", &["-c", "find out -type f ! -name '*.lock' | sort"]))
            .exits(0)
            .stdout
    };
    let args = ["fetch", "--output-dir", "out", "--write-output"];
    let (theirs, their_files) = (folder.helmfile(&args).exits(0).stdout, listing());
    fs_err::remove_dir_all(folder.path("out")).unwrap();
    for _ in 0..2 {
        assert_eq!(folder.davit(&args).exits(0).stdout, theirs);
        assert_eq!(listing(), their_files);
    }
    let expected = folder.davit(&["template"]).exits(0).stdout;
    folder.davit(&["cache", "cleanup"]).exits(0);
    site.server.take();
    folder.write("copy.yaml", theirs);
    assert_eq!(
        folder
            .davit(&["template", "-f", "copy.yaml"])
            .exits(0)
            .stdout,
        expected
    );
    assert_eq!(site.server.take_targets(), [""; 0]);
    folder
        .davit(&["fetch", "--write-output"])
        .exits(1)
        .says("--output-dir is required");
}

#[test]
fn the_cache_is_shown_filled_and_emptied() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = project(&site);
    let info = || folder.davit(&["cache", "info"]).exits(0).stdout;
    let empty = info();
    assert!(
        empty.starts_with("Cache directory: /") && empty.ends_with("davit\n"),
        "{empty}"
    );
    folder.davit(&["fetch"]).exits(0);
    assert_eq!(info(), format!("{empty}- downloads-v1\n"));
    assert!(
        folder
            .davit(&["cache", "cleanup"])
            .exits(0)
            .stdout
            .starts_with("Cleaning up cache directory: ")
    );
    assert_eq!(info(), empty);
}

#[test]
fn repos_tells_helm_and_a_deploy_does_not() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = project(&site);
    let show = || Ran::of(&mut folder.command("helm", &["show", "chart", "r/app"]));
    folder.davit(&["template"]).exits(0);
    show().exits(1);
    folder.davit(&["repos"]).exits(0).says("Adding repo r");
    show().exits(0);
}

#[test]
fn lint_checks_every_chart_with_its_values() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let folder = project(&site);
    assert_eq!(
        folder
            .davit(&["lint"])
            .exits(0)
            .stdout
            .matches("1 chart(s) linted, 0 chart(s) failed")
            .count(),
        2
    );
    let failed = folder
        .davit(&["lint", "--set", "name=a: b"])
        .exits(1)
        .says("release b: helm lint failed");
    assert!(
        failed.stdout.contains("[ERROR] templates/all.yaml")
            && failed.stdout.contains("0 chart(s) failed")
    );
    folder.davit(&["lint", "--set", "name=Odd"]).exits(0);
    folder
        .davit(&["lint", "--set", "name=Odd", "--args", "--strict"])
        .exits(1);
}

#[test]
fn init_needs_only_helm_and_says_where_to_get_the_rest() {
    let folder = Folder::new();
    let report = folder.davit(&["init"]).exits(0).stdout;
    for program in ["helm", "sops", "kustomize", "git"] {
        assert!(
            report
                .lines()
                .any(|line| line.starts_with(program) && !line.contains("missing")),
            "{report}"
        );
    }
    let bare = Ran::of(folder.command(DAVIT, &["init"]).env("PATH", folder.tmp()))
        .exits(1)
        .says("https://helm.sh");
    assert!(
        bare.stdout.contains("https://github.com/getsops/sops"),
        "{}",
        bare.stdout
    );
}
