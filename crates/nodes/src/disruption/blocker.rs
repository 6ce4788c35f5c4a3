//! What blocks the disruption of a node.

use davit_api::names::annotation;
use jiff::Timestamp;

use crate::cluster::Key;
use crate::state::{ClaimRecord, PodRecord, State};
use crate::surge::{needs_successor, paused_until};

/// Why a node stays.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Blocker {
    #[error("it has no NodeClaim, so it is not davit's to remove")]
    Unmanaged,
    #[error("it belongs to no NodePool")]
    NoPool,
    #[error("{0} keeps a fixed number of nodes")]
    FixedPool(String),
    #[error("NodePool {0} is invalid or being deleted")]
    PoolUnusable(String),
    #[error("it is still starting")]
    Starting,
    #[error("it is not Ready")]
    NotReady,
    #[error("the rollout {0} is running")]
    RolloutHold(String),
    #[error("{0} is rolling out")]
    DeploymentRollout(String),
    #[error("{0} has the annotation karpenter.sh/do-not-disrupt")]
    DoNotDisrupt(String),
    #[error("PodDisruptionBudget {budget} allows no eviction of pod {pod}")]
    PodBudget { budget: Key, pod: Key },
    #[error("pod {0} has several PodDisruptionBudgets, so Kubernetes refuses to evict it")]
    SeveralPodBudgets(Key),
    #[error(
        "pod {0} tolerates the taint of a draining node, so it would end outside its PodDisruptionBudget"
    )]
    Unevictable(Key),
    #[error("pod {0} waits for its successor")]
    Surging(Key),
    #[error(
        "the last successor of pod {pod} was given up, and the next is not tried before {until:.0}"
    )]
    SurgeFailed { pod: Key, until: Timestamp },
    #[error("pod {0} has no controller, so nothing would make it again")]
    BarePod(Key),
    #[error("the needs of pod {0} cannot be read")]
    UnreadablePod(Key),
    #[error("pods that wait for a node, or are being moved, will need it")]
    ExpectsPods,
    #[error("its NodePool has {0}")]
    Policy(&'static str),
    #[error("its pods changed lately, and consolidateAfter ends at {0:.0}")]
    ConsolidateAfter(Timestamp),
    #[error("its pods would be moved twice, so it waits for nodes that can go with it at {0:.0}")]
    LargerMove(Timestamp),
    #[error("it took part in a move, and rests until {0:.0}")]
    Cooldown(Timestamp),
    #[error(
        "the budgets of NodePool {pool} allow {most} nodes to be disrupted as {reason} now, and {disrupted} are; the tightest is {tightest}"
    )]
    Budget {
        pool: String,
        reason: &'static str,
        most: usize,
        disrupted: usize,
        tightest: String,
    },
    #[error("another move is under way")]
    OtherDisruption,
    #[error("{0}")]
    NoRoom(String),
    #[error("kube-scheduler may place its pods so that some find no room")]
    Uncertain,
    #[error("its price, or that of its replacement, is not known")]
    Unpriced,
    #[error("{0}")]
    NoSaving(String),
    #[error("it was launched lately, so a move must save {0}% for now")]
    Young(u8),
}

impl Blocker {
    /// A word for programs. These are stable.
    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::Unmanaged => "unmanaged",
            Self::NoPool => "noPool",
            Self::FixedPool(_) => "fixedPool",
            Self::PoolUnusable(_) => "poolUnusable",
            Self::Starting => "starting",
            Self::NotReady => "notReady",
            Self::RolloutHold(_) | Self::DeploymentRollout(_) => "rollout",
            Self::DoNotDisrupt(_) => "doNotDisrupt",
            Self::PodBudget { .. } | Self::SeveralPodBudgets(_) | Self::Unevictable(_) => {
                "podDisruptionBudget"
            }
            Self::Surging(_) => "surging",
            Self::SurgeFailed { .. } => "surgeFailed",
            Self::BarePod(_) => "barePod",
            Self::UnreadablePod(_) => "unreadablePod",
            Self::ExpectsPods => "expectsPods",
            Self::Policy(_) => "policy",
            Self::ConsolidateAfter(_) | Self::LargerMove(_) => "consolidateAfter",
            Self::Cooldown(_) => "resting",
            Self::Budget { .. } => "budget",
            Self::OtherDisruption => "anotherMove",
            Self::NoRoom(_) => "noRoom",
            Self::Uncertain => "uncertain",
            Self::Unpriced => "unpriced",
            Self::NoSaving(_) | Self::Young(_) => "noSaving",
        }
    }

    /// Whether it ends by itself.
    pub(super) fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::RolloutHold(_)
                | Self::DeploymentRollout(_)
                | Self::ConsolidateAfter(_)
                | Self::LargerMove(_)
                | Self::Cooldown(_)
                | Self::Budget { .. }
                | Self::OtherDisruption
                | Self::Surging(_)
                | Self::Young(_)
        )
    }
}

/// What forbids draining a claim's node by choice: an annotation, a rollout's hold or one of its pods.
pub(crate) fn drain_blocker(
    state: &State,
    record: &ClaimRecord,
    now: Timestamp,
) -> Option<Blocker> {
    own_blocker(state, record).or_else(|| pod_blocker(state, record, now))
}

pub(super) fn own_blocker(state: &State, record: &ClaimRecord) -> Option<Blocker> {
    let claim = &record.claim;
    if let Some(run) = claim.annotation(annotation::HELD_BY) {
        return Some(Blocker::RolloutHold(run.to_owned()));
    }
    if state.nodes_of(record).any(|node| node.protected) {
        return Some(Blocker::DoNotDisrupt("the Node".into()));
    }
    (claim.annotation(annotation::DO_NOT_DISRUPT) == Some("true"))
        .then(|| Blocker::DoNotDisrupt("the NodeClaim".into()))
}

pub(super) fn pod_blocker(state: &State, record: &ClaimRecord, now: Timestamp) -> Option<Blocker> {
    let pods = state
        .nodes_of(record)
        .flat_map(|node| state.pods.on(&node.facts.name));
    pods.filter(|(_, pod)| pod.gone_by.is_none())
        .find_map(|(key, pod)| {
            if pod.protected_until.is_some_and(|until| until > now) {
                Some(Blocker::DoNotDisrupt(format!("pod {key}")))
            } else if pod.is_movable() && !pod.has_controller {
                Some(Blocker::BarePod(key.clone()))
            } else if pod.is_movable() && (pod.is_unreadable || pod.has_resource_claims) {
                Some(Blocker::UnreadablePod(key.clone()))
            } else if pod.awaits_successor() {
                Some(Blocker::Surging(key.clone()))
            } else {
                let surges = needs_successor(state, key, pod, now);
                match paused_until(pod, now).filter(|_| surges) {
                    Some(until) => Some(Blocker::SurgeFailed {
                        pod: key.clone(),
                        until,
                    }),
                    None => pod_budget(state, key, pod, surges),
                }
            }
        })
}

/// A pod that `surges` gets its successor first, which counts as one more healthy pod.
fn pod_budget(state: &State, key: &Key, pod: &PodRecord, surges: bool) -> Option<Blocker> {
    let mut guards = state.budgets_of(key, pod);
    let (name, budget) = guards.next()?;
    if pod.stays_during_drain() {
        return pod.is_movable().then(|| Blocker::Unevictable(key.clone()));
    }
    if guards.next().is_some() {
        return Some(Blocker::SeveralPodBudgets(key.clone()));
    }
    let may_go = budget.allows_eviction
        || (surges && budget.is_met)
        || (pod.is_unready && budget.lets_unready_pods_go);
    (!may_go).then(|| Blocker::PodBudget {
        budget: Key {
            namespace: key.namespace.clone(),
            name: name.clone(),
        },
        pod: key.clone(),
    })
}
