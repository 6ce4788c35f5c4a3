//! Who turns a run's NodeClaims into machines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use davit_api::hold::controller_leader;
use davit_api::inventory::{Published, Subnets};
use davit_api::names::NAMESPACE;
use davit_api::presence::{RUN_IDENTITY_PREFIX, is_running_karpenter};
use davit_exec::{Command, Daemon, Scratch, Stop, find_program};
use davit_kube::{Client, path};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;

use super::run_id::new_run_id;
use crate::apply::{ReleaseChange, cluster_of};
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
        change: &ReleaseChange,
        program_folder: Option<&Path>,
    ) -> Result<Self, Error> {
        let cluster = &cluster_of(project, change)?;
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
        let (run, started) = (new_run_id(), Timestamp::now());
        let command = Command::new(program)
            .arg(format!("--only-run={run}"))
            .arg("--log-format=json")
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
            let missing_step = missing_step(&cluster.client, &controller.run, started);
            match cluster.runtime.block_on(missing_step) {
                Ok(None) => return Ok(Some(controller)),
                _ if Instant::now() < deadline => std::thread::sleep(POLL),
                Ok(Some(missing_step)) => {
                    return Err(failed(&controller.with_last_line(missing_step)));
                }
                Err(cause) => return Err(failed(&describe(&cause))),
            }
        }
    }
}

/// What the controller of `run` has yet to do before a plan can rest on it.
async fn missing_step(
    client: &Client,
    run: &str,
    started: Timestamp,
) -> Result<Option<&'static str>, davit_kube::Error> {
    if controller_leader(client).await? != Some(format!("{RUN_IDENTITY_PREFIX}{run}")) {
        return Ok(Some("it did not get the Lease, which another run may hold"));
    }
    let published: Option<ConfigMap> = client
        .find(&path::named::<ConfigMap>(NAMESPACE, Subnets::NAME))
        .await?;
    let subnets = published.and_then(|map| Subnets::from_config_map(&map).ok());
    let is_fresh = subnets.is_some_and(|subnets| subnets.observed_at >= started);
    Ok((!is_fresh).then_some("it did not publish the subnets"))
}

async fn has_controller(client: &Client) -> Result<bool, davit_kube::Error> {
    if controller_leader(client)
        .await?
        .is_some_and(|holder| !holder.starts_with(RUN_IDENTITY_PREFIX))
    {
        return Ok(true);
    }
    let deployments = client
        .list::<Deployment>(&path::all::<Deployment>(""), &[])
        .await?;
    Ok(deployments.iter().any(is_running_karpenter))
}

/// A line of the controller's log.
#[derive(Deserialize)]
struct LogEntry {
    level: String,
    message: String,
}

/// Why a controller that has ended did so, going by its log.
fn cause_of_exit(log: &str) -> Option<String> {
    let entry = |line| serde_json::from_str::<LogEntry>(line).ok();
    // A panic, or a complaint about the command line, bypasses the log's format.
    let plain: Vec<_> = log.lines().filter(|line| entry(line).is_none()).collect();
    if !plain.is_empty() {
        // The caller's own message starts with this prefix already.
        return Some(
            plain
                .join("\n")
                .trim()
                .trim_start_matches("error: ")
                .to_owned(),
        );
    }
    let last = log
        .lines()
        .rev()
        .filter_map(entry)
        .find(|entry| entry.level == "ERROR");
    last.map(|entry| entry.message)
}

impl OwnController {
    /// Why it has ended, or `None` while it runs.
    pub(super) fn failure(&mut self) -> Option<String> {
        let status = self.process.exited().ok()??;
        let log = fs_err::read_to_string(&self.log).unwrap_or_default();
        let cause = cause_of_exit(&log).unwrap_or_else(|| status.to_string());
        Some(format!("{CONTROLLER} stopped: {cause}"))
    }

    fn with_last_line(&self, problem: &str) -> String {
        let log = fs_err::read_to_string(&self.log).unwrap_or_default();
        match log.lines().next_back() {
            Some(line) => {
                let entry = serde_json::from_str::<LogEntry>(line);
                let message = entry.as_ref().map_or(line, |entry| &entry.message);
                format!("{problem}. Its log ends: {message}")
            }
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

#[cfg(test)]
mod tests {
    use super::cause_of_exit;

    #[test]
    fn the_cause_of_an_exit_is_the_last_error_whatever_its_words() {
        let log = r#"{"level":"ERROR","message":"an earlier one"}
{"level":"ERROR","message":"EC2 said: error: no credentials"}
{"level":"INFO","message":"error: none"}"#;
        assert_eq!(
            cause_of_exit(log).as_deref(),
            Some("EC2 said: error: no credentials")
        );
        let panicked = format!("{log}\nthread 'main' panicked");
        assert_eq!(
            cause_of_exit(&panicked).as_deref(),
            Some("thread 'main' panicked")
        );
        assert_eq!(
            cause_of_exit(r#"{"level":"INFO","message":"started"}"#),
            None
        );
    }
}
