//! What the checker finds.

/// Something in a plan that would not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {problem}")]
pub struct Violation {
    /// The node, subnet, pool or workload.
    pub subject: String,
    /// What is wrong with it.
    pub problem: String,
    /// The pending pods that it concerns, as indexes into [`Input::pods`](crate::Input::pods).
    pub groups: Vec<usize>,
}

/// The violations found so far.
#[derive(Default)]
pub(super) struct Violations(pub(super) Vec<Violation>);

impl Violations {
    pub(super) fn require(&mut self, holds: bool, subject: &str, problem: impl FnOnce() -> String) {
        if !holds {
            self.0.push(Violation {
                subject: subject.to_owned(),
                problem: problem(),
                groups: Vec::new(),
            });
        }
    }
}
