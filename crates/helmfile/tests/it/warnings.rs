//! Where helmfile loses what the user wrote, the result is the same and there is a warning.

use crate::support::{Project, selected};

#[test]
fn false_does_not_override_true() {
    let project = Project::plain(
        "helmDefaults: {atomic: true}\n---\nhelmDefaults: {atomic: false}\n\
         templates: {t: {chart: c, installed: true}}\n\
         releases: [{name: a, inherit: [{template: t}], installed: false}]",
    );
    let release = &project.state().releases[0];
    assert!(release.install.atomic && release.installed);
    assert_eq!(
        project.warnings(),
        [
            "helmfile.yaml:3: `atomic: false` has no effect: the `true` from helmfile.yaml:1 stays",
            "helmfile.yaml:5: `installed: false` has no effect: the `true` from helmfile.yaml:4 stays",
        ]
    );
}

#[test]
fn a_later_part_replaces_the_releases() {
    let project =
        Project::plain("releases: [{name: a, chart: c}]\n---\nreleases: [{name: b, chart: c}]");
    assert_eq!(selected(&project.load()), ["b"]);
    assert_eq!(
        project.warnings(),
        ["helmfile.yaml:3: this `releases` list replaces the one at helmfile.yaml:1"]
    );
}

#[test]
fn repeating_a_base_in_a_later_part_loses_nothing() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "bases: [base.yaml]\n---\nbases: [base.yaml]\nreleases: [{name: b, chart: c}]",
        ),
        ("base.yaml", "releases: [{name: a, chart: c}]"),
    ]);
    assert_eq!(selected(&project.load()), ["a", "b"]);
    assert_eq!(project.warnings(), [""; 0]);
}

#[test]
fn a_sub_helmfile_without_the_environment_is_skipped() {
    let project = Project::new(&[
        ("helmfile.yaml", "environments: {prod: {}}\n---\nhelmfiles: [child.yaml]\nreleases: [{name: top, chart: c}]"),
        ("child.yaml", "environments:\n  staging: {}\n---\nreleases: [{name: child, chart: c}]"),
    ])
    .with(|options| options.environment = Some("prod".into()));
    assert_eq!(selected(&project.load()), ["top"]);
    assert_eq!(
        project.warnings(),
        ["child.yaml:2: this file is skipped: it does not declare the environment `prod`"]
    );
}

#[test]
fn an_override_reaches_later_releases_of_the_same_template() {
    let project = Project::plain(
        "templates: {t: {chart: c, timeout: 1}}\nreleases:\n\
         - {name: a, inherit: [{template: t}], timeout: 2}\n- {name: b, inherit: [{template: t}]}",
    );
    assert_eq!(project.state().releases[1].install.timeout, Some(2));
    let expected = "helmfile.yaml:3: this `timeout` also reaches the release at helmfile.yaml:4, \
                    in place of the one at helmfile.yaml:1";
    assert_eq!(project.warnings(), [expected]);
}

#[test]
fn each_setting_without_effect_is_named() {
    for (top, own, expected) in [
        (
            "commonLabels: {k: a}",
            "labels: {k: b}",
            "the label `k` has no effect",
        ),
        (
            "helmDefaults: {takeOwnership: true}",
            "takeOwnership: false",
            "`takeOwnership: false` has no effect",
        ),
        (
            "values: [{db: {enabled: 'true'}}]",
            "condition: db.enabled",
            "is a string, which counts as off",
        ),
        ("values: [two.yaml]", "", "only the first YAML document"),
        ("environments: {default: {}}", "", "helmfile 1.x refuses"),
        ("llm: {model: m}", "", "`llm` is ignored"),
        ("", "set: [{name: k, value: ''}]", "`k` is not set"),
        (
            "",
            "hooks: [{events: [presynk], command: c}]",
            "there is no event `presynk`",
        ),
        ("", "trackMode: kubedog", "davit has no kubedog"),
        ("", "helmStuckGrace: 5", "`helmStuckGrace` is ignored"),
        (
            "missingFileHandler: Warn",
            "values: [gone.yaml]",
            "does not exist, and is skipped",
        ),
    ] {
        let project = Project::plain(&format!("{top}\nreleases: [{{name: a, chart: c, {own}}}]"));
        project.write("two.yaml", "---\na: 1\n---\nb: 2\n");
        let warnings = project.warnings();
        assert!(
            matches!(&warnings[..], [only] if only.contains(expected)),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_warning_is_given_once() {
    let loader_input = Project::templated(
        "releases:\n{{ range until 3 }}\n- {name: r{{ . }}, chart: c, trackLogs: true}\n{{ end }}",
    );
    let loader = loader_input.loader();
    for expected in [1, 0] {
        loader.load_all().unwrap();
        assert_eq!(loader.take_warnings().len(), expected);
    }
}
