//! The checker accepts every plan, and rejects broken ones.

use davit_capacity::{check, plan};

use crate::support::mixes::Mixer;

#[test]
fn the_checker_accepts_the_plan_for_any_input() {
    let (mut fitting, mut nodes) = (0, 0);
    for seed in 0..2000 {
        let input = Mixer::new(seed).anything();
        let plan = plan(&input).unwrap();
        assert_eq!(check(&input, &plan), [], "seed {seed}");
        fitting += usize::from(plan.fits);
        nodes += plan.new_nodes.len();
    }
    assert!(
        fitting > 400 && nodes > 5000,
        "{fitting} plans fit, on {nodes} nodes"
    );
}
