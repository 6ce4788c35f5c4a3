//! The logins that helm and docker have stored, and their credential helpers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::host_of;
use crate::once::Outcomes;
use crate::{Error, Repository, Result, Sources};

/// Docker Hub's name in login files.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

#[derive(Clone)]
pub(crate) enum Secret {
    Password(String, String),
    /// Traded for an access token.
    RefreshToken(String),
    AccessToken(String),
}

/// What each file has for each host, by the file's content, since a hook may log in.
#[derive(Default)]
pub(crate) struct Logins(Outcomes<(Vec<u8>, String), Option<Secret>>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoginFile {
    auths: Option<BTreeMap<String, Stored>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

impl Sources {
    /// The repository's own login, or else helm's for its host, or else docker's.
    pub(crate) fn registry_secret(&self, repository: &Repository) -> Result<Option<Secret>> {
        if let Some(login) = &repository.login {
            let (username, password) = self.credentials(login)?;
            return Ok(Some(Secret::Password(username, password)));
        }
        let server = match host_of(&repository.url) {
            "docker.io" | "registry-1.docker.io" | "index.docker.io" => DOCKER_HUB,
            host => host,
        };
        let helm = repository
            .registry_config
            .clone()
            .unwrap_or_else(|| self.env.helm_logins());
        for file in [helm, self.env.docker_logins()] {
            let bytes = match fs::read(&file) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
                other => other.map_err(Error::file("read", &file))?,
            };
            let key = (bytes.clone(), server.to_owned());
            if let Some(secret) = self
                .logins
                .0
                .get(key, || self.stored_secret(&file, &bytes, server))?
            {
                let (Secret::Password(_, text)
                | Secret::RefreshToken(text)
                | Secret::AccessToken(text)) = &secret;
                davit_exec::mask::register(text);
                return Ok(Some(secret));
            }
        }
        Ok(None)
    }

    fn stored_secret(&self, path: &Path, bytes: &[u8], server: &str) -> Result<Option<Secret>> {
        let text =
            davit_gocompat::text::decode(bytes).map_err(|cause| Error::in_file(path, cause))?;
        let json = text.trim();
        // serde's message could quote a password, so only the line is shown.
        let file: LoginFile = serde_json::from_str(if json.is_empty() { "{}" } else { json })
            .map_err(|cause| {
                Error::in_file(
                    path,
                    format!("line {}: not a file of registry logins", cause.line()),
                )
            })?;
        let helper = file
            .cred_helpers
            .unwrap_or_default()
            .remove(server)
            .or(file.creds_store);
        let helper = helper.filter(|helper| !helper.is_empty());
        if let Some(secret) = helper.and_then(|helper| self.ask_helper(&helper, server)) {
            return Ok(Some(secret));
        }
        let stored = file
            .auths
            .into_iter()
            .flatten()
            .filter(|(name, _)| bare(name) == bare(server));
        Ok(stored.filter_map(|(_, stored)| stored.secret()).next())
    }

    /// A broken helper is only a warning, since the chart may well be public.
    fn ask_helper(&self, helper: &str, server: &str) -> Option<Secret> {
        let program = format!("docker-credential-{helper}");
        let output = match self
            .command(&program, &self.env.base_dir)
            .arg("get")
            .stdin(server)
            .output()
        {
            Ok(output) => output,
            Err(error) => {
                tracing::warn!("going on without the stored login for {server}: {error}");
                return None;
            }
        };
        let Ok(answer) = serde_json::from_slice::<HelperAnswer>(&output.stdout) else {
            // The protocol has no other way to say so than this text.
            if !String::from_utf8_lossy(&output.stdout).contains("not found") {
                tracing::warn!(
                    "{program} gave no login for {server}: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
            }
            return None;
        };
        match &*answer.username {
            _ if answer.secret.is_empty() => None,
            "<token>" => Some(Secret::RefreshToken(answer.secret)),
            _ => Some(Secret::Password(answer.username, answer.secret)),
        }
    }
}

fn bare(server: &str) -> &str {
    host_of(server.split_once("://").map_or(server, |(_, rest)| rest))
}

impl Stored {
    fn secret(self) -> Option<Secret> {
        if !self.registrytoken.is_empty() {
            return Some(Secret::AccessToken(self.registrytoken));
        }
        if !self.identitytoken.is_empty() {
            return Some(Secret::RefreshToken(self.identitytoken));
        }
        let pair = STANDARD
            .decode(&self.auth)
            .ok()
            .and_then(|pair| String::from_utf8(pair).ok());
        match pair.as_deref().and_then(|pair| pair.split_once(':')) {
            Some((username, password)) => {
                Some(Secret::Password(username.to_owned(), password.to_owned()))
            }
            None => (!self.username.is_empty())
                .then_some(Secret::Password(self.username, self.password)),
        }
    }
}
