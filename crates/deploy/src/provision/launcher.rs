//! Who turns a run's NodeClaims into machines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use davit_api::inventory::{Published, Subnets};
use davit_api::names::{CONTROLLER_LEASE, NAMESPACE};
use davit_api::presence::{RUN_IDENTITY_PREFIX, is_running_karpenter, lease_holder};
use davit_exec::{Command, Daemon, Scratch, Stop, find_program};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::ListParams;

use crate::apply::Change;
use crate::{Cluster, Error, Project, describe};

const CONTROLLER: &str = "davit-controller";
/// Longer than the Lease of a killed controller lasts.
const START_WAIT: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(200);

pub(super) enum Launcher {
    /// davit's controller or Karpenter runs in the cluster.
    InCluster,
    /// Nobody does, so this program is started for the length of the run, with these arguments.
    Own(PathBuf, Vec<OsString>),
}

/// A `davit-controller` that launches one run's claims and nothing else.
pub(super) struct OwnController {
    pub(super) run: String,
    process: Daemon,
    log: PathBuf,
}

impl Launcher {
    /// Fails if there is neither a controller in the cluster nor one to start.
    pub(super) fn find(
        project: &Project,
        change: &Change,
        program_folder: Option<&Path>,
    ) -> Result<Self, Error> {
        let cluster = change.cluster();
        let found = cluster.runtime.block_on(has_controller(&cluster.client));
        if found.map_err(|cause| {
            Error::new(format!(
                "cannot tell whether a node controller runs: {}",
                describe(&cause)
            ))
        })? {
            return Ok(Self::InCluster);
        }
        let settings = project.settings();
        let beside = program_folder
            .map(|folder| folder.join(CONTROLLER))
            .filter(|path| path.is_file());
        let search = settings.variable("PATH").unwrap_or_default();
        let on_path = || find_program(CONTROLLER, search, &settings.load.base_dir);
        let program = beside.or_else(on_path).ok_or_else(|| {
            Error::new(format!("no node controller runs in this cluster, and {CONTROLLER} is neither beside davit nor on PATH"))
                .with_hint("install it with `cargo install --locked --path crates/controller`, or deploy its chart")
        })?;
        let context = change
            .release()
            .kube_context
            .as_deref()
            .or(settings.variable("HELM_KUBECONTEXT"));
        let mut args: Vec<OsString> = context
            .map(|name| format!("--kube-context={name}").into())
            .into_iter()
            .collect();
        args.extend(
            settings
                .kubeconfig
                .iter()
                .flat_map(|path| ["--kubeconfig".into(), path.into()]),
        );
        Ok(Self::Own(program, args))
    }

    /// Returns once a controller of our own has published what AWS says now. So one that cannot work
    /// is known before the first write, and a plan need not guess the zones or trust old counts.
    pub(super) fn start(
        &self,
        cluster: &Cluster,
        scratch: &Scratch,
        stop: &Stop,
    ) -> Result<Option<OwnController>, Error> {
        let Self::Own(program, args) = self else {
            return Ok(None);
        };
        tracing::info!(
            "No node controller runs in this cluster, so {CONTROLLER} runs here until the nodes are up."
        );
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot start {CONTROLLER}: {cause}"))
        };
        let log = scratch
            .file("controller.log", b"")
            .map_err(|cause| failed(&cause))?;
        let file = fs_err::OpenOptions::new()
            .append(true)
            .open(&log)
            .map_err(|cause| failed(&cause))?;
        let (run, started) = (super::new_run(), Timestamp::now());
        let command = Command::new(program)
            .arg(format!("--only-run={run}"))
            .args(args);
        let process = command
            .daemon(file.into())
            .map_err(|cause| failed(&cause))?;
        let mut controller = OwnController { run, process, log };
        let deadline = Instant::now() + START_WAIT;
        loop {
            if let Some(cause) = controller.failure() {
                return Err(Error::new(cause));
            }
            if stop.is_stopped() {
                return Err(failed(&"the run was interrupted"));
            }
            let lack = lack(&cluster.client, &controller.run, started);
            match cluster.runtime.block_on(lack) {
                Ok(None) => return Ok(Some(controller)),
                _ if Instant::now() < deadline => std::thread::sleep(POLL),
                Ok(Some(lack)) => return Err(failed(&controller.with_last_line(lack))),
                Err(cause) => return Err(failed(&describe(&cause))),
            }
        }
    }
}

/// What the controller of `run` has yet to do before a plan can rest on it.
async fn lack(
    client: &kube::Client,
    run: &str,
    started: Timestamp,
) -> Result<Option<&'static str>, kube::Error> {
    if leader(client).await? != Some(format!("{RUN_IDENTITY_PREFIX}{run}")) {
        return Ok(Some("it did not get the Lease, which another run may hold"));
    }
    let maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    let published = maps.get_opt(Subnets::NAME).await?;
    let subnets = published.and_then(|map| Subnets::from_config_map(&map).ok());
    let is_fresh = subnets.is_some_and(|subnets| subnets.observed_at >= started);
    Ok((!is_fresh).then_some("it did not publish the subnets"))
}

async fn leader(client: &kube::Client) -> Result<Option<String>, kube::Error> {
    let lease = Api::<Lease>::namespaced(client.clone(), NAMESPACE)
        .get_opt(CONTROLLER_LEASE)
        .await?;
    Ok(lease.and_then(|lease| lease_holder(&lease, Timestamp::now()).map(str::to_owned)))
}

async fn has_controller(client: &kube::Client) -> Result<bool, kube::Error> {
    if leader(client)
        .await?
        .is_some_and(|holder| !holder.starts_with(RUN_IDENTITY_PREFIX))
    {
        return Ok(true);
    }
    let deployments = Api::<Deployment>::all(client.clone())
        .list(&ListParams::default())
        .await?;
    Ok(deployments.iter().any(is_running_karpenter))
}

impl OwnController {
    /// Its last words, if it has ended.
    pub(super) fn failure(&mut self) -> Option<String> {
        let status = self.process.exited().ok()??;
        let log = fs_err::read_to_string(&self.log).unwrap_or_default();
        let last = log
            .rsplit_once("error: ")
            .map(|(_, cause)| cause.trim().to_owned());
        Some(format!(
            "{CONTROLLER} stopped: {}",
            last.unwrap_or_else(|| status.to_string())
        ))
    }

    fn with_last_line(&self, problem: &str) -> String {
        let log = fs_err::read_to_string(&self.log).unwrap_or_default();
        match log.lines().next_back() {
            Some(line) => format!("{problem}. Its log ends: {line}"),
            None => problem.to_owned(),
        }
    }
}

impl Drop for OwnController {
    /// Lets it give up its Lease.
    fn drop(&mut self) {
        if let Err(cause) = self.process.terminate() {
            tracing::warn!("cannot stop {CONTROLLER}: {cause}");
        }
    }
}
