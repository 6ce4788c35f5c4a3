//! What the loader needs of the world: commands, secrets and remote files.

use std::io;
use std::path::{Path, PathBuf};

use davit_gocompat::{Data, Map, text};
use davit_helmfile::{Command, Host, HostError};
use davit_sources::{Placeholders, Refresh, references_in, without_secrets};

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
            return Ok(without_secrets(encrypted, origin, self.placeholders)?.into_bytes());
        }
        Ok(self.fetcher.decrypt(encrypted, origin)?.to_vec())
    }
}

/// Changes the text of each reference, which stands for its secret while secrets are skipped.
fn with_other_references(data: &Data) -> Data {
    match data {
        Data::Str(text) => text.replace("ref+", "unread+").into(),
        Data::List(items) => items
            .iter()
            .map(with_other_references)
            .collect::<Vec<_>>()
            .into(),
        Data::Map(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| (key.clone(), with_other_references(value)));
            entries.collect::<Map>().into()
        }
        other => other.clone(),
    }
}

impl davit_chart::RemoteSchemas for Sources {
    fn fetch(&self, url: &str, fresh: bool) -> Option<String> {
        let refresh = if fresh {
            self.refresh
        } else {
            Refresh::Nothing
        };
        let text = self.fetcher.text_at(url, refresh);
        text.inspect_err(|error| tracing::debug!("{error}")).ok()
    }
}

impl Host for Sources {
    fn run(&self, command: Command<'_>) -> Result<Vec<u8>, HostError> {
        if self.skips_as_untrusted(|| format!("exec {}", command.program)) {
            return Ok(Vec::new());
        }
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
            return Ok(match self.placeholders {
                Placeholders::Usual => data.clone(),
                Placeholders::Fingerprint => davit_sources::with_fingerprints(data, dir),
                Placeholders::Other => with_other_references(data),
            });
        }
        Ok(self.fetcher.expand_refs(data, dir)?)
    }

    fn withheld_variable(&self, name: &str) -> Option<String> {
        self.skips_as_untrusted(|| format!("the variable {name}"))
            .then(|| "unread".to_owned())
    }

    fn fetch(&self, address: &str) -> Result<PathBuf, HostError> {
        // An address on the job's own network could answer with a secret.
        if self.skips_as_untrusted(|| {
            format!("the download of {}", super::without_credentials(address))
        }) {
            return Err("--untrusted downloads only charts".into());
        }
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
