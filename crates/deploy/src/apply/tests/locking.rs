//! The Lease of a release, and other runs.

use serde_json::json;

use super::harness::{Harness, noting, saying};

#[test]
fn what_another_run_did_while_it_held_the_lease_is_not_done_again() {
    let other = Harness::installed(json!([{"name": "web"}]));
    let history = other.world().history.clone();
    let harness = Harness::new(json!([{"name": "web"}]));
    harness.before("lock web", |world, _| world.history = history);
    assert_eq!(harness.apply(), ["web Unchanged"]);
    assert_eq!(harness.calls(), ["lock web", "unlock web"]);
}

#[test]
fn a_release_that_another_run_changed_meanwhile_is_shown_again() {
    let other = Harness::installed(json!([saying("web", "theirs")]));
    let history = other.world().history.clone();
    let harness = Harness::new(json!([saying("web", "ours")]));
    harness.before("lock web", |world, _| world.history = history);
    assert_eq!(harness.apply(), ["web Upgraded"]);
    assert_eq!(*harness.user.revised.lock(), ["web"]);
}

#[test]
fn a_missing_namespace_is_created_for_the_lease_but_only_after_presync_hooks() {
    let harness = Harness::new(json!([{"name": "web"}]));
    harness.world().lacks_namespace = true;
    harness.apply();
    let locked_write = [
        "create-namespace web",
        "lock web",
        "upgrade web",
        "unlock web",
    ];
    assert_eq!(harness.calls(), [&["lock web"][..], &locked_write].concat());

    let harness = Harness::new(json!([{"name": "web", "hooks": [noting("web", &["presync"])]}]));
    harness.world().lacks_namespace = true;
    harness.apply();
    assert_eq!(
        harness.calls(),
        [&["lock web", "web presync"][..], &locked_write].concat()
    );
}

#[test]
fn without_the_right_to_leases_the_release_is_written_unlocked() {
    let harness = Harness::new(json!([{"name": "web"}]));
    harness.world().forbids_leases = true;
    assert_eq!(harness.apply(), ["web Installed"]);
    assert_eq!(harness.calls(), ["lock web", "upgrade web"]);
}

#[test]
fn losing_the_lease_fails_the_release_and_says_why() {
    let harness = Harness::new(json!([{"name": "web"}, {"name": "other"}]));
    harness.before("upgrade web", |world, stop| {
        world.lease_loss = Some("its Lease was deleted".to_owned());
        stop.terminate();
    });
    assert_eq!(
        harness.apply(),
        [
            "web Failed: stopped, because its Lease was deleted",
            "other Installed"
        ]
    );
}

#[test]
fn a_run_that_is_cancelled_while_it_waits_for_the_lease_writes_nothing() {
    let harness = Harness::new(json!([{"name": "web"}]));
    let cancellation = harness.cancellation.clone();
    harness.before("lock web", move |_, _| cancellation.cancel());
    assert_eq!(harness.apply(), ["web NotStarted"]);
    assert_eq!(harness.calls(), ["lock web"]);
}

#[test]
fn a_dry_run_takes_no_lease() {
    let mut harness = Harness::new(json!([{"name": "web"}]));
    harness.options.sync_args = Some("--dry-run=server".to_owned());
    assert_eq!(harness.apply(), ["web DryRun"]);
    assert_eq!(harness.calls(), ["upgrade web"]);
}
