//! What the loader needs of the world: commands, secrets and remote files.

use std::io;
use std::path::{Path, PathBuf};

use davit_gocompat::{Data, text};
use davit_helmfile::{Command, Host, HostError};
use davit_sources::{references_in, without_secrets};

use super::Sources;

impl Sources {
    /// Whether secrets are being skipped, in which case `names` are noted.
    fn skips<I: IntoIterator<Item = String>>(&self, names: impl FnOnce() -> I) -> bool {
        let skipped = self.skipped.as_ref();
        skipped
            .map(|skipped| skipped.lock().extend(names()))
            .is_some()
    }

    fn plain_text(&self, encrypted: &[u8], origin: &Path) -> Result<Vec<u8>, HostError> {
        if self.skips(|| [origin.display().to_string()]) {
            return Ok(without_secrets(encrypted, origin)?.into_bytes());
        }
        Ok(self.fetcher.decrypt(encrypted, origin)?.to_vec())
    }
}

impl Host for Sources {
    fn run(&self, command: Command<'_>) -> Result<Vec<u8>, HostError> {
        let program = davit_exec::Command::new(command.program).args(command.args);
        let variables = command.env.iter();
        let program = variables.fold(program, |program, (name, value)| program.env(name, value));
        Ok(program.dir(command.dir).stdin(command.stdin).run()?.stdout)
    }

    fn decrypt(&self, path: &Path) -> Result<Vec<u8>, HostError> {
        self.plain_text(&text::read_bytes(path)?, path)
    }

    fn decrypt_inline(&self, yaml: &str) -> Result<Vec<u8>, HostError> {
        self.plain_text(yaml.as_bytes(), Path::new("an inline secret"))
    }

    fn resolve_refs(&self, data: &Data, dir: &Path) -> Result<Data, HostError> {
        if self.skips(|| references_in(data)) {
            return Ok(data.clone());
        }
        Ok(self.fetcher.expand_refs(data, dir)?)
    }

    fn fetch(&self, address: &str) -> Result<PathBuf, HostError> {
        self.fetcher
            .remote(address, self.refresh)
            .map_err(|error| match error {
                davit_sources::Error::NoSuchRef { .. } => {
                    io::Error::new(io::ErrorKind::NotFound, error).into()
                }
                other => other.into(),
            })
    }
}
