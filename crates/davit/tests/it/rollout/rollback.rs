//! `history` and `rollback`.

use serde_json::{Value, json};

use super::bed::{Bed, claim, config_map, holding, outcomes, under_both_helms};
use crate::support::Ran;

fn saying(name: &str, message: &str) -> Value {
    json!({"name": name, "values": [{"message": message}]})
}

fn message(bed: &Bed, release: &str) -> Value {
    bed.config_map(release)["data"]["message"].clone()
}

#[test]
fn a_run_is_undone_in_reverse_order_and_its_installs_only_on_request() {
    under_both_helms(["undo-3", "undo-4"], |bed| {
        let app =
            |message| json!({"name": "app", "needs": ["db"], "values": [{"message": message}]});
        bed.releases(json!([app("one"), holding("db", &[claim("data")]), {"name": "same"}]))
            .davit(&["apply"])
            .exits(0);
        let uid = bed.get("/api/v1", "persistentvolumeclaims/data")["metadata"]["uid"].clone();
        let mut moved = app("two");
        moved["values"][0]["extra"] = json!([claim("data"), config_map("added")]);
        bed.releases(json!([moved, saying("db", "two"), {"name": "same"}, {"name": "new"}]))
            .davit(&["apply"])
            .exits(0);
        let last = bed.json(&["history"], 0)["runs"][0].clone();
        let revisions: Vec<_> = last["releases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["name"], it["from"], it["to"]]))
            .collect();
        assert_eq!(
            revisions,
            [
                json!(["app", 1, 2]),
                json!(["db", 1, 2]),
                json!(["new", null, 1])
            ]
        );

        bed.davit(&["rollback", "--dry-run"]).exits(0);
        assert_eq!(message(bed, "app"), "two");
        let ran = bed
            .davit(&["rollback"])
            .exits(0)
            .says("new was installed by that run, and stays");
        assert_eq!(outcomes(&ran), ["app rolled back", "db rolled back"]);
        assert_eq!([message(bed, "app"), message(bed, "db")], ["one", "hello"]);
        assert!(bed.config_map("added").is_null() && bed.history("same").len() == 1);
        let data = bed.get("/api/v1", "persistentvolumeclaims/data")["metadata"].clone();
        assert_eq!(
            (
                &data["uid"],
                &data["annotations"]["meta.helm.sh/release-name"]
            ),
            (&uid, &json!("db"))
        );
        assert_eq!(bed.json(&["history"], 0)["runs"][0]["undoes"], last["id"]);

        let again = outcomes(&bed.davit(&["rollback", "--uninstall"]).exits(0));
        assert!(
            ["app unchanged", "db unchanged", "new deleted"]
                .iter()
                .all(|it| again.contains(&(*it).to_owned())),
            "{again:?}"
        );
        bed.releases(json!([app("three"), holding("db", &[claim("data")])]));
        for command in ["sync", "destroy"] {
            Ran::of(&mut bed.command("helmfile", &[command])).exits(0);
        }
        assert!(bed.history("app").is_empty());
    });
}

#[test]
fn a_release_that_has_moved_on_or_lost_its_revision_refuses_the_rollback() {
    let bed = Bed::new("moved-on");
    for message in ["one", "two"] {
        bed.releases(json!([saying("a", message), saying("b", message)]))
            .davit(&["apply"])
            .exits(0);
    }
    bed.by_hand(
        "helm",
        &["upgrade", "a", "./app", "--set", "message=hotfix"],
    );
    bed.davit(&["rollback"])
        .exits(1)
        .says("moved on from revision 2 to 3");
    bed.by_hand("kubectl", &["delete", "secret", "sh.helm.release.v1.b.v1"]);
    bed.davit(&["rollback", "-l", "name=b"])
        .exits(1)
        .says("revision 1, from before that run, is gone");
    assert_eq!([message(&bed, "a"), message(&bed, "b")], ["hotfix", "two"]);
}

#[test]
fn a_failed_run_rolls_itself_back_on_request_and_atomic_is_told_apart() {
    let bed = Bed::new("self-undo");
    bed.releases(json!([saying("db", "one"), saying("app", "one")]))
        .davit(&["apply"])
        .exits(0);
    let mut hook = config_map("migrate");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    let db = json!({"name": "db", "values": [{"message": "two", "extra": [hook]}]});
    let mut app = json!({"name": "app", "needs": ["db"], "values": [{"message": "two", "extra": [config_map("Not_Valid")]}]});
    let ran = bed
        .releases(json!([db, app]))
        .davit(&["sync", "--rollback-on-failure"])
        .exits(1);
    assert_eq!(
        outcomes(&ran.says("is not undone: ConfigMap self-undo/migrate")),
        ["db rolled back", "app rolled back"]
    );
    assert_eq!([message(&bed, "db"), message(&bed, "app")], ["one", "one"]);

    app["atomic"] = true.into();
    let ran = bed
        .releases(json!([saying("db", "one"), app]))
        .davit(&["sync"])
        .exits(1);
    assert_eq!(outcomes(&ran), ["db upgraded", "app rolled back"]);
}
