//! Settings as they reach a release.

use davit_helmfile::{HookCall, HookEvent, OutputPath};

use crate::support::{Project, selected};

#[test]
fn a_release_beats_the_command_line_which_beats_the_defaults() {
    let project = Project::plain(
        "helmDefaults: {wait: true, timeout: 9, createNamespace: false, postRenderer: default, \
         postRendererArgs: ['{{ .Release.Name }}'], cascade: orphan, deleteWait: true, deleteTimeout: 3}\n\
         releases:\n- {name: bare, chart: c}\n\
         - {name: own, chart: c, wait: false, timeout: 0, createNamespace: true, historyMax: 0, postRenderer: own}",
    )
    .with(|options| options.defaults.post_renderer = Some("flag".into()));
    let state = project.state();
    let summary = |index: usize| {
        let release = &state.releases[index];
        let install = &release.install;
        let renderer = release.render.post_renderer.as_deref().unwrap();
        (
            install.wait,
            install.timeout,
            install.create_namespace,
            install.history_max,
            renderer,
        )
    };
    assert_eq!(summary(0), (true, Some(9), false, 10, "flag"));
    assert_eq!(summary(1), (false, None, true, 0, "own"));
    let bare = &state.releases[0];
    assert_eq!(bare.render.post_renderer_args, ["bare"]);
    assert_eq!(
        (bare.uninstall.timeout, bare.uninstall.cascade.as_deref()),
        (Some(3), Some("orphan"))
    );
}

#[test]
fn the_context_of_the_environment_is_not_part_of_the_id() {
    let project = Project::plain(
        "environments: {default: {kubeContext: env}}\n---\n\
         releases: [{name: a, chart: c}, {name: b, chart: c, kubeContext: own}]",
    );
    assert_eq!(selected(&project.load()), ["a", "own//b"]);
    assert_eq!(
        project.state().releases[0].kube_context.as_deref(),
        Some("env")
    );
    let project = project.with(|options| {
        drop(
            options
                .env
                .insert("HELMFILE_KUBE_CONTEXT".into(), "all".into()),
        )
    });
    assert_eq!(selected(&project.load()), ["all//a", "all//b"]);
}

#[test]
fn a_repository_gives_its_charts_settings_and_takes_credentials_from_variables() {
    let project = Project::plain(
        "repositories: [{name: my-repo, url: u, username: written, verify: true, plainHttp: true}]\n\
         releases: [{name: a, chart: my-repo/a}, {name: b, chart: my-repo/b, verify: false}]",
    )
    .with(|options| options.env.extend(["MY_REPO_USERNAME", "MY_REPO_PASSWORD"].map(|name| (name.into(), "variable".into()))));
    let state = project.state();
    let repository = &state.repositories[0];
    assert_eq!(
        (
            repository.username.as_deref(),
            repository.password.as_deref()
        ),
        (Some("written"), Some("variable"))
    );
    let charts: Vec<_> = state
        .releases
        .iter()
        .map(|r| (r.chart.verify, r.chart.plain_http))
        .collect();
    assert_eq!(charts, [(true, true), (false, true)]);
}

#[test]
fn a_lock_file_pins_beside_the_written_range() {
    let project = Project::new(&[
        (
            "app.yaml",
            "repositories: [{name: r, url: u}]\nreleases: [{name: a, chart: r/a, version: ^1}]",
        ),
        ("app.lock", "dependencies: [{name: a, version: 1.2.3}]"),
    ]);
    let chart = &project.state().releases[0].chart;
    assert_eq!(
        (chart.version.as_deref(), chart.locked_version.as_deref()),
        (Some("^1"), Some("1.2.3"))
    );
    let project = project.with(|options| options.ignore_lock_files = true);
    assert_eq!(project.state().releases[0].chart.locked_version, None);
}

#[test]
fn keys_of_newer_helmfile_versions_take_effect() {
    let state = Project::plain(
        "helmDefaults: {rollbackOnFailure: true, serverSide: auto, templateArgs: [--dry-run=server]}\nreleases:\n\
         - {name: a, chart: c, conditionTemplate: '{{ eq .Release.Name \"b\" }}', serverSide: false}\n\
         - {name: b, chart: c, condition: 'True'}",
    )
    .state();
    let summary: Vec<_> = (state.releases.iter())
        .map(|r| {
            (
                r.enabled,
                r.install.atomic,
                r.install.server_side.as_deref(),
            )
        })
        .collect();
    assert_eq!(
        summary,
        [(false, true, Some("false")), (true, true, Some("auto"))]
    );
    assert_eq!(state.helm_args.template, ["--dry-run=server"]);
}

#[test]
fn a_sub_helmfile_inherits_only_what_is_listed_and_its_own_settings_win() {
    let states = Project::new(&[
        (
            "helmfile.yaml",
            "environments: {default: {values: [{name: parent}]}}\n---\n\
             repositories: [{name: r, url: parent}, {name: s, url: parent}]\n\
             helmDefaults: {wait: true, timeout: 1}\ncommonLabels: {k: v}\n\
             helmfiles: [{path: child.yaml.gotmpl, inherits: [repositories, helmDefaults, environments]}]",
        ),
        (
            "child.yaml.gotmpl",
            "repositories: [{name: r, url: child}]\nhelmDefaults: {timeout: 2}\n\
             releases: [{name: {{ .Values.name }}, chart: c}]",
        ),
    ])
    .load();
    let urls: Vec<_> = states[0]
        .repositories
        .iter()
        .map(|r| (&*r.name, &*r.url))
        .collect();
    assert_eq!(urls, [("s", "parent"), ("r", "child")]);
    let release = &states[0].releases[0];
    assert_eq!(
        (
            &*release.id.name,
            release.install.wait,
            release.install.timeout
        ),
        ("parent", true, Some(2))
    );
    assert!(!release.labels.contains_key("k"));
}

#[test]
fn hooks_see_the_event_and_can_be_forbidden() {
    let project = Project::plain(
        "releases:\n- name: a\n  chart: c\n  hooks:\n\
         \x20 - {events: [postsync], command: say, args: ['{{ if .Event.Error }}{{ .Event.Error }}{{ end }}']}\n\
         \x20 - {events: [postsync], kubectlApply: {kustomize: '{{ .Release.Name }}'}}",
    );
    let line = |project: &Project, index: usize| {
        let (state, event) = (
            project.state(),
            HookCall {
                event: HookEvent::PostSync,
                error: Some("it broke"),
                command: "sync",
            },
        );
        let release = &state.releases[0];
        let line = state.render_hook(&release.hooks[index], Some(release), event);
        line.map_or_else(
            |error| error.0.message,
            |line| format!("{} {}", line.program, line.args.join(" ")),
        )
    };
    assert_eq!(
        [line(&project, 0), line(&project, 1)],
        ["say it broke", "kubectl apply -k a"]
    );
    let project = project.with(|options| {
        drop(
            options
                .env
                .insert("HELMFILE_DISABLE_HOOKS".into(), "true".into()),
        )
    });
    assert_eq!(
        line(&project, 0),
        "HELMFILE_DISABLE_HOOKS forbids this hook"
    );
}

#[test]
fn fetched_charts_get_a_folder_each() {
    let project = Project::plain(
        "releases: [{name: a, namespace: ns, chart: r/x, version: 1.0.0}, {name: b, chart: 'oci://host/x/y:2'}]",
    );
    let state = project.state();
    let path = |release| {
        state
            .output_path(
                release,
                OutputPath::Chart {
                    dir: "out",
                    template: None,
                },
            )
            .unwrap()
    };
    let paths: Vec<_> = state.releases.iter().map(path).collect();
    assert_eq!(
        paths,
        ["out/ns/a/r/x/1.0.0", "out/b/y/latest"].map(|name| project.path(name))
    );
}
