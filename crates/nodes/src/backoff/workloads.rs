//! Workloads for which nodes were launched, and which have had no pod run on a new node since.
//!
//! A launch is a retry when nodes have then been launched for more pods than need one. That is a
//! matter of counting, so it holds whatever went wrong, and though the pods are made anew. The first
//! retry is free, since kube-scheduler may have given the room to other pods. Each later one is a
//! single node, after a pause that doubles.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_capacity::Labels;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const FREE_RETRIES: u32 = 1;
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// A workload that could have had a launch for this long, and asked for none, starts afresh.
const MEMORY: Duration = Duration::from_hours(2);
/// The API server dates claims by its own clock, in whole seconds.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// This many records fit in a ConfigMap.
const MOST_STORED: usize = 1000;
const CAUSE_CHARACTERS: usize = 200;

/// Names a workload together with the revision of its template, so that a mended one starts afresh.
pub(crate) fn revision_key(workload: &str, pod_labels: &Labels) -> String {
    let revision = ["pod-template-hash", "controller-revision-hash"]
        .iter()
        .find_map(|key| pod_labels.get(*key));
    match revision {
        Some(revision) => format!("{workload}@{revision}"),
        None => workload.to_owned(),
    }
}

/// What a plan asks for one workload.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// The pods that it puts on new nodes.
    pub(crate) on_new_nodes: u32,
    /// All pods that need a node, or are still starting on one that was launched for them.
    pub(crate) unserved: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Launch,
    OneNode,
    WaitUntil(Timestamp),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Launches {
    /// When the first was made.
    since: Timestamp,
    /// How many pods they were made for, less those that have been retried.
    pods: u32,
    retries: u32,
    retry_at: Timestamp,
    /// Why one of their claims was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    /// The claims that have no instance yet, with their part of `pods`.
    #[serde(skip)]
    unlaunched: BTreeMap<String, u32>,
}

impl Launches {
    fn is_retry(&self, request: Request) -> bool {
        self.pods > 0
            && (self.retries > FREE_RETRIES || self.pods + request.on_new_nodes > request.unserved)
    }
}

/// By [`revision_key`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WorkloadBackoff(BTreeMap<String, Launches>);

impl WorkloadBackoff {
    pub(crate) fn verdict(&self, key: &str, request: Request, now: Timestamp) -> Verdict {
        let Some(launches) = self.0.get(key) else {
            return Verdict::Launch;
        };
        let is_retry = launches.is_retry(request);
        if is_retry && now < launches.retry_at {
            Verdict::WaitUntil(launches.retry_at)
        } else if launches.retries + u32::from(is_retry) > FREE_RETRIES {
            Verdict::OneNode
        } else {
            Verdict::Launch
        }
    }

    /// Records the claims that are made for a request, each with the number of pods that it is for.
    pub(crate) fn launched(
        &mut self,
        key: &str,
        request: Request,
        claims: BTreeMap<String, u32>,
        now: Timestamp,
    ) {
        let launches = self.0.entry(key.to_owned()).or_insert_with(|| Launches {
            since: now,
            ..Launches::default()
        });
        if launches.is_retry(request) {
            launches.retries += 1;
            let still_expected = request.unserved.saturating_sub(request.on_new_nodes);
            launches.pods = if launches.retries > FREE_RETRIES {
                0
            } else {
                launches.pods.min(still_expected)
            };
            launches.unlaunched.clear();
        }
        launches.pods += claims.values().sum::<u32>();
        launches.unlaunched.extend(claims);
        let pause = match launches.retries.checked_sub(FREE_RETRIES) {
            Some(doublings) => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(doublings)),
            None => Duration::ZERO,
        };
        launches.retry_at = now + pause.min(LONGEST_PAUSE);
    }

    /// Takes back the launches whose claim went without an instance, since they cost nothing.
    /// `has_instance` gives `None` for a claim that is gone.
    pub(crate) fn follow_claims(&mut self, has_instance: impl Fn(&str) -> Option<bool>) {
        for Launches {
            pods, unlaunched, ..
        } in self.0.values_mut()
        {
            unlaunched.retain(|claim, its_pods| {
                let has_instance = has_instance(claim);
                if has_instance.is_none() {
                    *pods = pods.saturating_sub(*its_pods);
                }
                has_instance == Some(false)
            });
        }
    }

    /// Whether a node that was asked for at this time may have been launched for the workload.
    pub(crate) fn is_new_node(&self, key: &str, claimed_at: Timestamp) -> bool {
        (self.0.get(key)).is_some_and(|launches| claimed_at + CLOCK_SKEW >= launches.since)
    }

    /// One of the workload's pods runs on a node that was asked for at this time.
    pub(crate) fn pod_ran(&mut self, key: &str, claimed_at: Timestamp) {
        if self.is_new_node(key, claimed_at) {
            self.0.remove(key);
        }
    }

    /// No claim from before this time can matter. `None` if no launch is being followed.
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        Some(self.0.values().map(|launches| launches.since).min()? - CLOCK_SKEW)
    }

    /// Notes why a claim for this workload, in any revision, was given up.
    pub(crate) fn claim_failed(&mut self, workload: &str, cause: &str) {
        for (key, launches) in &mut self.0 {
            if key.split('@').next() == Some(workload) {
                launches.cause = Some(cause.chars().take(CAUSE_CHARACTERS).collect());
            }
        }
    }

    /// Why the workload waits, for an event.
    pub(crate) fn explain(&self, key: &str) -> Option<String> {
        let launches = self.0.get(key)?;
        let cause = match &launches.cause {
            Some(cause) => format!("One NodeClaim was deleted because {cause}"),
            None => {
                "The pod's FailedScheduling event says why the nodes did not take it".to_owned()
            }
        };
        Some(format!(
            "nodes were launched {} times for this workload, and none has run one of its pods, so the next is launched at {:.0}. {cause}",
            launches.retries + 1,
            launches.retry_at
        ))
    }

    /// Ends every pause. The next failure brings it back as long as it was.
    pub(crate) fn end_pauses(&mut self, now: Timestamp) {
        for launches in self.0.values_mut() {
            launches.retry_at = launches.retry_at.min(now);
        }
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        self.0
            .retain(|_, launches| now < launches.retry_at + MEMORY);
    }

    pub(crate) fn next_retry(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.0.values().map(|launches| launches.retry_at);
        times.filter(|at| *at > now).min()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As many records as can be stored, those with the most retries first.
    pub(crate) fn to_store(&self) -> Self {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(_, launches)| std::cmp::Reverse(launches.retries));
        let kept = all.into_iter().take(MOST_STORED);
        Self(
            kept.map(|(key, launches)| (key.clone(), launches.clone()))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn ask(
        backoff: &mut WorkloadBackoff,
        on_new_nodes: u32,
        unserved: u32,
        second: u64,
    ) -> Verdict {
        let now = START + Duration::from_secs(second);
        let request = Request {
            on_new_nodes,
            unserved,
        };
        backoff.expire(now);
        let verdict = backoff.verdict("web", request, now);
        let pods = match verdict {
            Verdict::Launch => on_new_nodes,
            Verdict::OneNode => 1,
            Verdict::WaitUntil(_) => return verdict,
        };
        backoff.launched(
            "web",
            request,
            [(format!("claim-{second}"), pods)].into(),
            now,
        );
        verdict
    }

    #[test]
    fn a_workload_that_asks_every_second_gets_three_launches_in_90_seconds_and_31_in_a_day() {
        let mut backoff = WorkloadBackoff::default();
        let granted =
            |second: &u64| !matches!(ask(&mut backoff, 5, 5, *second), Verdict::WaitUntil(_));
        let launches: Vec<_> = (0..24 * 3600).filter(granted).collect();
        assert_eq!(launches[..5], [0, 1, 31, 91, 211]);
        assert_eq!(launches.len(), 31);
    }

    #[test]
    fn a_workload_that_grows_while_its_nodes_boot_is_never_slowed() {
        let mut backoff = WorkloadBackoff::default();
        for pods in 1..50 {
            assert_eq!(ask(&mut backoff, 1, pods, pods.into()), Verdict::Launch);
        }
    }

    #[test]
    fn claims_that_never_got_an_instance_do_not_count() {
        let mut backoff = WorkloadBackoff::default();
        for second in 0..50 {
            assert_eq!(ask(&mut backoff, 3, 3, second), Verdict::Launch);
            backoff.follow_claims(|_| None);
        }
    }

    #[test]
    fn only_a_pod_on_a_new_node_ends_the_back_off() {
        let mut backoff = WorkloadBackoff::default();
        ask(&mut backoff, 1, 1, 100);
        ask(&mut backoff, 1, 1, 101);
        backoff.pod_ran("web", START);
        assert!(matches!(
            ask(&mut backoff, 1, 1, 102),
            Verdict::WaitUntil(_)
        ));
        backoff.pod_ran("web", START + Duration::from_secs(100));
        assert_eq!(ask(&mut backoff, 1, 1, 103), Verdict::Launch);
    }
}
