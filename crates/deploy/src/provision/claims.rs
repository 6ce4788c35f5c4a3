//! Creates a plan's NodeClaims in one cluster, and follows them until they are Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use davit_api::hold::Hold;
use davit_api::names::{condition, label};
use davit_api::{NodeClaim, NodePool, node_claim};
use davit_capacity::{Input, NewNode};
use davit_exec::Stop;
use davit_helmfile::Diagnostic;
use davit_kube::path;
use davit_rollout::ReleaseId;
use futures_util::StreamExt;
use kube::ResourceExt;

use super::launcher::OwnController;
use super::run_id::new_run_id;
use crate::apply::{Event, NodeProgress, NodeState, Reporter};
use crate::plan::PlanOutput;
use crate::{Cluster, Error, describe};

/// How many reasons an error lists before it says how many more there are.
pub(super) const REASONS_SHOWN: usize = 10;
const POLL: Duration = Duration::from_millis(500);
const CREATED_AT_ONCE: usize = 16;
/// After the last release, nodes get as long as the controller gives them to register.
const FINAL_TIMEOUT: Duration = Duration::from_mins(15);
/// How long a pool that a release has created gets to become Ready.
const POOL_WAIT: Duration = Duration::from_mins(2);

/// The nodes of one run in one cluster. A thread of its own does the work.
pub(super) struct NodeLaunches {
    inbox: mpsc::Sender<Message>,
    /// Returns, for each node that did not become Ready, its name and the reason.
    worker: JoinHandle<Vec<String>>,
}

enum Message {
    /// The answer comes once every claim that can be created now has been.
    Order(Vec<PoolNodes>, mpsc::Sender<Result<(), Error>>),
    Written(ReleaseId),
    Finish(Stop),
}

/// The planned nodes of one pool.
struct PoolNodes {
    pool: String,
    nodes: Vec<NewNode>,
    input: Arc<Input>,
    /// The releases that have yet to write the pool or its class.
    awaits: BTreeSet<ReleaseId>,
    /// When a release last wrote one of them.
    since: Instant,
}

impl PoolNodes {
    /// The line that stands for its nodes until they have names.
    fn progress(&self, state: NodeState) -> NodeProgress {
        NodeProgress {
            name: format!("NodePool {}", self.pool),
            instance_type: String::new(),
            zone: String::new(),
            state,
        }
    }
}

impl NodeLaunches {
    pub(super) fn start(
        cluster: Arc<Cluster>,
        controller: Option<OwnController>,
        reporter: &Arc<dyn Reporter>,
    ) -> Result<Self, Error> {
        let run = (controller.as_ref()).map_or_else(new_run_id, |own| own.run.clone());
        let hold = cluster
            .runtime
            .block_on(Hold::take(cluster.client.clone(), &run));
        let hold = hold.map_err(|cause| Error::new(describe(&cause)))?;
        let reporter = Arc::clone(reporter);
        let worker = ClaimWorker {
            cluster,
            run,
            hold,
            controller,
            reporter,
            waiting: Vec::new(),
            nodes: BTreeMap::new(),
        };
        let (inbox, messages) = mpsc::channel();
        Ok(Self {
            inbox,
            worker: std::thread::spawn(move || worker.work(&messages)),
        })
    }

    /// `releases` are those of the decision, each with whether it is going to be written.
    pub(super) fn order(
        &self,
        decision: PlanOutput,
        releases: &[(ReleaseId, bool)],
    ) -> Result<(), Error> {
        let input = Arc::new(decision.input);
        // A pool of a fixed size launches its own nodes.
        let pools = input.pools.iter().filter(|pool| pool.replicas.is_none());
        let batches = pools.map(|pool| {
            let declaring = decision
                .declared_by
                .get(&pool.name)
                .into_iter()
                .flatten()
                .map(|&index| &releases[index]);
            PoolNodes {
                pool: pool.name.clone(),
                nodes: decision
                    .report
                    .plan
                    .new_nodes
                    .iter()
                    .filter(|node| node.pool == pool.name)
                    .cloned()
                    .collect(),
                input: Arc::clone(&input),
                awaits: declaring
                    .filter(|(_, writes)| *writes)
                    .map(|(id, _)| id.clone())
                    .collect(),
                since: Instant::now(),
            }
        });
        let (answer, answered) = mpsc::channel();
        let sent = self.inbox.send(Message::Order(
            batches.filter(|batch| !batch.nodes.is_empty()).collect(),
            answer,
        ));
        let answer = sent.ok().and_then(|()| answered.recv().ok());
        answer.unwrap_or_else(|| Err(Error::new("the thread that launches nodes has ended")))
    }

    pub(super) fn release_written(&self, release: &ReleaseId) {
        // If the worker is gone, `finish` says so.
        let _ = self.inbox.send(Message::Written(release.clone()));
    }

    /// Waits for the nodes that are still on their way, unless `stop` is set, and ends the hold.
    ///
    /// Fails if a planned node is not Ready by then: its pods may have nowhere to run.
    pub(super) fn finish(self, stop: &Stop) -> Result<(), Error> {
        let told = self.inbox.send(Message::Finish(stop.clone()));
        let Some(mut notes) = self.worker.join().ok().filter(|_| told.is_ok()) else {
            return Err(Error::new(
                "the thread that launches nodes has failed; their hold will run out by itself",
            ));
        };
        if notes.is_empty() || stop.is_stopped() {
            return Ok(());
        }
        if notes.len() > REASONS_SHOWN {
            let more = notes.split_off(REASONS_SHOWN).len();
            notes.push(format!("and {more} more"));
        }
        Err(Error::from(Diagnostic {
            message: "not every planned node became Ready".to_owned(),
            notes,
            hint: Some(
                "run again with --provision: that launches only what is still missing".to_owned(),
            ),
            ..Diagnostic::default()
        }))
    }
}

struct ClaimWorker {
    cluster: Arc<Cluster>,
    run: String,
    hold: Hold,
    controller: Option<OwnController>,
    reporter: Arc<dyn Reporter>,
    waiting: Vec<PoolNodes>,
    /// By the claim's name.
    nodes: BTreeMap<String, NodeProgress>,
}

impl ClaimWorker {
    fn work(mut self, messages: &mpsc::Receiver<Message>) -> Vec<String> {
        let mut ending: Option<(Stop, Instant)> = None;
        loop {
            match messages.recv_timeout(POLL) {
                Ok(Message::Order(batches, answer)) => drop(answer.send(self.take(batches))),
                Ok(Message::Written(release)) => {
                    for batch in &mut self.waiting {
                        if batch.awaits.remove(&release) {
                            batch.since = Instant::now();
                        }
                    }
                }
                Ok(Message::Finish(stop)) => ending = Some((stop, Instant::now() + FINAL_TIMEOUT)),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
            if ending
                .as_ref()
                .is_some_and(|(stop, deadline)| stop.is_stopped() || Instant::now() > *deadline)
            {
                break;
            }
            self.advance_waiting(ending.is_some());
            self.observe();
            if ending.is_some() && self.waiting.is_empty() && self.pending().next().is_none() {
                break;
            }
        }
        self.close()
    }

    fn take(&mut self, batches: Vec<PoolNodes>) -> Result<(), Error> {
        for batch in batches {
            match batch.awaits.first() {
                Some(release) => {
                    let state = NodeState::Pending(format!("waits for release {release}"));
                    self.reporter.event(Event::Node(&batch.progress(state)));
                    self.waiting.push(batch);
                }
                None => self
                    .pool(&batch)
                    .and_then(|pool| self.create(&batch, &pool))?,
            }
        }
        Ok(())
    }

    /// Creates the claims of the pools that releases have declared, once those are Ready.
    fn advance_waiting(&mut self, is_ending: bool) {
        for batch in std::mem::take(&mut self.waiting) {
            let outcome = match batch.awaits.first() {
                Some(release) if is_ending => Some(Err(Error::new(format!(
                    "release {release} was not deployed"
                )))),
                Some(_) => None,
                None => match self.pool(&batch) {
                    Ok(pool) if pool.is_ready() => Some(self.create(&batch, &pool)),
                    _ if batch.since.elapsed() < POOL_WAIT => None,
                    found => Some(found.and(Err(Error::new("the pool did not become Ready")))),
                },
            };
            match outcome {
                Some(outcome) => {
                    let state = outcome.map_or_else(
                        |cause| NodeState::Failed(cause.to_string()),
                        |()| NodeState::Ready,
                    );
                    self.show(batch.progress(state));
                }
                None => self.waiting.push(batch),
            }
        }
    }

    fn pool(&self, batch: &PoolNodes) -> Result<NodePool, Error> {
        let path = path::named::<NodePool>("", &batch.pool);
        let pool = self
            .cluster
            .runtime
            .block_on(self.cluster.client.get(&path));
        pool.map_err(|cause| {
            Error::new(format!(
                "cannot read NodePool {}: {}",
                batch.pool,
                describe(&cause)
            ))
        })
    }

    fn create(&mut self, batch: &PoolNodes, pool: &NodePool) -> Result<(), Error> {
        let claims = path::all::<NodeClaim>("");
        let requests = batch.nodes.iter().map(async |node| {
            let mut claim = node_claim(node, pool, &batch.input);
            self.hold.mark(&mut claim);
            let created = self.cluster.client.create(&claims, &claim).await;
            let created = created.map_err(|cause| {
                Error::new(format!(
                    "cannot create a NodeClaim for pool {}: {}",
                    batch.pool,
                    describe(&cause)
                ))
            })?;
            Ok(NodeProgress {
                name: created.name_any(),
                instance_type: node.instance_type.clone(),
                zone: node.zone.clone(),
                state: NodeState::Pending("launching".to_owned()),
            })
        });
        let created: Vec<_> = self.cluster.runtime.block_on(
            futures_util::stream::iter(requests)
                .buffered(CREATED_AT_ONCE)
                .collect(),
        );
        created
            .iter()
            .flatten()
            .for_each(|node| self.show(node.clone()));
        created.into_iter().try_for_each(|node| node.map(drop))
    }

    fn pending(&self) -> impl Iterator<Item = &NodeProgress> {
        self.nodes
            .values()
            .filter(|node| matches!(node.state, NodeState::Pending(_)))
    }

    fn observe(&mut self) {
        let pending: Vec<_> = self.pending().cloned().collect();
        if pending.is_empty() {
            return;
        }
        if let Some(cause) = self.controller.as_mut().and_then(OwnController::failure) {
            pending.into_iter().for_each(|node| {
                self.show(NodeProgress {
                    state: NodeState::Failed(cause.clone()),
                    ..node
                })
            });
            return;
        }
        let of_run = format!("{}={}", label::RUN, self.run);
        let claims = path::all::<NodeClaim>("");
        match self.cluster.runtime.block_on(
            self.cluster
                .client
                .list::<NodeClaim>(&claims, &[("labelSelector", &of_run)]),
        ) {
            Ok(claims) => {
                let by_name: BTreeMap<_, _> = claims
                    .iter()
                    .map(|claim| (claim.name_any(), claim))
                    .collect();
                for node in pending {
                    let claim = by_name.get(&node.name).copied();
                    self.show(with_claim_state(node, claim));
                }
            }
            Err(cause) => tracing::debug!("cannot list this run's NodeClaims: {cause}"),
        }
    }

    fn show(&mut self, node: NodeProgress) {
        if self.nodes.get(&node.name) != Some(&node) {
            self.reporter.event(Event::Node(&node));
            self.nodes.insert(node.name.clone(), node);
        }
    }

    fn close(self) -> Vec<String> {
        let unfinished: Vec<_> = self.pending().map(|node| node.name.as_str()).collect();
        if !unfinished.is_empty() {
            tracing::warn!(
                "these NodeClaims are not Ready yet, and stay: {}",
                unfinished.join(", ")
            );
        }
        if let Err(cause) = self.cluster.runtime.block_on(self.hold.release()) {
            tracing::warn!("{}; it will run out by itself", describe(&cause));
        }
        drop(self.controller);
        let missing = self
            .nodes
            .into_values()
            .filter_map(|node| match node.state {
                NodeState::Ready => None,
                NodeState::Pending(stage) => Some(format!("{}: still {stage}", node.name)),
                NodeState::Failed(cause) => Some(format!("{}: {cause}", node.name)),
            });
        missing.collect()
    }
}

/// Updates a pending node's progress from its NodeClaim, which is `None` if it was deleted.
fn with_claim_state(node: NodeProgress, claim: Option<&NodeClaim>) -> NodeProgress {
    let Some(claim) = claim else {
        let state = NodeState::Failed(
            "its NodeClaim was deleted; `kubectl get events` says why".to_owned(),
        );
        return NodeProgress { state, ..node };
    };
    let pending = |text: &str| NodeState::Pending(text.to_owned());
    let launched = claim
        .status
        .as_ref()
        .and_then(|status| status.conditions.get(condition::LAUNCHED));
    let obstacle = launched
        .filter(|_| !claim.is(condition::LAUNCHED))
        .map(|launched| launched.message.as_str());
    let state = match obstacle.filter(|message| !message.is_empty()) {
        obstacle if claim.metadata.deletion_timestamp.is_some() => NodeState::Failed(
            obstacle
                .unwrap_or("its NodeClaim is being deleted")
                .to_owned(),
        ),
        Some(obstacle) => pending(&format!("launching: {obstacle}")),
        None if claim.is(condition::INITIALIZED) => NodeState::Ready,
        None if claim.is(condition::REGISTERED) => pending("joining"),
        None if claim.is(condition::LAUNCHED) => pending("booting"),
        None => pending("launching"),
    };
    let instance_type = claim
        .label(label::INSTANCE_TYPE)
        .map_or(node.instance_type, str::to_owned);
    NodeProgress {
        instance_type,
        state,
        name: node.name,
        zone: node.zone,
    }
}
