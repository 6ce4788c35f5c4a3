//! The digest, `--expect`, and the second question of `--interactive`.

use davit_exec::HelmFailure;
use davit_rollout::stored::Status;
use serde_json::{Value, json};

use super::fake::LOOKUP;
use super::harness::{Harness, outcomes, saying};
use crate::apply::{Mode, Refusal};

fn digest(harness: &mut Harness) -> String {
    harness.options.wants_digest = true;
    harness.forecast().digest()
}

fn with_claim(mut release: Value) -> Value {
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
    release["values"][0]["extra"] = json!([claim]);
    release
}

/// A release `web` whose upgrade is about to be overtaken by another run, which adds a claim.
fn overtaken() -> Harness {
    let theirs = Harness::installed(json!([saying("web", "one")]));
    theirs
        .releases(json!([with_claim(saying("web", "one"))]))
        .apply();
    let history = theirs.world().history.clone();
    let harness = Harness::installed(json!([saying("web", "one")]));
    harness.releases(json!([saying("web", "two"), {"name": "later"}]));
    harness.before("lock web", |world, _| world.history = history);
    harness
}

#[test]
fn a_diff_that_has_changed_is_asked_about_again_and_a_no_ends_the_run() {
    for (answer, expected) in [
        (true, ["web Upgraded", "later Installed"]),
        (false, ["web NotStarted", "later NotStarted"]),
    ] {
        let mut harness = overtaken();
        harness.options.interactive = true;
        *harness.user.answers.lock() = vec![true, answer];
        let summary = harness.run(Mode::Apply);
        assert_eq!(outcomes(&summary), expected);
        assert_eq!(summary.declined, !answer);
        assert_eq!(*harness.user.asked_again.lock(), ["web"]);
    }
}

#[test]
fn under_expect_a_diff_that_changes_during_the_run_ends_it() {
    let mut harness = overtaken();
    harness.options.expect = Some(digest(&mut harness));
    let summary = harness.run(Mode::Apply);
    assert!(matches!(summary.refusal, Some(Refusal::Unexpected(_))));
    assert_eq!(harness.calls(), ["lock web", "unlock web"]);
}

#[test]
fn expect_covers_the_files_that_load_at_their_turn_before_anything_is_written() {
    let mut harness = Harness::new(json!([]));
    let second = |message| {
        let hooks = json!([{"events": ["prepare"], "command": "true"}]);
        json!({"hooks": hooks, "releases": [saying("second", message)]})
    };
    harness.state("first.yaml", json!({"releases": [{"name": "first"}]}));
    harness.state(
        "helmfile.yaml",
        json!({"helmfiles": ["first.yaml", "second.yaml"]}),
    );
    harness.state("second.yaml", second("approved"));
    harness.options.expect = Some(digest(&mut harness));
    harness.state("second.yaml", second("edited"));
    assert!(matches!(
        harness.run(Mode::Apply).refusal,
        Some(Refusal::Unexpected(_))
    ));
    assert!(harness.calls().is_empty());
    harness.state("second.yaml", second("approved"));
    assert_eq!(harness.apply(), ["first Installed", "second Installed"]);
}

#[test]
fn expect_allows_a_release_that_the_diff_could_not_render_yet() {
    let copy = json!({"name": "copy", "needs": ["source"], "values": [{"message": LOOKUP}]});
    let mut harness = Harness::new(json!([{"name": "source"}, copy]));
    harness.options.expect = Some(digest(&mut harness));
    harness.before("upgrade source", |world, _| {
        world.answer = Some("made".to_owned())
    });
    assert_eq!(harness.apply(), ["source Installed", "copy Installed"]);
}

#[test]
fn a_chart_that_is_edited_after_the_approval_is_not_written() {
    let mut harness = Harness::new(json!([{"name": "web"}]));
    let template = harness.path("app/templates/new.yaml");
    harness.before("lock web", move |_, _| fs_err::write(template, "").unwrap());
    harness.options.interactive = true;
    assert!(harness.apply()[0].contains("has changed since the diff"));
    assert!(harness.history("web").is_empty());
}

#[test]
fn a_reinstall_that_destroys_data_needs_an_approval_of_its_own() {
    let mut harness = Harness::installed(json!([with_claim(saying("web", "one"))]));
    let mut release = with_claim(saying("web", "two"));
    release["updateStrategy"] = "reinstallIfForbidden".into();
    harness.releases(json!([release]));
    harness.options.expect = Some(digest(&mut harness));
    harness.fail(
        "web",
        Some(Status::Failed),
        Some(HelmFailure::ForbiddenUpdate),
    );
    assert!(
        harness.apply()[0]
            .contains("destroys PersistentVolumeClaim shop/data, which was not approved")
    );
    assert_eq!(harness.calls_but_locks(), ["upgrade web"]);
}

const RANDOM: &str = r#"apiVersion: v1
kind: Secret
metadata:
  name: job-{{ randAlphaNum 8 | lower }}
  annotations: {roll: {{ uuidv4 | quote }} }
stringData:
  token: {{ print .Values.message (randAlphaNum 16) | sha256sum | quote }}
"#;

#[test]
fn the_digest_is_stable_over_generated_data_and_follows_what_flows_into_it() {
    let clock = RANDOM.replace("uuidv4", r#"now | date "15:04:05.000000""#);
    for template in [RANDOM, &clock] {
        let mut harness = Harness::new(json!([saying("web", "one")]));
        harness.world().uid = Some("cluster".to_owned());
        harness.write("app/templates/all.yaml", template);
        let first = digest(&mut harness);
        assert_eq!(digest(&mut harness), first);
        harness.releases(json!([saying("web", "two")]));
        assert_ne!(digest(&mut harness), first);
    }
}

#[test]
fn the_digest_of_a_secret_cannot_be_worked_out_without_the_cluster() {
    let digest_of = |password: &str, uid: Option<&str>| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"p": password}});
        let mut harness = Harness::new(json!([{"name": "web", "values": [{"extra": [secret]}]}]));
        harness.world().uid = uid.map(str::to_owned);
        digest(&mut harness)
    };
    assert_ne!(digest_of("one", Some("a")), digest_of("two", Some("a")));
    assert_ne!(digest_of("one", Some("a")), digest_of("one", Some("b")));
    assert_eq!(digest_of("one", None), digest_of("two", None));
}
