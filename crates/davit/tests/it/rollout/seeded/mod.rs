//! Seeded sequences of edits, prunings, rollbacks and kills on the real control plane, beside another project
//! and a release that was installed by hand. At each step the forecast is held against what the cluster does.
//!
//! `DAVIT_SOAK=1` plays 500 steps in all, and `DAVIT_SEED` chooses other sequences.

#![expect(
    clippy::print_stdout,
    reason = "a failure must show the steps that led to it"
)]

mod checks;
mod cluster;
mod model;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use self::checks::{
    assert_is_forecast, assert_is_restored, assert_nothing_is_lost, entries, releases,
};
use self::cluster::Snapshot;
use self::model::Model;
use super::bed::{Bed, Running};
use super::gateway::Gateway;
use crate::support::{DAVIT, helm3};

/// How many sequences each helm plays, each in a namespace of its own, and how many steps they have.
const SOAK: (u64, usize) = (10, 25);
const QUICK: (u64, usize) = (1, 8);
const UNPROTECT: [&str; 3] = ["--unprotect=a", "--unprotect=b", "--unprotect=c"];

struct Player {
    bed: Bed,
    /// The way to the cluster for a run that is to be killed, and its kubeconfig.
    gateway: (Gateway, PathBuf),
    random: ChaCha8Rng,
    model: Model,
    /// The objects of the last step, if that has succeeded and nothing was changed by hand since.
    settled: Option<Vec<String>>,
    /// Whether protection has refused a step, and no run has succeeded since.
    is_unprotected: bool,
    /// What has happened so far, for the message of a failure.
    log: Vec<String>,
    /// How often each thing was seen, so that a run shows what it has covered.
    seen: BTreeMap<String, usize>,
}

impl Player {
    fn count(&mut self, what: &str) {
        *self.seen.entry(what.to_owned()).or_default() += 1;
    }

    fn arguments<'a>(&self, words: &[&'a str]) -> Vec<&'a str> {
        [
            words,
            &["--prune"],
            if self.is_unprotected { &UNPROTECT } else { &[] },
        ]
        .concat()
    }

    fn note(&mut self, forecast: &Value) {
        let describe = |entry: &Value| {
            ["name", "action", "change", "checkReason"]
                .map(|key| entry[key].as_str().unwrap_or_default())
                .join(" ")
        };
        for release in releases(forecast) {
            let objects: Vec<_> = release["objects"]
                .as_array()
                .unwrap()
                .iter()
                .map(describe)
                .collect();
            self.log
                .push(format!("forecast: {}: {objects:?}", describe(release)));
        }
        for entry in entries(forecast) {
            self.count(entry["change"].as_str().unwrap());
        }
    }

    fn step(&mut self) {
        for _ in 0..self.random.random_range(1..=4) {
            let edit = if self.random.random_ratio(1, 8) {
                self.settled = None;
                cluster::edit_by_hand(&self.bed, &mut self.model, &mut self.random)
            } else {
                self.model.edit(&mut self.random)
            };
            self.log.extend(edit);
        }
        self.model.write(&self.bed);
        let (before, settled, is_unprotected) = (
            Snapshot::take(&self.bed),
            self.settled.take(),
            self.is_unprotected,
        );
        let forecast = self.bed.json(&self.arguments(&["diff"]), 0);
        self.note(&forecast);
        if !checks::refused(&forecast).is_empty() {
            self.refused(&forecast, &before);
        } else if self.random.random_ratio(1, 10) {
            self.kill(&self.arguments(&["apply"]));
        } else {
            let digest = forecast["digest"].as_str().unwrap();
            self.bed
                .davit(&self.arguments(&["apply", "--expect", digest]))
                .exits(0);
            let after = Snapshot::take(&self.bed);
            assert_is_forecast(&forecast, &before, &after);
            assert_nothing_is_lost(&before, &after, is_unprotected);
            self.count("accepted runs");
            self.count(if forecast["orphans"][0].is_null() {
                "runs without orphans"
            } else {
                "prunings"
            });
            self.is_unprotected = false;
            // A release that was deleted has no revision to return to.
            let can_be_undone = forecast["changed"] == true
                && releases(&forecast).all(|release| release["action"] != "delete");
            match settled.filter(|_| can_be_undone && self.random.random_ratio(1, 3)) {
                Some(declared) => self.roll_back(&declared, &before, &after),
                None => self.sync(&after),
            }
            return;
        }
        assert_nothing_is_lost(&before, &Snapshot::take(&self.bed), is_unprotected);
    }

    fn sync(&mut self, after: &Snapshot) {
        let selectors: Vec<_> = self
            .model
            .take_edited()
            .iter()
            .map(|name| format!("--selector=name={name}"))
            .collect();
        if !selectors.is_empty() {
            let arguments: Vec<_> = ["sync"]
                .into_iter()
                .chain(selectors.iter().map(String::as_str))
                .collect();
            self.bed.davit(&arguments).exits(0);
            let changes = Snapshot::take(&self.bed).changes_since(after);
            assert!(changes.is_empty(), "a sync afterwards did {changes:?}");
        }
        self.settled = Some(self.model.declared());
    }

    /// helm is then run all the same. That shows the refusal to be right, and leaves a failed revision.
    fn refused(&mut self, forecast: &Value, before: &Snapshot) {
        self.bed.davit(&self.arguments(&["apply"])).exits(1);
        let after = Snapshot::take(&self.bed);
        assert!(
            after == *before,
            "a refused run did {:?}",
            after.changes_since(before)
        );
        self.bed
            .davit(&self.arguments(&["apply", "--no-preflight"]))
            .exits(1);
        let refused = checks::refused(forecast);
        if refused.iter().any(|entry| {
            entry["checkReason"]
                .as_str()
                .unwrap()
                .contains("--unprotect")
        }) {
            self.is_unprotected = true;
            return self.count("runs refused by protection");
        }
        let broken = self.model.mend();
        for name in refused.iter().map(|entry| entry["name"].as_str().unwrap()) {
            if !broken.contains(name) {
                self.model.in_the_way.push(name.to_owned());
            }
        }
        self.count("runs refused by the check");
    }

    fn roll_back(&mut self, declared: &[String], before: &Snapshot, after: &Snapshot) {
        let arguments = [&["rollback", "--uninstall"][..], &UNPROTECT].concat();
        self.log.push("roll back".to_owned());
        let is_killed = self.random.random_ratio(1, 3);
        if is_killed {
            self.kill(&arguments);
        }
        let shown = self.bed.json(&arguments, 0);
        self.note(&shown);
        let now = Snapshot::take(&self.bed);
        if !is_killed {
            assert_is_forecast(&shown, after, &now);
        }
        assert_is_restored(declared, before, &now);
        assert_nothing_is_lost(after, &now, true);
        self.count("rollbacks");
    }

    fn kill(&mut self, arguments: &[&str]) {
        let (writes, (gateway, kubeconfig)) = (self.random.random_range(1..10), &self.gateway);
        self.log
            .push(format!("kill {} after {writes} writes", arguments[0]));
        let start = || {
            Running::start(
                self.bed
                    .command(DAVIT, arguments)
                    .env("KUBECONFIG", kubeconfig),
            )
        };
        if gateway.kill_after(writes, &self.bed, start) {
            self.model.touch_edited();
            self.count("kills");
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.log.join("\n"));
        }
    }
}

fn play(helm: &str, major: u64) {
    let variable = |name| {
        std::env::var(name)
            .ok()
            .and_then(|text| text.parse::<u64>().ok())
    };
    let (sequences, steps) = if variable("DAVIT_SOAK").is_some() {
        SOAK
    } else {
        QUICK
    };
    let first = variable("DAVIT_SEED").unwrap_or(1);
    let mut seen = BTreeMap::new();
    for seed in first..first + sequences {
        let mut bed = Bed::new(format!("seeded-{major}-{seed}").leak());
        (bed.helm, bed.env) = (
            helm.to_owned(),
            vec![("DAVIT_PROJECT", bed.namespace.to_owned())],
        );
        cluster::prepare(&bed);
        let direct = bed.kubeconfig.clone();
        let gateway = (
            Gateway::before(&mut bed),
            std::mem::replace(&mut bed.kubeconfig, direct),
        );
        let mut player = Player {
            bed,
            gateway,
            random: ChaCha8Rng::seed_from_u64(seed * 10 + major),
            model: Model::new(),
            settled: None,
            is_unprotected: false,
            log: vec![format!("seed {seed} under helm {major}")],
            seen,
        };
        for step in 0..steps {
            player.log.push(format!("-- step {step}"));
            player.step();
            for name in std::mem::take(&mut player.model.in_the_way) {
                player
                    .log
                    .push(format!("delete {name} by hand, since it is in the way"));
                cluster::delete(&player.bed, &name);
            }
        }
        seen = std::mem::take(&mut player.seen);
        println!("helm {major}, up to seed {seed}: {seen:?}");
    }
    assert!(
        seen.contains_key("accepted runs") && seen.contains_key("modified"),
        "{seen:?}"
    );
}

#[test]
fn the_forecast_is_what_helm_4_does() {
    play("helm", 4);
}

#[test]
fn the_forecast_is_what_helm_3_does() {
    play(&helm3(), 3);
}
