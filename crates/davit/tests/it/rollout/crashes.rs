//! davit is killed at seeded points, and one more `apply` must put everything right.

use rand::SeedableRng;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;

use serde_json::{Value, json};

use super::bed::{Bed, outcomes};
use super::gateway::Gateway;
use crate::support::helm3;

/// Each of the three operations makes at least this many writes, those for its Lease included.
const WRITES: usize = 6;
const KILLS: usize = 3;

fn release(name: &str, message: &str, installed: bool) -> Value {
    let data = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{name}-data")}});
    json!([{"name": name, "installed": installed, "values": [{"message": message, "extra": [data]}]}])
}

/// Kills an `apply` when it has made so many writes, and says whether that left the release unfinished.
fn kill_after(writes: usize, bed: &Bed, gateway: &Gateway, name: &str) -> bool {
    assert!(gateway.kill_after(writes, bed, || bed.start(&["apply"])));
    bed.history(name)
        .last()
        .is_some_and(|status| status.starts_with("pending") || status == "uninstalling")
}

fn converges_after_every_kill(mut bed: Bed, seed: u64) {
    let gateway = Gateway::before(&mut bed);
    bed.by_hand("kubectl", &["create", "namespace", bed.namespace]);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut points = || (1..WRITES).sample(&mut random, KILLS);
    let (installs, upgrades, deletions) = (points(), points(), points());
    let mut unfinished = [0; 3];
    for round in 0..KILLS {
        let name = &format!("r{round}");
        let uid = || bed.config_map(&format!("{name}-data"))["metadata"]["uid"].clone();
        for (phase, (point, message)) in [(installs[round], "one"), (upgrades[round], "two")]
            .into_iter()
            .enumerate()
        {
            bed.releases(release(name, message, true));
            unfinished[phase] += usize::from(kill_after(point, &bed, &gateway, name));
            let before = uid();
            bed.davit(&["apply"]).exits(0);
            assert_eq!(
                bed.history(name).last().unwrap(),
                "deployed",
                "killed after {point} writes"
            );
            assert_eq!(bed.config_map(name)["data"]["message"], message);
            assert!(
                uid().is_string() && (before.is_null() || before == uid()),
                "recovery replaced an object"
            );
            assert_eq!(
                outcomes(&bed.davit(&["apply"]).exits(0)),
                [format!("{name} unchanged")]
            );
        }
        bed.releases(release(name, "two", false));
        unfinished[2] += usize::from(kill_after(deletions[round], &bed, &gateway, name));
        bed.davit(&["apply"]).exits(0);
        assert!(
            bed.history(name).is_empty() && uid().is_null(),
            "killed after {} writes",
            deletions[round]
        );
    }
    assert!(
        unfinished.iter().all(|&count| count > 0),
        "some kills should leave helm halfway: {unfinished:?}"
    );
}

#[test]
fn one_more_apply_converges_under_helm_4() {
    converges_after_every_kill(Bed::new("crash-4"), 4);
}

#[test]
fn one_more_apply_converges_under_helm_3() {
    converges_after_every_kill(
        Bed {
            helm: helm3(),
            ..Bed::new("crash-3")
        },
        3,
    );
}
