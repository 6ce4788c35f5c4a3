//! The price of a pod by itself.

use std::sync::Arc;

use davit_capacity::{CPU, Input, MEMORY, Pod, Pool, Resources, pod_prices};

#[test]
fn no_request_that_grows_lowers_a_price_and_other_pods_change_none() {
    let input = Input {
        pools: vec![Pool::new("default")],
        ..Input::default()
    };
    let pod = |cpu: i64, gibibytes: i64| {
        let requests = Resources::default()
            .with(CPU, cpu)
            .with(MEMORY, gibibytes << 30);
        Arc::new(Pod {
            requests,
            ..Pod::default()
        })
    };
    let (cpus, memories) = (
        [0, 100, 1_900, 2_000, 64_000, 5_000_000],
        [0, 1, 7, 8, 500, 90_000],
    );
    let rows =
        cpus.map(|cpu| pod_prices(&input, &memories.map(|memory| pod(cpu, memory))).unwrap());
    for (row, next) in rows.iter().zip(&rows[1..]) {
        assert!(row[0] > Some(0.0) && row.is_sorted(), "{row:?}");
        assert!(
            row.iter().zip(next).all(|(less, more)| less <= more),
            "{row:?} {next:?}"
        );
    }
    assert_eq!(pod_prices(&input, &[pod(1_900, 7)]).unwrap(), [rows[2][2]]);
}
