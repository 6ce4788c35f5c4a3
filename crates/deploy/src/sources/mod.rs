//! Where a project's charts, secrets and remote files come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_exec::Scratch;
use davit_gocompat::Data;
use davit_helmfile::{Command, Host, HostError, Release, State};

use crate::{Error, Project, Settings};

/// The loader's [`Host`], and the source of charts.
pub(crate) struct Sources {}

impl Sources {
    pub(crate) fn new(_settings: &Settings, _scratch: Arc<Scratch>) -> Self {
        Self {}
    }
}

impl Host for Sources {
    fn run(&self, command: Command<'_>) -> Result<Vec<u8>, HostError> {
        let program = davit_exec::Command::new(command.program).args(command.args);
        let variables = command.env.iter();
        let program = variables.fold(program, |program, (name, value)| program.env(name, value));
        Ok(program.dir(command.dir).stdin(command.stdin).run()?.stdout)
    }

    fn decrypt(&self, _path: &Path) -> Result<Vec<u8>, HostError> {
        Err("secrets are not supported".into())
    }

    fn decrypt_inline(&self, _yaml: &str) -> Result<Vec<u8>, HostError> {
        Err("secrets are not supported".into())
    }

    fn resolve_refs(&self, _data: &Data, _dir: &Path) -> Result<Data, HostError> {
        Err("secret references are not supported".into())
    }

    fn fetch(&self, _address: &str) -> Result<PathBuf, HostError> {
        Err("remote files are not supported".into())
    }
}

/// What `helm template` prints for a release, given a chart's folder or archive.
pub(crate) type RenderChart<'a> = &'a dyn Fn(&Path) -> Result<String, Error>;

impl Project {
    /// The local folder or archive from which a release is both rendered and installed.
    ///
    /// `render` is called only for a chart that has to be patched.
    pub(crate) fn chart_of(
        &self,
        state: &State,
        release: &Release,
        _render: RenderChart<'_>,
    ) -> Result<PathBuf, Error> {
        Ok(state.folder.join(&release.chart.name))
    }
}
