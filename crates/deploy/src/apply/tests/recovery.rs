//! Retries, and releases that were left unfinished.

use davit_exec::HelmFailure;
use davit_rollout::stored::Status;
use serde_json::json;

use super::fake::{Record, World};
use super::harness::{Harness, outcomes, saying};
use crate::apply::Mode;

/// An installed release `web`, whose files have changed since.
fn outdated() -> Harness {
    let harness = Harness::installed(json!([saying("web", "one")]));
    harness.releases(json!([saying("web", "two")]));
    harness
}

fn start_upgrade_by_hand(world: &mut World) {
    world.history.get_mut("web").unwrap().push(Record {
        status: Status::PendingUpgrade,
        manifest: String::new(),
        stamp: None,
    });
}

#[test]
fn a_transient_failure_is_retried_after_its_revision_is_recovered() {
    let harness = outdated();
    harness.fail(
        "web",
        Some(Status::PendingUpgrade),
        Some(HelmFailure::Transient),
    );
    assert_eq!(harness.apply(), ["web Upgraded"]);
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade web", "mark-failed web", "upgrade web"]
    );
    assert_eq!(harness.history("web"), ["superseded", "failed", "deployed"]);
    assert_eq!(harness.apply(), ["web Unchanged"]);
    assert!(
        harness.calls().is_empty(),
        "the stamp is that of the last revision"
    );
}

#[test]
fn retries_are_few_and_only_for_transient_failures() {
    for (failure, tries) in [(HelmFailure::Transient, 3), (HelmFailure::Other, 1)] {
        let harness = outdated();
        (0..5).for_each(|_| harness.fail("web", Some(Status::Failed), Some(failure)));
        assert_eq!(
            harness.apply(),
            [format!("web Failed: helm failed: {failure:?}")]
        );
        assert_eq!(harness.calls_but_locks(), vec!["upgrade web"; tries]);
    }
}

#[test]
fn an_unknown_kind_is_retried_only_after_the_run_has_written_something() {
    let harness = Harness::new(json!([{"name": "first"}, {"name": "second"}]));
    harness.fail("first", None, Some(HelmFailure::UnknownKind));
    harness.fail("second", None, Some(HelmFailure::UnknownKind));
    assert_eq!(
        harness.apply(),
        ["first Failed: helm failed: UnknownKind", "second Installed"]
    );
}

#[test]
fn a_success_that_helm_did_not_record_is_done_again() {
    let harness = outdated();
    harness.fail("web", Some(Status::PendingUpgrade), None);
    assert_eq!(harness.apply(), ["web Upgraded"]);
    assert_eq!(harness.history("web"), ["superseded", "failed", "deployed"]);
}

#[test]
fn a_retry_leaves_alone_what_another_tool_began_meanwhile() {
    let harness = outdated();
    harness.fail("web", None, Some(HelmFailure::Transient));
    harness.before("upgrade web", |world, _| start_upgrade_by_hand(world));
    assert!(harness.apply()[0].contains("another tool is at work on it"));
    assert_eq!(harness.history("web"), ["deployed", "pending-upgrade"]);
}

#[test]
fn the_unfinished_revision_of_another_tool_is_recovered_only_on_request() {
    let mut harness = outdated();
    start_upgrade_by_hand(&mut harness.world());
    assert!(harness.apply()[0].contains("revision 2 is pending-upgrade"));
    assert_eq!(harness.calls(), ["lock web", "unlock web"]);
    harness.options.recover = true;
    assert_eq!(harness.apply(), ["web Upgraded"]);
}

#[test]
fn after_a_killed_helm_the_lease_stays_until_a_run_has_recovered_the_release() {
    let harness = outdated();
    harness.fail(
        "web",
        Some(Status::PendingRollback),
        Some(HelmFailure::Killed),
    );
    harness.apply();
    assert_eq!(harness.calls(), ["lock web", "upgrade web", "abandon web"]);

    let failing = json!({"events": ["presync"], "command": "false"});
    harness
        .releases(json!([{"name": "web", "hooks": [failing]}]))
        .apply();
    assert_eq!(harness.calls(), ["lock web", "abandon web"]);

    assert_eq!(
        harness.releases(json!([{"name": "web"}])).apply(),
        ["web Upgraded"]
    );
    assert_eq!(
        harness.calls(),
        ["lock web", "mark-failed web", "upgrade web", "unlock web"]
    );
}

#[test]
fn an_uninstall_is_retried_and_a_release_that_is_gone_counts_as_deleted() {
    let harness = outdated();
    harness.fail("web", None, Some(HelmFailure::Transient));
    harness.before("uninstall web", |world, _| world.history.clear());
    assert_eq!(outcomes(&harness.run(Mode::Destroy)), ["web Deleted"]);
    assert_eq!(
        harness.calls_but_locks(),
        ["uninstall web", "uninstall web"]
    );
}

#[test]
fn a_forbidden_update_reinstalls_a_release_that_asks_for_it() {
    let harness = outdated();
    harness.releases(json!([{"name": "web", "updateStrategy": "reinstallIfForbidden"}]));
    harness.fail(
        "web",
        Some(Status::Failed),
        Some(HelmFailure::ForbiddenUpdate),
    );
    assert_eq!(harness.apply(), ["web Upgraded"]);
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade web", "uninstall web", "upgrade web"]
    );
    assert_eq!(harness.history("web"), ["deployed"]);
}

#[test]
fn a_first_install_is_retried_as_an_install() {
    let harness = Harness::new(json!([{"name": "web"}]));
    harness.fail("web", Some(Status::Failed), Some(HelmFailure::Transient));
    assert_eq!(harness.apply(), ["web Installed"]);
    assert_eq!(harness.calls_but_locks(), ["upgrade web", "reinstall web"]);
}

#[test]
fn a_later_run_installs_again_only_if_an_upgrade_would_run_other_hooks() {
    for (events, call) in [
        ("post-install", "reinstall web"),
        ("post-install,post-upgrade", "upgrade web"),
    ] {
        let metadata = json!({"name": "seed", "annotations": {"helm.sh/hook": events}});
        let hook = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let harness = Harness::new(json!([{"name": "web", "values": [{"extra": [hook]}]}]));
        harness.fail("web", Some(Status::Failed), Some(HelmFailure::Other));
        harness.apply();
        harness.calls();
        assert_eq!(harness.apply(), ["web Upgraded"]);
        assert_eq!(harness.calls_but_locks(), [call]);
    }
}

#[test]
fn any_failure_that_helm_could_not_record_is_retried() {
    let harness = outdated();
    harness.fail(
        "web",
        Some(Status::PendingUpgrade),
        Some(HelmFailure::Other),
    );
    assert_eq!(harness.apply(), ["web Upgraded"]);
    assert_eq!(harness.history("web"), ["superseded", "failed", "deployed"]);
}
