//! A NodePool's `disruption` and `expireAfter`, read, with Karpenter's defaults.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::{SignedDuration, Timestamp};

use crate::error::{FieldError, each};
use crate::{Budget, ConsolidationPolicy, DisruptionReason, NodeClaim, NodePool};

const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(720);

/// When the nodes of one pool may be removed or replaced.
#[derive(Clone, Debug)]
pub struct DisruptionRules {
    /// Which nodes may be given up to save money.
    pub policy: ConsolidationPolicy,
    /// How long a node's pods must have stayed the same before that; `None` for never.
    pub consolidate_after: Option<SignedDuration>,
    budgets: Vec<ParsedBudget>,
}

#[derive(Clone, Debug)]
struct ParsedBudget {
    nodes: Nodes,
    reasons: Vec<DisruptionReason>,
    window: Option<(Cron, SignedDuration)>,
    description: String,
}

#[derive(Clone, Copy, Debug)]
enum Nodes {
    Count(usize),
    Percent(usize),
}

impl DisruptionRules {
    /// The most nodes of a pool of `size` that may be disrupted at once, by the tightest budget that
    /// is active. Percentages round up.
    pub fn most_at_once(&self, reason: DisruptionReason, size: usize, now: Timestamp) -> usize {
        self.tightest(reason, size, now)
            .map_or(usize::MAX, |(most, _)| most)
    }

    /// That budget, in the words of the NodePool.
    pub fn tightest_budget(
        &self,
        reason: DisruptionReason,
        size: usize,
        now: Timestamp,
    ) -> Option<String> {
        Some(self.tightest(reason, size, now)?.1.description.clone())
    }

    fn tightest(
        &self,
        reason: DisruptionReason,
        size: usize,
        now: Timestamp,
    ) -> Option<(usize, &ParsedBudget)> {
        let active = self.budgets.iter().filter(|budget| {
            (budget.reasons.is_empty() || budget.reasons.contains(&reason)) && budget.is_active(now)
        });
        let most = active.map(|budget| match budget.nodes {
            Nodes::Count(count) => (count, budget),
            Nodes::Percent(percent) => ((size * percent).div_ceil(100), budget),
        });
        most.min_by_key(|(most, _)| *most)
    }
}

impl ParsedBudget {
    fn of(budget: &Budget) -> Result<Self, FieldError> {
        let nodes = match budget.nodes.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|n| *n <= 100).map(Nodes::Percent),
            None => budget.nodes.parse().ok().map(Nodes::Count),
        };
        let nodes = nodes.ok_or_else(|| {
            let problem = format!("{:?} is not a number or a percentage", budget.nodes);
            FieldError::new("nodes", problem)
        })?;
        let window = match (&budget.schedule, &budget.duration) {
            (None, None) => None,
            (Some(line), Some(length)) => Some((schedule(line)?, duration("duration", length)?)),
            (Some(_), None) => {
                return Err(FieldError::new("duration", "is needed with a schedule"));
            }
            (None, Some(_)) => {
                return Err(FieldError::new("schedule", "is needed with a duration"));
            }
        };
        let when = (budget.schedule.as_ref().zip(budget.duration.as_ref()))
            .map(|(line, length)| format!(", schedule: {line:?}, duration: {length}"));
        Ok(Self {
            description: format!("{{nodes: {:?}{}}}", budget.nodes, when.unwrap_or_default()),
            nodes,
            reasons: budget.reasons.clone(),
            window,
        })
    }

    fn is_active(&self, now: Timestamp) -> bool {
        let Some((schedule, length)) = &self.window else {
            return true;
        };
        let since = now.as_second().saturating_sub(length.as_secs()).max(0);
        chrono::DateTime::from_timestamp(since, 0)
            .and_then(|since| schedule.find_next_occurrence(&since, false).ok())
            .is_some_and(|start| start.timestamp() <= now.as_second())
    }
}

fn schedule(line: &str) -> Result<Cron, FieldError> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .build();
    let known = match line.trim() {
        "@midnight" => "@daily",
        other => other,
    };
    parser.parse(known).map_err(|cause| {
        let problem = format!("{line:?} is not a cron line such as \"0 9 * * mon-fri\": {cause}");
        FieldError::new("schedule", problem)
    })
}

fn duration(field: &str, text: &str) -> Result<SignedDuration, FieldError> {
    let length = text.parse::<SignedDuration>().ok();
    length
        .filter(|length| !length.is_negative())
        .ok_or_else(|| {
            FieldError::new(
                field,
                format!("{text:?} is not a time such as 30s or 1h30m"),
            )
        })
}

fn duration_or_never(
    field: &str,
    text: Option<&str>,
    default: SignedDuration,
) -> Result<Option<SignedDuration>, FieldError> {
    match text {
        None => Ok(Some(default)),
        Some("Never") => Ok(None),
        Some(text) => duration(field, text).map(Some),
    }
}

impl NodePool {
    /// Its rules, unless one of them is invalid, which [`NodePool::unsupported`] then names.
    pub fn disruption_rules(&self) -> Option<DisruptionRules> {
        self.read_disruption_rules().ok()
    }

    /// The age at which its nodes are replaced, unless that is `Never` or invalid.
    pub fn expire_after(&self) -> Option<SignedDuration> {
        self.read_expire_after().ok()?
    }

    pub(crate) fn read_expire_after(&self) -> Result<Option<SignedDuration>, FieldError> {
        let stated = self.spec.template.spec.expire_after.as_deref();
        duration_or_never("spec.template.spec.expireAfter", stated, DEFAULT_LIFETIME)
    }

    pub(crate) fn read_disruption_rules(&self) -> Result<DisruptionRules, FieldError> {
        let stated = self.spec.disruption.clone().unwrap_or_default();
        let budgets = match &stated.budgets {
            Some(budgets) => each("spec.disruption.budgets", budgets, ParsedBudget::of)?,
            None => vec![ParsedBudget {
                nodes: Nodes::Percent(10),
                reasons: Vec::new(),
                window: None,
                description: "the default of 10%".into(),
            }],
        };
        Ok(DisruptionRules {
            policy: stated
                .consolidation_policy
                .unwrap_or(ConsolidationPolicy::WhenEmptyOrUnderutilized),
            consolidate_after: duration_or_never(
                "spec.disruption.consolidateAfter",
                stated.consolidate_after.as_deref(),
                SignedDuration::ZERO,
            )?,
            budgets,
        })
    }
}

impl NodeClaim {
    /// The `expireAfter` that it states itself, unless that is `Never`.
    pub fn expire_after(&self) -> Option<SignedDuration> {
        self.spec.expire_after.as_deref()?.parse().ok()
    }

    /// How long its drain may last, if there is a limit.
    pub fn termination_grace_period(&self) -> Option<SignedDuration> {
        self.spec.termination_grace_period.as_deref()?.parse().ok()
    }
}
