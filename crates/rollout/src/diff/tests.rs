use serde_json::{Value, json};

use super::*;
use crate::manifest::Manifest;

fn manifest(text: &str) -> Manifest {
    Manifest::new("shop", [text])
}

fn diff(before: &str, after: &str) -> Diff {
    Diff::between(&manifest(before), &manifest(after), Scope::default())
}

fn shown(diff: &Diff, style: &Style) -> String {
    let lines = diff.objects.iter().flat_map(|object| object.lines(style));
    let line = |line| match line {
        Line::Same(text) => format!(" {text}\n"),
        Line::Added(text) => format!("+{text}\n"),
        Line::Removed(text) => format!("-{text}\n"),
        Line::Gap => "...\n".to_owned(),
    };
    lines.map(line).collect()
}

fn secret(data: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{data}\n")
}

#[test]
fn spelling_and_order_are_no_change() {
    let before = "kind: A\nx: 'a'\n---\nkind: B\nx: {p: 1, q: 2}";
    let after = "# note\nkind: B\nx:\n  q: 2\n  p: 1\n---\nkind: A\nx: a";
    assert!(diff(before, after).objects.is_empty());
}

#[test]
fn a_type_or_a_last_digit_is_a_change() {
    for (before, after) in [
        ("1", "'1'"),
        ("9007199254740992", "9007199254740993"),
        ("1e30", "1000000000000000000000000000001"),
    ] {
        assert!(
            diff(
                &format!("kind: A\nx: {before}"),
                &format!("kind: A\nx: {after}")
            )
            .is_significant(),
            "{after}"
        );
    }
}

#[test]
fn a_repeated_object_is_compared_in_each_place() {
    assert_eq!(
        diff(
            "kind: A\nx: 1\n---\nkind: A\nx: 2",
            "kind: A\nx: 3\n---\nkind: A\nx: 2"
        )
        .count(ObjectChange::Modified),
        1
    );
}

#[test]
fn hooks_count_and_tests_only_on_request() {
    let hook = |event: &str| {
        manifest(&format!(
            "kind: Job\nmetadata: {{annotations: {{helm.sh/hook: '{event}'}}}}"
        ))
    };
    let differs = |event, hooks, tests| {
        Diff::between(
            &manifest(""),
            &hook(event),
            Scope {
                hooks,
                tests,
                ..Scope::default()
            },
        )
        .is_significant()
    };
    assert!(differs("pre-upgrade", true, false) && differs("test, post-install", true, false));
    assert!(!differs("pre-upgrade", false, false) && !differs("test", true, false));
    assert!(differs("test", true, true));
}

#[test]
fn context_limits_the_unchanged_lines() {
    let diff = diff(
        "kind: A\na: 1\nb: 1\nc: 1\nd: 1",
        "kind: A\na: 1\nb: 2\nc: 1\nd: 1",
    );
    assert_eq!(
        shown(
            &diff,
            &Style {
                context: Some(1),
                ..Style::default()
            }
        ),
        "...\n a: 1\n-b: 1\n+b: 2\n c: 1\n...\n"
    );
    assert_eq!(
        shown(&diff, &Style::default()),
        " kind: A\n a: 1\n-b: 1\n+b: 2\n c: 1\n d: 1\n"
    );
}

#[test]
fn a_secret_shows_which_keys_differ_and_no_value() {
    let diff = diff(
        &secret("stringData: {same: marked0, edited: marked1}"),
        &secret("stringData: {same: marked0, edited: marked2}"),
    );
    let masked = shown(&diff, &Style::default());
    assert!(
        masked.contains("-  edited: (hidden, old)\n+  edited: (hidden, new)\n   same: (hidden)\n"),
        "{masked}"
    );
    assert!(
        shown(
            &diff,
            &Style {
                secrets: Secrets::Shown,
                ..Style::default()
            }
        )
        .contains("marked2")
    );
    assert_eq!(
        shown(
            &diff,
            &Style {
                secrets: Secrets::Suppressed,
                ..Style::default()
            }
        ),
        ""
    );
}

#[test]
fn no_shape_of_secret_leaks() {
    let shapes = [
        secret("data: {a: marked} # marked"),
        secret("data: marked"),
        secret("stringdata: {a: [marked]}"),
        secret("data: {a: 'marked"),
        format!("kind: List\nitems: [{}]", json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "marked"}})),
        json!({"kind": "Secret", "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "marked"}}}).to_string(),
    ];
    for shape in shapes {
        for diff in [diff("", &shape), diff(&shape, "")] {
            let text = shown(&diff, &Style::default());
            assert!(
                text.contains("hidden") && !text.contains("marked"),
                "{text}"
            );
        }
    }
}

#[test]
fn only_secret_data_and_ca_bundles_can_be_generated() {
    let changes = |template: &str| {
        let (before, after) = (
            manifest(&template.replace('@', "random-one")),
            manifest(&template.replace('@', "random-two")),
        );
        let mut diff = Diff::between(&before, &after, Scope::default());
        diff.mark(&Generated::containing(&after, &["random-two"]));
        diff.objects[0].change
    };
    assert_eq!(
        changes(&secret("stringData: {url: 'db://@'}")),
        ObjectChange::Regenerated
    );
    assert_eq!(
        changes("kind: ValidatingWebhookConfiguration\nwebhooks: [{clientConfig: {caBundle: @}}]"),
        ObjectChange::Regenerated
    );
    assert_eq!(
        changes("kind: ConfigMap\ndata: {a: @}"),
        ObjectChange::Modified
    );
    assert_eq!(
        changes("kind: Deployment\nspec: {template: {metadata: {annotations: {roll: @}}}}"),
        ObjectChange::Modified
    );
}

#[test]
fn a_second_render_tells_generated_from_edited() {
    let render = |made: &str, given: &str| {
        manifest(&secret(&format!(
            "stringData: {{made: {made}, given: {given}}}"
        )))
    };
    for (given, significant) in [("old", false), ("new", true)] {
        let mut diff = Diff::between(&render("a", "old"), &render("b", given), Scope::default());
        assert!(diff.may_be_generated());
        let mut generated = Generated::default();
        generated.learn(&render("b", given), &render("c", given));
        diff.mark(&generated);
        assert_eq!(diff.is_significant(), significant);
    }
}

fn drift(written: &Value, live: &Value) -> String {
    let stored = manifest(&written.to_string());
    let objects = live::compare(&stored.objects()[0], live)
        .into_iter()
        .collect();
    shown(
        &Diff { objects },
        &Style {
            context: Some(0),
            ..Style::default()
        },
    )
    .replace("...\n", "")
}

#[test]
fn defaults_and_canonical_forms_are_no_drift() {
    let written = json!({"kind": "A", "metadata": {"labels": null, "namespace": "shop"}, "spec": {
        "paused": false, "clusterIP": "", "rules": [],
        "containers": [{"name": "a", "cpu": 0.5, "memory": "1024Mi", "count": 2}],
    }});
    let live = json!({"kind": "A", "metadata": {"labels": {"managed-by": "Helm"}, "uid": "1"}, "status": {}, "spec": {
        "clusterIP": "10.0.0.1", "rules": [{"filled": "by a controller"}],
        "containers": [{"name": "injected"}, {"name": "a", "cpu": "500m", "memory": "1Gi", "count": "2", "default": 1}],
    }});
    assert_eq!(drift(&written, &live), "");
}

#[test]
fn edits_removals_and_additions_by_hand_are_drift() {
    let written = json!({"kind": "A", "data": {"gone": "x", "version": "1.10"}});
    let by_hand = json!([{"manager": "kubectl-edit", "fieldsV1": {"f:data": {"f:added": {}}}}]);
    let live = json!({"kind": "A", "metadata": {"managedFields": by_hand}, "data": {"added": "z", "version": "1.1"}});
    assert_eq!(
        drift(&written, &live),
        "-  gone: x\n-  version: \"1.10\"\n+  added: z\n+  version: \"1.1\"\n"
    );
}
