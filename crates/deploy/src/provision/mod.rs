//! Capacity for a rollout: the check before the first write, and `--provision`.

mod claims;
mod holds;
mod launcher;
mod run_id;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use davit_capacity::{Scoring, Usd};
use davit_exec::Stop;
use davit_helmfile::Diagnostic;
use parking_lot::Mutex;

use self::claims::{NodeLaunches, REASONS_SHOWN};
use self::holds::Holds;
use self::launcher::{Launcher, OwnController};
use crate::apply::{Capacity, Finished, Forecast, Refusal, ReleaseChange, Reporter, cluster_of};
use crate::plan::{AdmissionSource, Operators, PlanInput, PlanOutput, Report};
use crate::{Cluster, Error, Project};

/// How long a check that nobody asked for may hold up a rollout.
const CHECK_TIMEOUT: Duration = Duration::from_millis(1500);

/// What the user wants done about capacity.
#[derive(Clone, Debug, Default)]
pub struct CapacityOptions {
    /// `--provision`.
    pub provision: bool,
    /// `--require-fit`.
    pub require_fit: bool,
    /// `--max-hourly-cost`: the most that the run's new nodes may cost.
    pub max_hourly_cost: Option<Usd>,
    /// `--operators`.
    pub operators: Vec<PathBuf>,
    /// `--scoring`.
    pub scoring: Scoring,
    /// The folder of the running program, where `davit-controller` is looked for before `PATH`.
    pub program_folder: Option<PathBuf>,
}

/// Plans each stage of a rollout, and launches its nodes if asked to.
pub struct Provisioner<'a> {
    project: &'a Project,
    options: CapacityOptions,
    progress: Mutex<ProvisionState>,
}

#[derive(Default)]
struct ProvisionState {
    /// What the last check found, for each cluster that needs nodes.
    approved: Vec<Approved>,
    /// The cost of all nodes approved so far.
    hourly_cost: Usd,
    /// By API server.
    launches: BTreeMap<String, NodeLaunches>,
    holds: Holds,
}

struct Approved {
    cluster: Arc<Cluster>,
    decision: PlanOutput,
    /// The releases that the decision's indices stand for.
    releases: Vec<(davit_rollout::ReleaseId, bool)>,
    controller: Option<OwnController>,
}

impl<'a> Provisioner<'a> {
    /// It does nothing until the rollout calls it.
    pub fn new(project: &'a Project, options: CapacityOptions) -> Self {
        Self {
            project,
            options,
            progress: Mutex::default(),
        }
    }

    fn must_fit(&self) -> bool {
        self.options.provision || self.options.require_fit
    }

    /// Warns if the releases do not fit. Whatever goes wrong with the check, the rollout goes on.
    fn warn_unless_it_fits(&self, cluster: &Arc<Cluster>, inputs: PlanInput) {
        let (answer, answered) = mpsc::channel();
        let cluster = Arc::clone(cluster);
        std::thread::spawn(move || {
            let decision = Operators::read(&[]).and_then(|operators| {
                inputs.decide_for(&cluster, &operators, AdmissionSource::Emulated)
            });
            answer.send(decision).is_ok()
        });
        match answered.recv_timeout(CHECK_TIMEOUT) {
            Ok(Ok(PlanOutput { report, .. })) if !report.plan.fits => {
                crate::warn(&describe_unplaced(&report, "some pods may find no node"))
            }
            Ok(Ok(PlanOutput { report, .. })) if !report.plan.new_nodes.is_empty() => {
                tracing::info!(
                    "This needs {}. --provision would launch them ahead of the pods.",
                    new_nodes(&report)
                );
            }
            Ok(Ok(_)) => {}
            Ok(Err(cause)) => tracing::debug!("capacity was not checked: {cause}"),
            Err(_) => tracing::info!(
                "Capacity was not checked, since that takes a while here. --require-fit waits for it."
            ),
        }
    }

    /// Makes sure that someone launches claims in the cluster of `changes`.
    fn ensure_controller(
        &self,
        changes: &[&ReleaseChange],
        stop: &Stop,
    ) -> Result<Option<OwnController>, Error> {
        let cluster = &cluster_of(self.project, changes[0])?;
        if self.progress.lock().launches.contains_key(&cluster.server) {
            return Ok(None);
        }
        let folder = self.options.program_folder.as_deref();
        let launcher = Launcher::find(self.project, changes[0], folder)?;
        if changes.iter().any(|change| change.is_dry_run()) {
            return Ok(None);
        }
        launcher.start(cluster, self.project.scratch(), stop)
    }

    fn require(&self, changes: &[&ReleaseChange], stop: &Stop) -> Result<(), Refusal> {
        let cluster = &cluster_of(self.project, changes[0]).map_err(Refusal::Failed)?;
        let operators = Operators::read(&self.options.operators).map_err(Refusal::Failed)?;
        let decide = || {
            let mut inputs = PlanInput::of_changes(changes);
            inputs.scoring = self.options.scoring;
            inputs.decide_for(cluster, &operators, AdmissionSource::DryRun)
        };
        let (mut decision, mut controller) = (decide(), Ok(None));
        // Even a plan that failed may only have lacked what a controller publishes.
        if self.options.provision && decision.as_ref().map_or(true, may_need_nodes) {
            controller = self.ensure_controller(changes, stop);
            if matches!(controller, Ok(Some(_))) {
                decision = decide();
            }
        }
        let decision = decision.map_err(Refusal::Failed)?;
        let report = &decision.report;
        report
            .plan
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        for gap in &report.uncounted {
            tracing::warn!("the plan is incomplete. Not counted: {gap}");
        }
        if !report.plan.fits {
            return Err(Refusal::DoesNotFit(
                describe_unplaced(report, "the releases do not fit").into(),
            ));
        }
        if report.plan.new_nodes.is_empty() {
            return Ok(());
        }
        let mut progress = self.progress.lock();
        progress.hourly_cost = progress.hourly_cost + report.plan.hourly_cost;
        within_budget(report, progress.hourly_cost, self.options.max_hourly_cost)?;
        tracing::info!("This needs {}.", new_nodes(report));
        if self.options.provision {
            let releases = changes
                .iter()
                .map(|change| (change.id().clone(), change.action.writes()))
                .collect();
            progress.approved.push(Approved {
                cluster: Arc::clone(cluster),
                decision,
                releases,
                controller: controller.map_err(Refusal::Failed)?,
            });
        }
        Ok(())
    }
}

impl Capacity for Provisioner<'_> {
    fn provides(&self) -> bool {
        self.options.provision
    }

    fn check(&self, forecast: &Forecast, stop: &Stop) -> Result<(), Refusal> {
        let mut by_cluster: BTreeMap<&str, Vec<&ReleaseChange>> = BTreeMap::new();
        for change in &forecast.changes {
            by_cluster.entry(change.server()).or_default().push(change);
        }
        for changes in by_cluster.into_values() {
            if self.must_fit() {
                self.require(&changes, stop)?;
                continue;
            }
            let inputs = PlanInput::of_changes(&changes);
            if inputs.changes_pods() {
                self.warn_unless_it_fits(
                    &cluster_of(self.project, changes[0]).map_err(Refusal::Failed)?,
                    inputs,
                );
            }
        }
        Ok(())
    }

    fn provide(&self, forecast: &Forecast, reporter: &Arc<dyn Reporter>) -> Result<(), Refusal> {
        let mut progress = self.progress.lock();
        progress.holds.take(self.project, forecast);
        for Approved {
            cluster,
            decision,
            releases,
            controller,
        } in std::mem::take(&mut progress.approved)
        {
            let launch = match progress.launches.entry(cluster.server.clone()) {
                std::collections::btree_map::Entry::Occupied(launch) => launch.into_mut(),
                std::collections::btree_map::Entry::Vacant(slot) => slot.insert(
                    NodeLaunches::start(cluster, controller, reporter).map_err(Refusal::Failed)?,
                ),
            };
            launch.order(decision, &releases).map_err(Refusal::Failed)?;
        }
        Ok(())
    }

    fn release_written(&self, release: &Finished) {
        self.progress
            .lock()
            .launches
            .values()
            .for_each(|launch| launch.release_written(&release.id));
    }

    fn finish(&self, stop: &Stop) -> Result<(), Error> {
        let ProvisionState {
            launches, holds, ..
        } = std::mem::take(&mut *self.progress.lock());
        holds.release();
        Error::collect(launches.into_values().map(|launch| launch.finish(stop))).map(drop)
    }
}

fn may_need_nodes(decision: &PlanOutput) -> bool {
    let plan = &decision.report.plan;
    !plan.new_nodes.is_empty() || (!plan.fits && decision.has_node_pools)
}

fn new_nodes(report: &Report) -> String {
    let plan = &report.plan;
    let plural = if plan.new_nodes.len() == 1 { "" } else { "s" };
    let at_least = if plan.unpriced_nodes > 0 {
        "more than "
    } else {
        ""
    };
    format!(
        "{} new node{plural}, at {at_least}{} an hour",
        plan.new_nodes.len(),
        plan.hourly_cost
    )
}

fn describe_unplaced(report: &Report, message: &str) -> Diagnostic {
    let unplaced = &report.plan.unplaced;
    let shown = unplaced.iter().take(REASONS_SHOWN);
    let mut notes: Vec<_> = shown
        .map(|pods| format!("{} of {}: {}", pods.count, pods.workload, pods.reason))
        .collect();
    if unplaced.len() > notes.len() {
        notes.push(format!(
            "`davit plan` shows {} more",
            unplaced.len() - notes.len()
        ));
    }
    Diagnostic {
        message: message.to_owned(),
        notes,
        hint: unplaced.first().map(|pods| pods.fix.clone()),
        ..Diagnostic::default()
    }
}

fn within_budget(report: &Report, total: Usd, limit: Option<Usd>) -> Result<(), Refusal> {
    let cause = match limit {
        Some(limit) if total > limit => {
            format!("the new nodes cost {total} an hour, and --max-hourly-cost is {limit}")
        }
        Some(_) if report.plan.unpriced_nodes > 0 => {
            "--max-hourly-cost cannot be kept: some new nodes have no known price".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Refusal::DoesNotFit(
        Error::new(cause).with_hint("`davit plan` shows the nodes"),
    ))
}
