//! The optimum for few items, by dynamic programming over all their sub-multisets.

use super::problem::{Contents, Load, Problem};

/// Steps that pricing one sub-multiset is reckoned to take.
const PRICING: u64 = 60;

/// The cheapest packing, or `None` if finding it takes more than `work` steps.
pub(super) fn solve(
    problem: &Problem<'_>,
    demand: &[(usize, u32)],
    work: u64,
) -> Option<Vec<Load>> {
    // A sub-multiset is a number in a mixed radix, with one digit for each item.
    let (mut strides, mut states, mut splits) = (Vec::new(), 1_u64, 1_u64);
    for (_, count) in demand {
        let digits = u64::from(*count) + 1;
        strides.push(states as usize);
        states = states.checked_mul(digits)?;
        splits = splits.checked_mul(digits * (digits + 1) / 2)?;
    }
    if states.checked_mul(PRICING)?.checked_add(splits / 2)? > work {
        return None;
    }
    problem.spend(splits as usize / 2);
    let states = states as usize;
    let digit = |state: usize, at: usize| (state / strides[at]) as u32 % (demand[at].1 + 1);
    let contents = |state: usize| -> Contents {
        (0..demand.len())
            .map(|at| (demand[at].0, digit(state, at)))
            .filter(|entry| entry.1 > 0)
            .collect()
    };

    // For each state: its cost in one bin, its lowest cost, and one bin of that solution.
    let mut single = vec![f64::INFINITY; states];
    let mut lowest = vec![0.0; states];
    let mut first_bin = vec![0; states];
    let (mut digits, mut part_digits) = (vec![0; demand.len()], vec![0; demand.len()]);
    for state in 1..states {
        digits
            .iter_mut()
            .enumerate()
            .for_each(|(at, slot)| *slot = digit(state, at));
        let lead = digits.iter().position(|digit| *digit > 0)?;
        if state == strides[lead] || single[state - strides[lead]].is_finite() {
            single[state] = problem.cheapest(&contents(state)).unwrap_or(f64::INFINITY);
        }
        // Some bin holds a piece of the leading item, so only such parts are tried.
        part_digits.fill(0);
        part_digits[lead] = 1;
        let mut part = strides[lead];
        lowest[state] = f64::INFINITY;
        'parts: loop {
            let cost = single[part] + lowest[state - part];
            if cost < lowest[state] {
                (lowest[state], first_bin[state]) = (cost, part);
            }
            for at in lead..demand.len() {
                if part_digits[at] < digits[at] {
                    part_digits[at] += 1;
                    part += strides[at];
                    continue 'parts;
                }
                let least = u32::from(at == lead);
                part -= (part_digits[at] - least) as usize * strides[at];
                part_digits[at] = least;
            }
            break;
        }
    }

    let mut state = Some(states - 1).filter(|state| lowest[*state].is_finite())?;
    let mut loads = Vec::new();
    while state > 0 {
        let part = first_bin[state];
        loads.push(Load {
            contents: contents(part),
            cost: single[part],
            copies: 1,
        });
        state -= part;
    }
    Some(loads)
}
