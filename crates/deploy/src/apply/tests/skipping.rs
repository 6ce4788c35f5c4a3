//! When a release is left alone, and when it is compared again.

use davit_exec::HelmFailure;
use davit_rollout::stored::Status;
use serde_json::json;

use super::fake::LOOKUP;
use super::harness::{Harness, outcomes, saying};
use crate::apply::{Action, Mode};

#[test]
fn apply_writes_only_what_differs_and_sync_writes_all() {
    let harness = Harness::installed(json!([saying("a", "one"), saying("b", "one")]));
    harness.releases(json!([saying("a", "one"), saying("b", "two")]));
    assert_eq!(harness.apply(), ["a Unchanged", "b Upgraded"]);
    assert_eq!(harness.calls(), ["lock b", "upgrade b", "unlock b"]);
    assert_eq!(
        outcomes(&harness.run(Mode::Sync)),
        ["a Upgraded", "b Upgraded"]
    );
}

#[test]
fn without_a_stamp_helm_confirms_and_a_failed_dry_run_counts_as_a_change() {
    let harness = Harness::installed(json!([{"name": "web"}]));
    harness.world().history.get_mut("web").unwrap()[0].stamp = None;
    harness.fail("web", None, Some(HelmFailure::Transient));
    assert_eq!(harness.apply(), ["web Unchanged"]);
    assert_eq!(harness.calls(), ["dry-run web", "dry-run web", "label web"]);
    assert_eq!(harness.apply(), ["web Unchanged"]);
    assert!(harness.calls().is_empty(), "the stamp spares the dry run");
    harness.world().history.get_mut("web").unwrap()[0].stamp = None;
    harness.fail("web", None, Some(HelmFailure::Other));
    assert_eq!(harness.apply(), ["web Upgraded"]);
}

#[test]
fn a_failed_revision_is_never_skipped() {
    let harness = Harness::installed(json!([{"name": "web"}]));
    harness.world().history.get_mut("web").unwrap()[0].status = Status::Failed;
    assert_eq!(harness.apply(), ["web Upgraded"]);
}

#[test]
fn a_release_that_reads_the_cluster_is_compared_again_and_locked_only_if_it_differs() {
    let releases = |message| json!([saying("source", message), saying("copy", LOOKUP)]);
    let harness = Harness::new(releases("one"));
    harness.world().answer = Some("first".to_owned());
    harness.apply();
    harness.calls();
    assert_eq!(
        harness.releases(releases("two")).apply(),
        ["source Upgraded", "copy Unchanged"]
    );
    assert_eq!(
        harness.calls(),
        ["lock source", "upgrade source", "unlock source"]
    );

    harness.releases(json!([saying("source", "three"), {"name": "copy", "needs": ["source"], "values": [{"message": LOOKUP}]}]));
    harness.before("upgrade source", |world, _| {
        world.answer = Some("second".to_owned())
    });
    assert_eq!(harness.apply(), ["source Upgraded", "copy Upgraded"]);
    assert_eq!(*harness.user.revised.lock(), ["copy"]);
}

#[test]
fn a_render_that_fails_on_the_cluster_is_put_off_only_if_something_comes_before_it() {
    let copy =
        |needs: &[&str]| json!({"name": "copy", "needs": needs, "values": [{"message": LOOKUP}]});
    let mut harness = Harness::new(json!([{"name": "source"}, copy(&[])]));
    harness.concurrency = 0;
    assert_eq!(harness.apply(), ["the lookup found nothing"]);
    harness.releases(json!([{"name": "source"}, copy(&["source"])]));
    harness.before("upgrade source", |world, _| {
        world.answer = Some("made".to_owned())
    });
    assert_eq!(harness.apply(), ["source Installed", "copy Installed"]);
}

#[test]
fn a_forecast_writes_nothing_and_outlives_its_backend() {
    let harness = Harness::installed(json!([{"name": "old"}, {"name": "same"}]));
    harness
        .releases(json!([{"name": "old", "installed": false}, {"name": "same"}, {"name": "new"}]));
    let forecast = harness.forecast();
    let actions: Vec<_> = forecast
        .changes
        .iter()
        .map(|change| change.action.clone())
        .collect();
    assert_eq!(actions, [Action::Delete, Action::Keep, Action::Install]);
    assert!(harness.calls().is_empty());
}
