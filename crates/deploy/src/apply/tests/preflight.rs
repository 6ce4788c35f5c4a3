//! What a problem that the API server finds does to a run.

use davit_rollout::preflight::{Cause, Problem};
use serde_json::{Value, json};

use super::harness::{Harness, outcomes};
use crate::apply::{Mode, Preflight, Refusal};

/// A project in which the API server objects to the ConfigMap of the release `web`.
fn objecting(cause: Cause, releases: Value) -> Harness {
    let mut harness = Harness::new(releases);
    harness.options.preflight = Preflight::AsWriter;
    harness
        .world()
        .problems
        .insert("web".to_owned(), Problem::new(cause, "no"));
    harness
}

fn quota() -> Value {
    json!({"name": "quota", "values": [{"extra": [{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}]}]})
}

#[test]
fn a_refusal_stops_the_run_before_any_lock_or_write() {
    let harness = objecting(Cause::Quota, json!([{"name": "db"}, {"name": "web"}]));
    let summary = harness.run(Mode::Apply);
    assert!(matches!(summary.refusal, Some(Refusal::Failed(_))));
    assert_eq!(outcomes(&summary), ["db NotStarted", "web NotStarted"]);
    assert_eq!(harness.calls(), ["check db", "check web"]);
}

#[test]
fn keep_going_deploys_what_does_not_depend_on_a_refused_release() {
    let releases = json!([{"name": "web"}, {"name": "db"}, {"name": "user", "needs": ["web"]}]);
    let mut harness = objecting(Cause::Invalid, releases);
    harness.options.keep_going = true;
    let outcomes = harness.apply();
    assert!(
        outcomes[0].starts_with("web Failed: refused: ConfigMap shop/web: no. "),
        "{outcomes:?}"
    );
    assert_eq!(outcomes[1..], ["db Installed", "user Blocked by shop/web"]);
}

#[test]
fn what_an_earlier_release_may_cure_is_checked_again_at_its_turn() {
    for is_cured in [true, false] {
        let harness = objecting(
            Cause::Quota,
            json!([quota(), {"name": "web", "needs": ["quota"]}]),
        );
        if is_cured {
            harness.before("upgrade quota", |world, _| world.problems.clear());
        }
        let outcomes = harness.apply();
        assert_eq!(outcomes[0], "quota Installed");
        assert_eq!(outcomes[1] == "web Installed", is_cured, "{outcomes:?}");
        assert_eq!(harness.history("web").len(), usize::from(is_cured));
    }
}

#[test]
fn what_a_presync_hook_may_cure_is_checked_after_it() {
    let hook =
        json!({"events": ["presync"], "command": "sh", "args": ["-c", "echo hook >> calls"]});
    let harness = objecting(Cause::NotOwned, json!([{"name": "web", "hooks": [hook]}]));
    assert!(harness.apply()[0].contains("refused"));
    assert_eq!(
        harness.calls_but_locks(),
        ["check web", "hook", "check web"]
    );
}

#[test]
fn a_missing_right_refuses_only_the_user_who_is_to_write() {
    let mut harness = objecting(Cause::Rights, json!([{"name": "web"}]));
    assert_eq!(harness.forecast().changes[0].refusals().len(), 1);
    harness.options.preflight = Preflight::AsReader;
    assert!(harness.forecast().changes[0].refusals().is_empty());
}
