//! Of a requirement and its opposite, exactly one passes a label. The input is the operator, the
//! label's value and the requirement's values, a line each.
#![no_main]

use davit_capacity::{Labels, Operator, Requirement, Selector};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let (operator, label) = (lines.next().unwrap_or_default(), lines.next());
    let Ok(requirement) = Requirement::new("key", operator, lines) else {
        return;
    };
    assert!(requirement.to_string().starts_with("key"));
    let is_number = label.is_some_and(|label| label.parse::<i64>().is_ok());
    let (opposite, one_passes) = match requirement.operator {
        Operator::In => (Operator::NotIn, true),
        Operator::NotIn => (Operator::In, true),
        Operator::Exists => (Operator::DoesNotExist, true),
        Operator::DoesNotExist => (Operator::Exists, true),
        Operator::Gt => (Operator::Lte, is_number),
        Operator::Lte => (Operator::Gt, is_number),
        Operator::Lt => (Operator::Gte, is_number),
        Operator::Gte => (Operator::Lt, is_number),
    };
    let opposite = Requirement::new("key", &opposite.to_string(), &requirement.values).unwrap();
    let labels = Labels::from_iter(label.map(|value| ("key".into(), value.into())));
    let passing = [requirement, opposite]
        .into_iter()
        .filter(|requirement| Selector(vec![requirement.clone()]).matches(&labels));
    assert_eq!(passing.count(), usize::from(one_passes));
    assert!(Selector::from_labels(&labels).matches(&labels));
    assert!(!Selector::nothing().matches(&labels));
});
