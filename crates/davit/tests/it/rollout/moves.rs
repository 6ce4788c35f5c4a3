//! An object that changes its release keeps its UID.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::bed::{Bed, claim, holding, objects, under_both_helms};

fn data(bed: &Bed) -> Value {
    let claim = bed.get("/api/v1", "persistentvolumeclaims/data");
    assert!(claim["metadata"]["deletionTimestamp"].is_null());
    claim["metadata"].clone()
}

#[track_caller]
fn assert_is_of(bed: &Bed, release: &str, uid: &Value) {
    let data = data(bed);
    assert_eq!(data["uid"], *uid);
    assert_eq!(data["annotations"]["meta.helm.sh/release-name"], release);
    assert!(
        data["annotations"]["helm.sh/resource-policy"].is_null(),
        "{data}"
    );
}

#[test]
fn a_claim_is_handed_over_in_either_order_and_to_a_renamed_release() {
    under_both_helms(["move-3", "move-4"], |bed| {
        let holder = |name| holding(name, &[claim("data")]);
        bed.releases(json!([holder("a")]))
            .davit(&["apply"])
            .exits(0);
        let uid = data(bed)["uid"].clone();
        for (releases, receiver) in [
            (json!([{"name": "a", "needs": ["b"]}, holder("b")]), "b"),
            (json!([{"name": "b"}, holder("a")]), "a"),
            (json!([{"name": "a", "installed": false}, holder("c")]), "c"),
        ] {
            let applied = bed
                .releases(releases)
                .json(&["apply", "--concurrency=1"], 0);
            assert_eq!(
                objects(&applied, "change")
                    .iter()
                    .filter(|it| *it == "data moved")
                    .count(),
                2
            );
            assert_is_of(bed, receiver, &uid);
        }
    });
}

#[test]
fn a_hand_over_survives_a_kill_between_its_releases() {
    let bed = Bed::spied("move-killed");
    bed.releases(json!([holding("old", &[claim("data")])]))
        .davit(&["apply"])
        .exits(0);
    let uid = data(&bed)["uid"].clone();
    bed.releases(json!([{"name": "old", "installed": false}, holding("new", &[claim("data")])]));
    bed.folder.write("hold-new", "never");
    let mut davit = bed.start(&["apply"]);
    davit.until_it_says("new: installing");
    davit.signal(Signal::KILL);
    davit.wait();
    fs_err::remove_file(bed.folder.path("hold-new")).unwrap();
    assert!(bed.history("old").is_empty());
    bed.davit(&["apply"]).exits(0);
    assert_is_of(&bed, "new", &uid);
}

#[test]
fn a_move_stops_the_run_if_either_release_is_not_selected() {
    let bed = Bed::new("move-selected");
    bed.releases(json!([holding("old", &[claim("data")])]))
        .davit(&["apply"])
        .exits(0);
    bed.releases(json!([{"name": "old"}, holding("new", &[claim("data")])]));
    for selector in ["name=old", "name=new"] {
        bed.davit(&["sync", "-l", selector])
            .exits(1)
            .says("which is not selected");
    }
    assert_eq!((bed.history("old").len(), bed.history("new").len()), (1, 0));
}
