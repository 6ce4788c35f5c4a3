//! The real kube-scheduler takes every pod on the node that it was planned for.
//!
//! The benchmark `scheduler` measures what happens when it chooses the nodes itself.

mod mix;
mod trial;

use davit_capacity::{check, plan};
use davit_sandbox::{Options, Sandbox};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use mix::Mix;
use trial::{Fallible, MIXES, Trial, settled};

#[test]
fn kube_scheduler_accepts_every_pod_pinned_to_its_planned_node() -> Fallible<()> {
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    for seed in 0..MIXES {
        let mix = Mix::new(seed);
        let input = mix.input()?;
        let plan = plan(&input)?;
        assert_eq!(
            (&plan.unplaced[..], &check(&input, &plan)[..]),
            (&[][..], &[][..]),
            "mix {seed}"
        );
        let trial = Trial {
            name: format!("pinned-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        let mut arrivals = trial.pinned_pods();
        arrivals.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        trial.run(&sandbox, arrivals)?;
    }
    let refused = settled(&sandbox)?;
    assert!(refused.is_empty(), "pinned pods were refused: {refused:#?}");
    Ok(())
}

impl Trial<'_> {
    fn pinned_pods(&self) -> Vec<Value> {
        let mut pods = Vec::new();
        for (index, node) in self.plan.new_nodes.iter().enumerate() {
            let name = json!({"key": "metadata.name", "operator": "In", "values": [self.node_name(index)]});
            for share in &node.shares {
                let mut pod = self.pod(&self.mix.workloads[share.group]);
                pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!({"nodeSelectorTerms": [{"matchFields": [name]}]});
                pods.extend(std::iter::repeat_n(pod, share.count as usize));
            }
        }
        pods
    }
}
