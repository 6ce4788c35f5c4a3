//! A cluster in memory, and a helm that writes to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use davit_exec::{HelmError, HelmFailure, Stop};
use davit_helmfile::State;
use davit_rollout::causes::Cause;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::command::{Attempt, Uninstall};
use davit_rollout::diff::{Diff, Method, ObjectDiff};
use davit_rollout::labels::{DIGEST, Labels};
use davit_rollout::lease::Succession;
use davit_rollout::manifest::Object;
use davit_rollout::preflight::{Findings, Problem, Trial};
use davit_rollout::stored::{Found, Revision, Status};
use davit_rollout::{ReleaseId, Stamp};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use crate::apply::backend::{
    CallError, ClusterAccess, Lock, LockAttempt, Marking, Releases, StuckLimit, Watch,
};
use crate::apply::forecast::ReleaseChange;
use crate::apply::release::{ClusterName, Inputs, SelectedRelease};
use crate::apply::report::Reporter;
use crate::render::{Failed, Prepared, Rendered, Renderer, Target};
use crate::{Error, Project};

/// In a manifest, this stands for a `lookup` of [`World::answer`].
pub(super) const LOOKUP: &str = "LOOKUP";

/// One revision, as helm would store it.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) status: Status,
    pub(super) manifest: String,
    pub(super) stamp: Option<Stamp>,
}

/// What goes wrong in one run of helm.
pub(super) struct Fault {
    /// The status of the revision that it leaves, if it leaves one.
    pub(super) leaves: Option<Status>,
    /// How it fails. `None` is an exit with success.
    pub(super) failure: Option<HelmFailure>,
}

/// Something that another party does to the cluster.
pub(super) type Interference = Box<dyn FnOnce(&mut World, &Stop) + Send>;

/// The cluster. Releases are known by their name alone.
#[derive(Default)]
pub(super) struct World {
    pub(super) history: BTreeMap<String, Vec<Record>>,
    /// What [`LOOKUP`] finds. A render that needs it fails while there is none.
    pub(super) answer: Option<String>,
    /// The Leases that exist, held or abandoned.
    pub(super) leases: BTreeSet<String>,
    /// How the Leases that are held were lost.
    pub(super) lease_loss: Option<String>,
    /// The UID of `kube-system`, if the user may read it.
    pub(super) uid: Option<String>,
    /// What the API server says of the objects of these names.
    pub(super) problems: BTreeMap<String, Problem>,
    pub(super) lacks_namespace: bool,
    pub(super) forbids_leases: bool,
    /// For each release, what goes wrong in its next runs of helm.
    pub(super) faults: BTreeMap<String, VecDeque<Fault>>,
    /// Each happens once, just before the call that is its key, such as `lock web`.
    pub(super) before: BTreeMap<String, Interference>,
}

/// The backend of one run. It notes its calls in the file that the tests' hooks write to as well.
pub(super) struct Fake<'a> {
    pub(super) project: &'a Project,
    pub(super) world: &'a Arc<Mutex<World>>,
    pub(super) log: PathBuf,
}

fn note(log: &Path, line: &str) {
    let file = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(log);
    file.unwrap()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

fn revision(namespace: &str, number: usize, record: &Record) -> Revision {
    let json = json!({
        "version": number, "namespace": namespace, "manifest": record.manifest,
        "info": {"status": record.status.to_string()},
    });
    let mut revision = Revision::from_json(json.to_string().as_bytes()).unwrap();
    revision.stamp.clone_from(&record.stamp);
    revision.labels.extend(
        record
            .stamp
            .as_ref()
            .map(|stamp| (DIGEST.to_owned(), stamp.to_string())),
    );
    revision.written = Some(Timestamp::UNIX_EPOCH);
    revision
}

fn helm_error(failure: HelmFailure) -> CallError {
    CallError::Helm(HelmError {
        failure,
        message: format!("helm failed: {failure:?}"),
    })
}

impl Fake<'_> {
    fn call(&self, verb: &str, id: &ReleaseId, stop: &Stop) {
        let line = format!("{verb} {}", id.name);
        note(&self.log, &line);
        let mut world = self.world.lock();
        if let Some(interfere) = world.before.remove(&line) {
            interfere(&mut world, stop);
        }
    }

    fn next_fault(&self, id: &ReleaseId, stop: &Stop) -> Option<Fault> {
        let stopped = Fault {
            leaves: None,
            failure: Some(HelmFailure::Stopped),
        };
        let mut world = self.world.lock();
        let planned = world.faults.get_mut(&id.name).and_then(VecDeque::pop_front);
        planned.or(stop.is_stopped().then_some(stopped))
    }

    fn manifest(&self, release: &SelectedRelease, inputs: &Inputs) -> Result<String, Error> {
        let rendered = self.render(self.project.renderer(), release, &inputs.prepared, None);
        Ok(rendered.map_err(|failed| failed.error)?.manifest)
    }
}

impl Releases for Fake<'_> {
    fn latest(&self, _: &State, ids: &[&ReleaseId]) -> Result<Vec<Option<Arc<Revision>>>, Error> {
        let world = self.world.lock();
        let latest = |id: &&ReleaseId| {
            let history = world.history.get(&id.name)?;
            let mut latest = revision(&id.namespace, history.len(), history.last()?);
            let deployed = history
                .iter()
                .position(|record| record.status == Status::Deployed);
            latest.has_succeeded |= deployed.is_some();
            let deployed = deployed.filter(|&index| index + 1 < history.len());
            latest.deployed =
                deployed.map(|index| Arc::new(revision(&id.namespace, index + 1, &history[index])));
            Some(Arc::new(latest))
        };
        Ok(ids.iter().map(latest).collect())
    }

    fn method(&self, _: &SelectedRelease, _: Option<&Revision>) -> Method {
        Method::ServerSide
    }

    fn roll_back(&self, _: &ReleaseChange, _: u32, _: &Stop) -> Result<(), CallError> {
        unreachable!("no record here tells of a run")
    }

    fn revision(&self, _: &SelectedRelease, _: u32) -> Result<Option<Arc<Revision>>, Error> {
        Ok(None)
    }

    fn search(&self, _: Option<&str>, _: &str, _: &[&str]) -> Result<Found, Error> {
        Ok(Found::default())
    }

    fn set_objects(&self, id: &ReleaseId, _: u32, _: &[Arc<Object>]) -> Result<(), Error> {
        self.call("edit-record", id, &Stop::new());
        Ok(())
    }

    fn check(&self, _: &ReleaseChange) -> Result<(), Error> {
        Ok(())
    }

    fn try_write(&self, release: &SelectedRelease, trial: &Trial<'_>) -> Result<Findings, Error> {
        self.call("check", &release.id, &Stop::new());
        let world = self.world.lock();
        let problem = |entry: &&ObjectDiff| world.problems.get(&entry.object.id.name).cloned();
        Ok(Findings {
            objects: trial.entries.iter().map(problem).collect(),
            release: Vec::new(),
        })
    }

    fn record_problem(&self, _: &ReleaseChange) -> Option<Problem> {
        None
    }

    fn set_labels(
        &self,
        release: &SelectedRelease,
        number: u32,
        labels: &Labels,
    ) -> Result<(), Error> {
        self.call("label", &release.id, &Stop::new());
        let mut world = self.world.lock();
        let record = &mut world.history.get_mut(&release.id.name).unwrap()[number as usize - 1];
        record.stamp = labels
            .get(DIGEST)
            .and_then(|label| Stamp::read(label, number));
        Ok(())
    }

    fn dry_run(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        stop: &Stop,
    ) -> Result<Revision, CallError> {
        self.call("dry-run", &release.id, stop);
        if let Some(failure) = self
            .next_fault(&release.id, stop)
            .and_then(|fault| fault.failure)
        {
            return Err(helm_error(failure));
        }
        let record = Record {
            status: Status::PendingUpgrade,
            manifest: self.manifest(release, inputs)?,
            stamp: None,
        };
        Ok(revision(&release.id.namespace, 1, &record))
    }

    fn upgrade(
        &self,
        change: &ReleaseChange,
        inputs: &Inputs,
        attempt: &Attempt,
        stop: &Stop,
    ) -> Result<String, CallError> {
        let id = change.id();
        self.call(
            if attempt.replaces_failed_install {
                "reinstall"
            } else {
                "upgrade"
            },
            id,
            stop,
        );
        let manifest = self.manifest(&change.selected, inputs)?;
        let fault = self.next_fault(id, stop).unwrap_or(Fault {
            leaves: Some(Status::Deployed).filter(|_| !change.is_dry_run()),
            failure: None,
        });
        let mut world = self.world.lock();
        let history = world.history.entry(id.name.clone()).or_default();
        let is_busy = history
            .last()
            .is_some_and(|last| last.status.is_unfinished());
        if is_busy && fault.leaves.is_some() {
            return Err(helm_error(HelmFailure::OperationInProgress));
        }
        if let Some(status) = fault.leaves {
            for earlier in history
                .iter_mut()
                .filter(|earlier| earlier.status == status)
            {
                if status == Status::Deployed {
                    earlier.status = Status::Superseded;
                }
            }
            history.push(Record {
                // helm's own rollback copies the label of an earlier revision, where it is no stamp.
                stamp: Stamp::read(&attempt.labels[DIGEST], history.len() as u32 + 1)
                    .filter(|_| status != Status::PendingRollback),
                status,
                manifest,
            });
        }
        fault
            .failure
            .map_or(Ok(String::new()), |failure| Err(helm_error(failure)))
    }

    fn recreate_pods(&self, _: &ReleaseChange, _: &Stop) -> Result<(), Error> {
        Ok(())
    }

    fn uninstall(
        &self,
        change: &ReleaseChange,
        _: &Uninstall,
        stop: &Stop,
    ) -> Result<(), CallError> {
        let id = change.id();
        self.call("uninstall", id, stop);
        if let Some(failure) = self.next_fault(id, stop).and_then(|fault| fault.failure) {
            return Err(helm_error(failure));
        }
        let removed = self.world.lock().history.remove(&id.name);
        removed
            .map(drop)
            .ok_or_else(|| helm_error(HelmFailure::ReleaseNotFound))
    }

    fn mark_failed(&self, id: &ReleaseId, revision: &Revision) -> Result<(), Error> {
        self.call("mark-failed", id, &Stop::new());
        let mut world = self.world.lock();
        world.history.get_mut(&id.name).unwrap()[revision.number as usize - 1].status =
            Status::Failed;
        Ok(())
    }

    fn retry_pauses(&self) -> Vec<Duration> {
        vec![Duration::ZERO; 2]
    }
}

impl ClusterAccess for Fake<'_> {
    fn name(&self, _: Option<&str>) -> Result<ClusterName, Error> {
        Ok(ClusterName {
            server: "fake".to_owned(),
            description: "the fake".to_owned(),
        })
    }

    fn uid(&self, _: &SelectedRelease) -> Option<String> {
        self.world.lock().uid.clone()
    }

    /// No object is known, so the manifests decide what happens to each.
    fn live_objects(&self, _: &SelectedRelease, _: &[Arc<Object>]) -> Result<LiveObjects, Error> {
        Ok(LiveObjects::default())
    }

    fn mark(
        &self,
        _: &SelectedRelease,
        object: &Object,
        marking: Marking<'_>,
    ) -> Result<(), Error> {
        let name = &object.id.name;
        let line = match marking {
            Marking::Protect(_) => format!("protect {name}"),
            Marking::Transfer(receiver) => format!("transfer {name} to {}", receiver.name),
            Marking::Unprotect => format!("unprotect {name}"),
            Marking::Keep => format!("keep {name}"),
        };
        note(&self.log, &line);
        Ok(())
    }

    fn render(
        &self,
        renderer: &Renderer,
        release: &SelectedRelease,
        prepared: &Prepared,
        upgrade_to: Option<u32>,
    ) -> Result<Rendered, Failed> {
        let target = Target {
            cluster: None,
            upgrade_to,
        };
        let mut rendered =
            renderer.render(&release.state, release.declaration(), prepared, target)?;
        if rendered.manifest.contains(LOOKUP) {
            let answer = self.world.lock().answer.clone().ok_or(Failed {
                error: Error::new("the lookup found nothing"),
                read_cluster: true,
            })?;
            rendered.manifest = rendered.manifest.replace(LOOKUP, &answer);
            rendered.read_cluster = true;
        }
        Ok(rendered)
    }

    fn apply_crds(&self, release: &SelectedRelease, _: &[Arc<Object>]) -> Result<(), Error> {
        self.call("apply-crds", &release.id, &Stop::new());
        Ok(())
    }

    fn repair(&self, _: &SelectedRelease, _: &[Arc<Object>], _: Method) -> Result<(), Error> {
        unreachable!("nothing drifts here")
    }

    fn forget_answers(&self) {}

    fn drift(&self, _: &SelectedRelease, _: &Revision) -> Result<Diff, Error> {
        Ok(Diff::default())
    }

    fn lock(
        &self,
        release: &SelectedRelease,
        stop: &Stop,
        _: &dyn Fn(&str),
    ) -> Result<LockAttempt, Error> {
        self.call("lock", &release.id, stop);
        let mut world = self.world.lock();
        if stop.is_stopped() {
            return Ok(LockAttempt::Stopped);
        } else if world.forbids_leases {
            return Ok(LockAttempt::Forbidden("leases are forbidden".to_owned()));
        } else if world.lacks_namespace {
            return Ok(LockAttempt::NoNamespace);
        }
        let was_abandoned = !world.leases.insert(release.id.name.clone());
        let always: RangeInclusive<Timestamp> = Timestamp::MIN..=Timestamp::MAX;
        Ok(LockAttempt::Held(Box::new(FakeLock {
            name: Some(release.id.name.clone()),
            world: Arc::clone(self.world),
            log: self.log.clone(),
            succession: Succession {
                dead_tenure: was_abandoned.then_some(always),
            },
        })))
    }

    fn create_namespace(&self, change: &ReleaseChange) -> Result<(), Error> {
        self.call("create-namespace", change.id(), &Stop::new());
        self.world.lock().lacks_namespace = false;
        Ok(())
    }

    fn watch(
        &self,
        _: &ReleaseChange,
        _: &Arc<dyn Reporter>,
        _: Option<StuckLimit>,
    ) -> Result<Box<dyn Watch>, Error> {
        Ok(Box::new(NoPods))
    }
}

struct FakeLock {
    /// The release, until its Lease is abandoned.
    name: Option<String>,
    world: Arc<Mutex<World>>,
    log: PathBuf,
    succession: Succession,
}

impl Lock for FakeLock {
    fn succession(&self) -> &Succession {
        &self.succession
    }

    fn loss(&self) -> Option<String> {
        self.world.lock().lease_loss.clone()
    }

    fn abandon(mut self: Box<Self>) {
        note(&self.log, &format!("abandon {}", self.name.take().unwrap()));
    }
}

impl Drop for FakeLock {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            note(&self.log, &format!("unlock {name}"));
            self.world.lock().leases.remove(name);
        }
    }
}

struct NoPods;

impl Watch for NoPods {
    fn causes(self: Box<Self>) -> Vec<Cause> {
        Vec::new()
    }
}
