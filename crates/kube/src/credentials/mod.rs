//! How a user proves who they are.

mod oidc;
mod plugin;

use std::path::PathBuf;

use davit_net::tls::Identity;
use jiff::{SignedDuration, Timestamp};

pub(crate) use self::oidc::Oidc;
pub(crate) use self::plugin::Plugin;
use crate::{Error, ErrorKind};

/// Tokens and certificates in files are rotated, so they are read again this often.
const READ_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// Where credentials come from, beside a client certificate in the kubeconfig.
#[derive(Clone)]
pub(crate) enum Login {
    None,
    /// The value of the `Authorization` header.
    Header(String),
    TokenFile {
        path: PathBuf,
        /// The kubeconfig's `token`, which counts only if the file cannot be read.
        fallback: Option<String>,
    },
    Plugin(Plugin),
    Oidc(Oidc),
}

pub(crate) struct Credentials {
    pub(crate) authorization: Option<String>,
    pub(crate) identity: Option<Identity>,
    /// When to fetch them again.
    pub(crate) expires: Timestamp,
}

impl Credentials {
    fn of_header(authorization: Option<String>) -> Self {
        Self {
            authorization,
            identity: None,
            expires: Timestamp::now() + READ_AGAIN_AFTER,
        }
    }
}

impl Login {
    pub(crate) async fn fetch(&self) -> Result<Credentials, Error> {
        match self {
            Self::None => Ok(Credentials::of_header(None)),
            Self::Header(value) => Ok(Credentials::of_header(Some(value.clone()))),
            Self::TokenFile { path, fallback } => {
                let token = match fs_err::read_to_string(path) {
                    Ok(text) if !text.trim().is_empty() => Ok(text.trim().to_owned()),
                    Ok(_) => Err(format!("the token file {} is empty", path.display())),
                    Err(cause) => Err(cause.to_string()),
                };
                let token = token.or_else(|cause| fallback.clone().ok_or(cause));
                let token = token.map_err(unauthorized)?;
                Ok(Credentials::of_header(Some(format!("Bearer {token}"))))
            }
            Self::Plugin(plugin) => plugin.run().await,
            Self::Oidc(oidc) => oidc.fetch().await,
        }
    }
}

fn unauthorized(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}
