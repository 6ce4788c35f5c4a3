//! `status` and `test`: one helm call for each release that should be installed.

use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::{Release, State};
use davit_rollout::{ReleaseId, command};
use davit_sources::side_by_side;

use super::backend::Releases;
use super::backend::cluster::Connections;
use super::backend::helm::HelmCli;
use super::conceal::conceal;
use super::hooks::PreparedFiles;
use super::release::identify;
use crate::{Error, Project};

/// Which helm command to run.
#[derive(Clone, Copy, Debug)]
pub enum Inspection {
    /// `helm status`.
    Status,
    /// `helm test`.
    Test {
        /// Whether to show the logs of the test pods.
        logs: bool,
        /// In seconds; the release's own timeout if `None`.
        timeout: Option<u64>,
    },
}

/// What helm said about one release, masked.
pub struct Inspected {
    /// Which release.
    pub id: ReleaseId,
    /// helm's standard output, which a failed test has too.
    pub output: String,
    /// helm's error, if it failed.
    pub failure: Option<String>,
}

/// Runs the command for every release, whatever fails, and hands over the results in helmfile's order.
pub fn inspect(
    project: &Project,
    inspection: Inspection,
    mut show: impl FnMut(Inspected),
) -> Result<(), Error> {
    let (stop, connections) = (Stop::new(), Connections::new(project));
    let releases = HelmCli::new(project, &connections);
    let concurrency = project.settings().concurrency;
    let states = project.load_selected()?;
    let has_hooks = |state: &Arc<State>| {
        !state.hooks.is_empty() || state.releases.iter().any(|it| !it.hooks.is_empty())
    };
    for group in states.chunk_by(|a, b| !has_hooks(a) && !has_hooks(b)) {
        let mut files = PreparedFiles::new(project);
        let results = group
            .iter()
            .try_for_each(|state| files.prepare(state, false, &stop))
            .and_then(|()| {
                let selected = group.iter().flat_map(|state| {
                    state
                        .selected()
                        .into_iter()
                        .map(move |release| (state, release))
                });
                let wanted: Vec<_> = selected.filter(|(_, release)| release.installed).collect();
                Error::collect(side_by_side(&wanted, concurrency, |(state, release)| {
                    ask(project, &releases, inspection, state, release)
                }))
            });
        let closed = files.close(false, &stop);
        results?.into_iter().for_each(&mut show);
        closed?;
    }
    Ok(())
}

fn ask(
    project: &Project,
    releases: &dyn Releases,
    inspection: Inspection,
    state: &State,
    release: &Release,
) -> Result<Inspected, Error> {
    let id = identify(project, release)?;
    let helm = project.helm(state);
    let call = match inspection {
        Inspection::Status => helm.command().args(command::about("status", &id)),
        Inspection::Test { logs, timeout } => {
            let timeout = timeout
                .or(release.install.timeout)
                .map(|seconds| format!("--timeout={seconds}s"));
            helm.command()
                .args(command::about("test", &id))
                .args(logs.then_some("--logs"))
                .args(timeout)
        }
    };
    let ran = call
        .args(project.renderer().extra_helm_args(state, &[])?)
        .dir(&state.folder)
        .output();
    let ran = ran.map_err(|cause| Error::new(cause.to_string()))?;
    // Notes and logs may quote the release's Secrets. If it cannot be read, helm has failed too.
    let stored = releases.latest(state, &[&id]).unwrap_or_default();
    let manifests: Vec<_> = stored
        .iter()
        .flatten()
        .map(|revision| &revision.manifest)
        .collect();
    let text = |bytes: &[u8]| conceal(&String::from_utf8_lossy(bytes), &manifests);
    let failure = (!ran.status.success()).then(|| {
        text(&ran.stderr)
            .trim()
            .trim_start_matches("Error: ")
            .to_owned()
    });
    Ok(Inspected {
        output: text(&ran.stdout),
        failure,
        id,
    })
}
