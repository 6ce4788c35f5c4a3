//! The part of a plan that the back-off of its workloads lets be launched. Pure.

use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{Input, NewNode, Plan};
use jiff::Timestamp;

use crate::backoff::{Request, Verdict, WorkloadBackoff, revision_key};

pub(super) struct Round {
    /// The revision key of each of the input's groups.
    keys: Vec<String>,
    workloads: BTreeMap<String, (Request, Verdict)>,
}

impl Round {
    /// `starting` counts the pods that have a new node, and do not run yet.
    pub(super) fn judge(
        backoff: &WorkloadBackoff,
        input: &Input,
        plan: &Plan,
        starting: BTreeMap<String, u32>,
        now: Timestamp,
    ) -> Self {
        let keys: Vec<_> = (input.pods.iter())
            .map(|group| revision_key(&group.workload, &group.pod.labels))
            .collect();
        let mut requests: BTreeMap<String, Request> = BTreeMap::new();
        let waiting = keys
            .iter()
            .cloned()
            .zip(input.pods.iter().map(|group| group.count));
        for (key, pods) in waiting.chain(starting) {
            requests.entry(key).or_default().unserved += pods;
        }
        for share in plan.new_nodes.iter().flat_map(|node| &node.shares) {
            let request = requests.entry(keys[share.group].clone()).or_default();
            request.on_new_nodes += share.count;
        }
        let judged = requests.into_iter().map(|(key, request)| {
            let verdict = backoff.verdict(&key, request, now);
            (key, (request, verdict))
        });
        Self {
            keys,
            workloads: judged.collect(),
        }
    }

    fn verdict(&self, group: usize) -> Verdict {
        self.workloads[&self.keys[group]].1
    }

    /// Takes the pods that must wait for their new node out of the input, so that no other
    /// workload's node is sized for them. Returns their groups.
    pub(super) fn hold_back(&self, input: &mut Input, plan: &Plan) -> Vec<usize> {
        let mut groups = BTreeSet::new();
        for share in plan.new_nodes.iter().flat_map(|node| &node.shares) {
            if matches!(self.verdict(share.group), Verdict::WaitUntil(_)) {
                input.pods[share.group].count -= share.count;
                groups.insert(share.group);
            }
        }
        groups.into_iter().collect()
    }

    /// The nodes that a workload without back-off needs, and one for each that may try again. The
    /// allowance is launched only with all the others.
    pub(super) fn permitted<'a>(&self, nodes: &'a [NewNode]) -> Vec<&'a NewNode> {
        let is_free = |node: &&NewNode| {
            let mut shares = node.shares.iter();
            node.shares.is_empty()
                || shares.any(|share| self.verdict(share.group) == Verdict::Launch)
        };
        let (mut permitted, others): (Vec<_>, Vec<_>) = nodes.iter().partition(is_free);
        permitted.retain(|node| others.is_empty() || !node.allowance);
        let keys_on = |node: &'a NewNode| node.shares.iter().map(|share| &self.keys[share.group]);
        let mut served: BTreeSet<_> = permitted.iter().copied().flat_map(keys_on).collect();
        for node in others {
            if keys_on(node)
                .any(|key| self.workloads[key].1 == Verdict::OneNode && !served.contains(key))
            {
                served.extend(keys_on(node));
                permitted.push(node);
            }
        }
        permitted
    }

    /// Records the claims of these names.
    pub(super) fn record<'a>(
        &self,
        backoff: &mut WorkloadBackoff,
        claims: impl Iterator<Item = (String, &'a NewNode)>,
        now: Timestamp,
    ) {
        let mut by_workload: BTreeMap<_, BTreeMap<_, u32>> = BTreeMap::new();
        for (name, node) in claims {
            for share in &node.shares {
                let own = by_workload.entry(&self.keys[share.group]).or_default();
                *own.entry(name.clone()).or_default() += share.count;
            }
        }
        for (key, claims) in by_workload {
            let (request, verdict) = self.workloads[key];
            if !matches!(verdict, Verdict::WaitUntil(_)) {
                backoff.launched(key, request, claims, now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use davit_capacity::Share;

    use super::*;

    #[test]
    fn the_allowance_is_launched_only_with_all_the_other_nodes() {
        let for_pods = NewNode {
            shares: vec![Share { group: 0, count: 1 }],
            ..NewNode::default()
        };
        let allowance = NewNode {
            allowance: true,
            ..NewNode::default()
        };
        let nodes = [for_pods.clone(), for_pods, allowance];
        for (verdict, launched) in [
            (Verdict::Launch, &[false, false, true][..]),
            (Verdict::OneNode, &[false]),
        ] {
            let round = Round {
                keys: vec!["web".into()],
                workloads: [("web".into(), (Request::default(), verdict))].into(),
            };
            let permitted = round.permitted(&nodes).into_iter();
            assert_eq!(
                permitted.map(|node| node.allowance).collect::<Vec<_>>(),
                launched
            );
        }
    }
}
