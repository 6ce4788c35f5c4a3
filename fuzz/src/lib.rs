//! What several targets need.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::Data;
use davit_helmfile::{Command, Error, Host, HostError, LoadOptions, Loader};

/// A loader that runs no command, reads no secret and fetches nothing.
pub fn loader(options: LoadOptions) -> Result<Loader, Error> {
    Loader::new(options, Arc::new(Refusing))
}

struct Refusing;

impl Host for Refusing {
    fn run(&self, _: Command<'_>) -> Result<Vec<u8>, HostError> {
        Err("refused".into())
    }

    fn decrypt(&self, _: &Path) -> Result<Vec<u8>, HostError> {
        Err("refused".into())
    }

    fn decrypt_inline(&self, _: &str) -> Result<Vec<u8>, HostError> {
        Err("refused".into())
    }

    fn resolve_refs(&self, _: &Data, _: &Path) -> Result<Data, HostError> {
        Err("refused".into())
    }

    fn fetch(&self, _: &str) -> Result<PathBuf, HostError> {
        Err("refused".into())
    }
}
