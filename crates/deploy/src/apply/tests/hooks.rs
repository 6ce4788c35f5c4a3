//! When the hooks of state files run.

use davit_exec::HelmFailure;
use serde_json::json;

use super::harness::{Harness, noting};
use crate::apply::Mode;

const ALL: [&str; 7] = [
    "prepare",
    "preapply",
    "presync",
    "preuninstall",
    "postuninstall",
    "postsync",
    "cleanup",
];

#[test]
fn the_hooks_of_a_write_run_while_its_lease_is_held() {
    let harness = Harness::new(json!([]));
    let releases = json!([{"name": "web", "hooks": [noting("web", &ALL)]}]);
    harness.state(
        "helmfile.yaml",
        json!({"hooks": [noting("file", &ALL)], "releases": releases}),
    );
    harness.apply();
    let expected = [
        "file prepare",
        "web prepare",
        "web preapply",
        "lock web",
        "web presync",
        "upgrade web",
        "web postsync",
        "web cleanup",
        "unlock web",
        "file cleanup",
    ];
    assert_eq!(harness.calls(), expected);
}

#[test]
fn a_deletion_runs_the_sync_hooks_under_sync_but_not_under_destroy() {
    let hooks = json!([noting("web", &ALL[2..])]);
    let around_helm = ["web preuninstall", "uninstall web", "web postuninstall"];
    let harness = Harness::installed(json!([{"name": "web", "hooks": hooks}]));
    harness.run(Mode::Destroy);
    assert_eq!(harness.calls_but_locks(), around_helm);

    let harness = Harness::installed(json!([{"name": "web"}]));
    harness.releases(json!([{"name": "web", "installed": false, "hooks": hooks}]));
    harness.run(Mode::Sync);
    assert_eq!(
        harness.calls_but_locks(),
        [
            &["web presync"][..],
            &around_helm,
            &["web postsync", "web cleanup"]
        ]
        .concat()
    );
}

#[test]
fn an_unchanged_release_cleans_up_only_if_its_file_changes() {
    let same = json!({"name": "same", "hooks": [noting("same", &ALL[1..])]});
    let harness = Harness::installed(json!([same]));
    harness.apply();
    assert!(harness.calls().is_empty());
    harness.releases(json!([same, {"name": "new"}])).apply();
    assert_eq!(
        harness.calls_but_locks(),
        ["same preapply", "upgrade new", "same cleanup"]
    );
}

#[test]
fn postsync_hears_of_a_failure_of_presync_or_of_helm() {
    let after = noting("web", &["postsync", "cleanup"]);
    let failing = json!({"events": ["presync"], "command": "false"});
    let harness = Harness::new(json!([{"name": "web", "hooks": [failing, after]}]));
    assert!(harness.apply()[0].contains("presync hook `false`"));
    assert_eq!(
        harness.calls_but_locks(),
        ["web postsync failed", "web cleanup"]
    );

    harness.fail("web", None, Some(HelmFailure::Other));
    harness
        .releases(json!([{"name": "web", "hooks": [after]}]))
        .apply();
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade web", "web postsync failed", "web cleanup"]
    );
}

#[test]
fn a_failed_postsync_hook_fails_an_install_but_not_a_deletion() {
    let hooks = json!([{"events": ["postsync"], "command": "false"}]);
    let harness = Harness::new(json!([{"name": "web", "hooks": hooks}]));
    assert!(harness.apply()[0].starts_with("web Failed"));
    assert_eq!(harness.history("web"), ["deployed"]);
    harness.releases(json!([{"name": "web", "installed": false, "hooks": hooks}]));
    assert_eq!(harness.apply(), ["web Deleted"]);
}

#[test]
fn the_hooks_that_clean_up_outlast_a_cancellation() {
    let harness = Harness::new(json!([{"name": "web", "hooks": [noting("web", &ALL[5..])]}]));
    let cancellation = harness.cancellation.clone();
    harness.before("upgrade web", move |_, _| cancellation.cancel());
    assert_eq!(harness.apply(), ["web Interrupted"]);
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade web", "web postsync failed", "web cleanup"]
    );
}
