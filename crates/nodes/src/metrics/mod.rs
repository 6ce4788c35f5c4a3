//! Prometheus metrics. Those that Karpenter has too keep its names, so that dashboards go on working.

mod labels;
mod pools;
mod startups;
mod summary;
pub(crate) mod usage;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use davit_api::NodeClaim;
use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_capacity::Resources;
use davit_cloud::CloudError;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use self::labels::{Labels, Level, Levels, labels, set_resources};
use self::startups::Startups;
use self::summary::Summary;
use crate::cluster::Change;
use crate::stored::Reason;

type Counters = Family<Labels, Counter>;
type Measure = Box<dyn Fn() -> Option<Registry> + Send>;

/// What the controller has measured.
pub struct Metrics {
    registry: Registry,
    pub(crate) pools: pools::PoolMetrics,
    started: AtomicBool,
    at_each_scrape: Mutex<Option<Measure>>,
    startups: Mutex<Startups>,
    pod_startup: Summary,
    node_termination: Summary,
    eligible_nodes: Levels,
    claims_created: Counters,
    claims_terminated: Counters,
    claims_disrupted: Counters,
    disruptions_started: Counters,
    disruptions_cancelled: Counters,
    surges: Counters,
    notices: Counters,
    nodes_created: Counters,
    nodes_terminated: Counters,
    cloud_errors: Counters,
    launch_failures: Counters,
    cloud_durations: Family<Labels, Histogram, fn() -> Histogram>,
    planning: Histogram,
    swept: Counter,
    pool_usage: Levels,
    pool_limit: Levels,
    pool_cost: Levels,
    subnet_addresses: Levels,
    subnet_prefixes: Levels,
    subnets_read: Level,
    queue_depth: Level,
    unschedulable: Level,
    node_count: Level,
    synced: Level,
    acting: Level,
}

fn durations() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 2.0, 14))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn new<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    add(registry, name, help, M::default())
}

fn pool_of(claim: &NodeClaim) -> (&'static str, &str) {
    (
        "nodepool",
        claim.label(label::NODE_POOL).unwrap_or_default(),
    )
}

impl Default for Metrics {
    #[expect(clippy::too_many_lines, reason = "a list of the metrics")]
    fn default() -> Self {
        let mut registry = Registry::default();
        let r = &mut registry;
        let timed = Family::new_with_constructor(durations as fn() -> Histogram);
        Self {
            claims_created: new(
                r,
                "karpenter_nodeclaims_created",
                "NodeClaims made for pending pods",
            ),
            claims_terminated: new(
                r,
                "karpenter_nodeclaims_terminated",
                "NodeClaims whose deletion was finished",
            ),
            claims_disrupted: new(
                r,
                "karpenter_nodeclaims_disrupted",
                "NodeClaims that the controller deleted",
            ),
            disruptions_started: new(
                r,
                "karpenter_voluntary_disruption_decisions",
                "Moves that were started",
            ),
            disruptions_cancelled: new(r, "davit_moves_called_off", "Moves that were called off"),
            surges: new(
                r,
                "davit_surges",
                "Successors that were started, and how each ended",
            ),
            notices: new(
                r,
                "karpenter_interruption_received_messages",
                "Messages of the interruption queue",
            ),
            nodes_created: new(r, "karpenter_nodes_created", "Nodes that joined"),
            nodes_terminated: new(r, "karpenter_nodes_terminated", "Nodes that were removed"),
            cloud_errors: new(
                r,
                "karpenter_cloudprovider_errors",
                "Calls to AWS that failed",
            ),
            launch_failures: new(
                r,
                "karpenter_cloudprovider_instance_launch_failures",
                "Choices of fleets that failed",
            ),
            cloud_durations: add(
                r,
                "karpenter_cloudprovider_duration_seconds",
                "How long calls to AWS took",
                timed,
            ),
            planning: add(
                r,
                "karpenter_scheduler_scheduling_duration_seconds",
                "How long plans took",
                durations(),
            ),
            swept: new(
                r,
                "davit_instances_swept",
                "Instances that were ended for having no NodeClaim",
            ),
            pool_usage: new(
                r,
                "karpenter_nodepools_usage",
                "The summed capacity of a pool's nodes",
            ),
            pool_limit: new(r, "karpenter_nodepools_limit", "A pool's limits"),
            pool_cost: new(
                r,
                "karpenter_nodepools_cost_total",
                "What a pool's instances cost, in USD an hour",
            ),
            subnet_addresses: new(
                r,
                "davit_subnet_addresses",
                "Addresses that are free by EC2's count, reserved among those, and usable",
            ),
            subnet_prefixes: new(
                r,
                "davit_subnet_usable_prefixes",
                "Whole /28 blocks that new nodes may have",
            ),
            subnets_read: new(
                r,
                "davit_subnets_read_timestamp_seconds",
                "When the subnets were last read in full",
            ),
            queue_depth: new(
                r,
                "karpenter_scheduler_queue_depth",
                "Pods in the last plan",
            ),
            unschedulable: new(
                r,
                "karpenter_scheduler_unschedulable_pods_count",
                "Pods for which the last plan had no place",
            ),
            node_count: new(
                r,
                "karpenter_cluster_state_node_count",
                "Nodes in the cluster",
            ),
            synced: new(
                r,
                "karpenter_cluster_state_synced",
                "Whether the cluster has been listed",
            ),
            acting: new(
                r,
                "davit_controller_acting",
                "Whether this replica leads, and Karpenter is not running",
            ),
            eligible_nodes: new(
                r,
                "karpenter_voluntary_disruption_eligible_nodes",
                "Nodes that could be moved for this reason, budgets aside",
            ),
            pod_startup: Summary::new(
                "karpenter_pods_startup_duration_seconds",
                "How long pods took from their creation until they were Ready",
            ),
            node_termination: Summary::new(
                "karpenter_nodes_termination_duration_seconds",
                "How long Nodes took to go once their NodeClaims were deleted",
            ),
            startups: Mutex::default(),
            at_each_scrape: Mutex::default(),
            pools: pools::PoolMetrics::new(r),
            started: AtomicBool::new(false),
            registry,
        }
    }
}

impl Metrics {
    /// The metrics in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        self.encode(&mut text).expect("a String takes any text");
        text
    }

    fn encode(&self, text: &mut String) -> fmt::Result {
        encode_registry(text, &self.registry)?;
        self.pod_startup.encode(text)?;
        self.node_termination.encode(text)?;
        if self.acting.get() > 0.0
            && let Some(measured) = self.at_each_scrape.lock().as_ref().and_then(|run| run())
        {
            encode_registry(text, &measured)?;
        }
        encode_eof(text)
    }

    /// Adds what `measure` returns to each scrape, while this replica acts.
    pub(crate) fn add_to_scrapes(&self, measure: impl Fn() -> Option<Registry> + Send + 'static) {
        *self.at_each_scrape.lock() = Some(Box::new(measure));
    }

    pub(crate) fn follow_pods(&self, change: &Change, now: Timestamp) {
        if let Some(took) = self.startups.lock().follow(change, now) {
            self.pod_startup.observe(took);
        }
    }

    pub(crate) fn set_eligible_nodes(&self, counts: &BTreeMap<Reason, usize>) {
        for reason in [
            Reason::Empty,
            Reason::Expired,
            Reason::Drifted,
            Reason::Underutilized,
        ] {
            self.eligible_nodes
                .get_or_create(&labels([("reason", reason.as_str())]))
                .set(counts.get(&reason).copied().unwrap_or(0) as f64);
        }
    }

    pub(crate) fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    pub(crate) fn set_started(&self) {
        self.started.store(true, Ordering::Relaxed);
    }

    pub(crate) fn set_synced(&self) {
        self.synced.set(1.0);
    }

    pub(crate) fn set_acting(&self, acting: bool) {
        self.acting.set(acting.into());
    }

    pub(crate) fn claim_created(&self, claim: &NodeClaim) {
        self.claims_created
            .get_or_create(&labels([pool_of(claim), ("reason", "provisioned")]))
            .inc();
    }

    pub(crate) fn claim_terminated(&self, claim: &NodeClaim) {
        self.claims_terminated
            .get_or_create(&labels([pool_of(claim)]))
            .inc();
    }

    pub(crate) fn claim_disrupted(&self, claim: &NodeClaim, reason: &str) {
        self.claims_disrupted
            .get_or_create(&labels([pool_of(claim), ("reason", reason)]))
            .inc();
    }

    pub(crate) fn disruption_started(&self, reason: Reason, nodes: usize, launches: bool) {
        let decision = if launches { "replace" } else { "delete" };
        let consolidation_type = match reason {
            Reason::Empty => "empty",
            Reason::Underutilized if nodes == 1 => "single",
            Reason::Underutilized => "multi",
            Reason::Expired | Reason::Drifted => "",
        };
        let labels = labels([
            ("decision", decision),
            ("reason", reason.as_str()),
            ("consolidation_type", consolidation_type),
        ]);
        self.disruptions_started.get_or_create(&labels).inc();
    }

    pub(crate) fn disruption_cancelled(&self, reason: &str) {
        self.disruptions_cancelled
            .get_or_create(&labels([("reason", reason)]))
            .inc();
    }

    pub(crate) fn surge_step(&self, step: &str) {
        self.surges.get_or_create(&labels([("step", step)])).inc();
    }

    pub(crate) fn notice_received(&self, kind: &str) {
        self.notices
            .get_or_create(&labels([("message_type", kind)]))
            .inc();
    }

    pub(crate) fn node_created(&self, claim: &NodeClaim) {
        self.nodes_created
            .get_or_create(&labels([pool_of(claim)]))
            .inc();
    }

    pub(crate) fn node_terminated(&self, claim: &NodeClaim, now: Timestamp) {
        if let Some(deleted) = &claim.metadata.deletion_timestamp {
            self.node_termination.observe(now.duration_since(deleted.0));
        }
        self.nodes_terminated
            .get_or_create(&labels([pool_of(claim)]))
            .inc();
    }

    pub(crate) fn instance_swept(&self) {
        self.swept.inc();
    }

    pub(crate) fn cloud_call(&self, action: &str, took: Duration, error: Option<&CloudError>) {
        self.cloud_durations
            .get_or_create(&labels([("method", action)]))
            .observe(took.as_secs_f64());
        if let Some(error) = error {
            let kind = format!("{:?}", error.kind);
            self.cloud_errors
                .get_or_create(&labels([("method", action), ("error", &kind)]))
                .inc();
        }
    }

    pub(crate) fn launch_failed(&self, refused: &crate::unavailable::FailedOffering<'_>) {
        let kind = format!("{:?}", refused.kind);
        let labels = labels([
            ("reason", &kind),
            ("zone", refused.zone),
            ("capacity_type", refused.capacity_type.as_str()),
        ]);
        self.launch_failures.get_or_create(&labels).inc();
    }

    pub(crate) fn planned(&self, took: Duration) {
        self.planning.observe(took.as_secs_f64());
    }

    pub(crate) fn set_pods(&self, waiting: u32, unplaced: u32) {
        self.queue_depth.set(waiting.into());
        self.unschedulable.set(unplaced.into());
    }

    /// Starts a new report, so that pools and subnets that are gone do not linger.
    pub(crate) fn begin_report(&self, nodes: usize) {
        self.node_count.set(nodes as f64);
        for levels in [
            &self.pool_usage,
            &self.pool_limit,
            &self.pool_cost,
            &self.subnet_addresses,
            &self.subnet_prefixes,
        ] {
            levels.clear();
        }
    }

    pub(crate) fn set_pool(
        &self,
        pool: &str,
        usage: &Resources,
        limits: &Resources,
        hourly_cost: f64,
    ) {
        let of_pool = labels([("nodepool", pool)]);
        set_resources(&self.pool_usage, &of_pool, usage);
        set_resources(&self.pool_limit, &of_pool, limits);
        self.pool_cost.get_or_create(&of_pool).set(hourly_cost);
    }

    pub(crate) fn set_subnets<'a>(
        &self,
        subnets: impl Iterator<Item = &'a SubnetRecord>,
        read_at: Timestamp,
    ) {
        self.subnets_read.set(read_at.as_second() as f64);
        for subnet in subnets {
            let (id, zone) = (
                ("subnet", subnet.id.as_str()),
                ("zone", subnet.zone.as_str()),
            );
            let reserved = subnet.free.saturating_sub(subnet.usable);
            for (state, count) in [
                ("free", subnet.free),
                ("reserved", reserved),
                ("usable", subnet.usable),
            ] {
                self.subnet_addresses
                    .get_or_create(&labels([id, zone, ("state", state)]))
                    .set(count.into());
            }
            if let Some(prefixes) = subnet.usable_prefixes {
                self.subnet_prefixes
                    .get_or_create(&labels([id, zone]))
                    .set(prefixes.into());
            }
        }
    }
}
