//! What the API server makes of the generated definitions.

use serde_json::json;

use crate::controller::{
    CLAIMS, CLASSES, POOLS, SANDBOX, claim, class, condition, eventually, get, pool, ready,
    request, shared_controller,
};

#[test]
fn what_is_plainly_wrong_is_refused_at_once() {
    let _controller = shared_controller();
    let mut both = class("both", &["roomy"]);
    both["spec"]["instanceProfile"] = "profile".into();
    let mut typo = pool("typo");
    typo["spec"]["template"]["spec"]["requirements"] = json!([{"key": "a", "operator": "Within"}]);
    let mut limit = pool("limit");
    limit["spec"]["limits"] = json!({"memory": "16 GB"});
    for (collection, object, expected) in [
        (CLASSES, both, "either role or instanceProfile"),
        (POOLS, typo, "Within"),
        (POOLS, limit, "limits.memory"),
    ] {
        let error = request("POST", collection, &object).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    SANDBOX.apply(&[claim("fixed", "fixed")]).unwrap();
    let error = request(
        "PATCH",
        &format!("{CLAIMS}/fixed"),
        &json!({"spec": {"expireAfter": "1h"}}),
    )
    .unwrap_err();
    assert!(error.contains("cannot be changed"), "{error}");
    crate::controller::delete(CLAIMS, "fixed");
}

#[test]
fn an_unsupported_field_is_kept_and_reported_until_it_is_taken_out() {
    let _controller = shared_controller();
    let mut rare = class("rare", &["roomy"]);
    rare["spec"]["placementGroupSelector"] = json!({"name": "close"});
    SANDBOX.apply(&[rare, pool("rare")]).unwrap();
    eventually("the pool names the field", || {
        let pool = get(&format!("{POOLS}/rare"));
        condition(&pool, "Ready")["message"]
            .as_str()?
            .contains("spec.placementGroupSelector: is not supported")
            .then_some(())
    });
    SANDBOX.apply(&[class("rare", &["roomy"])]).unwrap();
    ready(POOLS, "rare", 1);
    let class = ready(CLASSES, "rare", 1).remove(0);
    assert_eq!(
        class["status"]["subnets"],
        json!([{"id": "subnet-roomy", "zone": "us-east-1b", "zoneID": "use1-az2"}])
    );
    crate::controller::delete(CLASSES, "rare");
    eventually("the class is gone", || {
        get(&format!("{CLASSES}/rare")).is_null().then_some(())
    });
}
