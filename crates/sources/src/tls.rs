//! A repository's certificates.

use std::fs;
use std::path::PathBuf;

use davit_net::tls::{self, ClientConfig, Identity, Trust};

use crate::{Error, Result};

/// How to set up TLS. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// The only authorities to trust, in PEM.
    pub ca_file: Option<PathBuf>,
    /// The client certificate, in PEM.
    pub cert_file: Option<PathBuf>,
    /// The client key, in PEM.
    pub key_file: Option<PathBuf>,
    /// Whether to accept any certificate.
    pub insecure: bool,
}

impl Tls {
    pub(crate) fn client_config(&self) -> Result<ClientConfig> {
        let read = |path: &PathBuf| fs::read(path).map_err(Error::file("read", path));
        let trust = match &self.ca_file {
            _ if self.insecure => Trust::Insecure,
            Some(path) => Trust::Authorities(read(path)?),
            None => Trust::System,
        };
        let identity = match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) => Some(Identity {
                certificate: read(certificate)?,
                key: read(key)?,
            }),
            _ => None,
        };
        tls::client_config(&trust, identity.as_ref()).map_err(|cause| {
            let file = match cause {
                tls::Error::Authorities => self.ca_file.as_ref(),
                tls::Error::Certificate => self.cert_file.as_ref(),
                tls::Error::Key => self.key_file.as_ref(),
                _ => None,
            };
            match file {
                Some(file) => Error::in_file(file, cause),
                None => Error::invalid("the system's certificate authorities", cause),
            }
        })
    }
}
