//! A release's values, and how often work is done.

use davit_helmfile::{SetKind, Values};

use crate::support::{Project, selected};

fn values(project: &Project) -> Values {
    let state = project.state();
    state.values(&state.releases[0]).unwrap()
}

#[test]
fn layers_are_the_text_that_helm_would_get_with_secrets_marked() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "environments: {default: {secrets: [secret.yaml]}}\n---\nreleases:\n- name: a\n  chart: c\n  \
             secrets: [secret.yaml, {k: inline}]\n  \
             values: [plain.yaml, public.yaml.gotmpl, uses.yaml.gotmpl, {on: yes}, {k: 'ref+test://word'}]",
        ),
        ("plain.yaml", "# kept\r\non: yes"),
        ("public.yaml.gotmpl", "k: {{ .Release.Name }}"),
        ("uses.yaml.gotmpl", "k: {{ .Values.password }}"),
        ("secret.yaml", "password: hunter2"),
    ]);
    let values = values(&project);
    let layers: Vec<_> = values
        .layers
        .iter()
        .map(|layer| (&*layer.text, layer.verbatim, layer.secret))
        .collect();
    assert_eq!(
        layers,
        [
            ("# kept\r\non: yes", true, false),
            ("k: a", false, false),
            ("k: hunter2", false, true),
            ("\"on\": \"yes\"\n", false, false),
            ("k: WORD\n", false, true),
            ("password: hunter2", false, true),
            ("k: inline\n", false, true),
        ]
    );
}

#[test]
fn set_entries_are_escaped_for_helm() {
    let project = Project::plain(
        "releases:\n- name: a\n  chart: c\n  env: [{name: e, value: VARIABLE}]\n  \
         setString: [{name: s, value: 'ref+test://word'}]\n  \
         set: [{name: 'a\\.b', value: '{x,y}'}, {name: l, values: [1, 'a,b']}, {name: f, file: 'a,b.txt'}]",
    )
    .with(|options| drop(options.env.insert("VARIABLE".into(), "v".into())));
    let values = values(&project);
    let entries: Vec<_> = values
        .set
        .iter()
        .map(|entry| (entry.kind, &*entry.argument, entry.secret))
        .collect();
    let file = format!("f={}", project.path(r"a\,b.txt").display());
    assert_eq!(
        entries,
        [
            (SetKind::Value, r"a\.b=\{x\,y\}", false),
            (SetKind::Value, r"l={1,a\,b}", false),
            (SetKind::File, &file, false),
            (SetKind::String, "s=WORD", true),
            (SetKind::Value, "e=v", false),
        ]
    );
}

#[test]
fn values_are_read_only_when_asked_for_and_then_afresh() {
    let project = Project::plain("releases: [{name: a, chart: c, values: [late.yaml.gotmpl]}]");
    let state = project.state();
    for word in ["one", "two"] {
        project.write("late.yaml.gotmpl", format!("k: {{{{ \"{word}\" }}}}"));
        assert_eq!(
            *state.values(&state.releases[0]).unwrap().layers[0].text,
            format!("k: {word}")
        );
    }
}

#[test]
fn patches_resolve_like_values() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "releases: [{name: a, chart: c, jsonPatches: [p.yaml.gotmpl], transformers: [{k: v}]}]",
        ),
        ("p.yaml.gotmpl", "name: {{ .Release.Name }}"),
    ]);
    let state = project.state();
    let patches = state.patches(&state.releases[0]).unwrap();
    assert!(state.releases[0].chartify.has_patches && patches.strategic_merge.is_empty());
    assert_eq!(
        (&*patches.json[0].text, &*patches.transformers[0].text),
        ("name: a", "k: v\n")
    );
}

#[test]
fn environment_secrets_beat_values_and_may_be_hcl() {
    let project = Project::new(&[
        (
            "helmfile.yaml.gotmpl",
            "environments: {default: {secrets: [s.yaml, s.hcl], values: [{a: plain}, v.hcl]}}\n---\n\
             releases: [{name: {{ .Values.a }}-{{ .Values.b }}, chart: c}]",
        ),
        ("s.yaml", "a: secret"),
        ("s.hcl", "values {\n  hidden = \"hcl\"\n}"),
        ("v.hcl", "values {\n  b = hv.hidden\n}"),
    ]);
    assert_eq!(selected(&project.load()), ["secret-hcl"]);
}

/// Two sub-helmfiles that get their values from one template through one base.
fn sharing(template: &str) -> Project {
    Project::new(&[
        (
            "helmfile.yaml",
            "helmfiles: [child.yaml.gotmpl, child.yaml.gotmpl]",
        ),
        (
            "child.yaml.gotmpl",
            "bases: [base.yaml]\n---\nreleases: [{name: {{ .Values.name }}, chart: c}]",
        ),
        (
            "base.yaml",
            "environments: {default: {values: [values.yaml.gotmpl, other.yaml.gotmpl]}}",
        ),
        ("values.yaml.gotmpl", template),
        ("other.yaml.gotmpl", "a: {{ 1 }}"),
    ])
}

#[test]
fn a_command_in_a_values_template_runs_once_for_each_file() {
    let project = sharing("name: {{ exec \"echo\" (list \"a\") }}");
    assert_eq!(selected(&project.load()), ["a", "a"]);
    assert_eq!(project.calls(), ["echo", "echo"]);
}

#[test]
fn random_values_are_not_shared_between_files() {
    let names = selected(&sharing("name: r{{ randAlpha 20 }}").load());
    assert_ne!(names[0], names[1]);
}

#[test]
fn a_pure_values_template_is_rendered_once() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tracing::{Event, Metadata, Subscriber, span};

    static RENDERS: AtomicUsize = AtomicUsize::new(0);
    struct Counter;
    impl Subscriber for Counter {
        fn enabled(&self, _: &Metadata<'_>) -> bool {
            true
        }
        fn event(&self, event: &Event<'_>) {
            let is_render = format!("{event:?}").contains("counted.yaml.gotmpl");
            RENDERS.fetch_add(usize::from(is_render), Relaxed);
        }
        fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
            span::Id::from_u64(1)
        }
        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    tracing::subscriber::set_global_default(Counter).unwrap();
    let project = sharing("name: a");
    project.write(
        "base.yaml",
        "environments: {default: {values: [counted.yaml.gotmpl, other.yaml.gotmpl]}}",
    );
    project.write("counted.yaml.gotmpl", "name: {{ upper \"a\" }}");
    assert_eq!(selected(&project.load()), ["A", "A"]);
    assert_eq!(RENDERS.load(Relaxed), 1);
}
