//! Exec plugins, such as `aws eks get-token`.
//!
//! A plugin runs once, and again only when its credentials have expired or the server has refused
//! them. Its standard error is the user's, since it may ask for a login there. Its standard output
//! holds credentials, and is never shown.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use davit_net::tls::Identity;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Credentials, unauthorized};
use crate::Error;
use crate::kubeconfig::non_empty;

#[derive(Clone)]
pub(crate) struct Plugin {
    program: PathBuf,
    config: Box<ExecConfig>,
    /// Set under `provideClusterInfo`.
    cluster: Option<Value>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    /// A command with a slash in it starts from `folder`, the kubeconfig's.
    pub(crate) fn new(
        config: &ExecConfig,
        folder: &Path,
        cluster: Option<Value>,
    ) -> Result<Self, Error> {
        let program = match non_empty(config.command.as_deref()) {
            Some(command) if command.contains('/') => folder.join(command),
            Some(command) => command.into(),
            None => return Err(Error::config("the user's exec plugin has no command")),
        };
        Ok(Self {
            program,
            config: Box::new(config.clone()),
            cluster,
        })
    }

    pub(super) async fn run(&self) -> Result<Credentials, Error> {
        let failed = |problem: &str| {
            unauthorized(format!(
                "the exec plugin `{}` {problem}",
                self.program.display()
            ))
        };
        let is_interactive = match self.config.interactive_mode {
            Some(ExecInteractiveMode::Never) => false,
            Some(ExecInteractiveMode::Always) if !io::stdin().is_terminal() => {
                return Err(failed("needs a terminal"));
            }
            _ => io::stdin().is_terminal(),
        };
        let child = self.command(is_interactive).spawn().map_err(|cause| {
            match (cause.kind(), &self.config.install_hint) {
                (io::ErrorKind::NotFound, Some(hint)) => {
                    failed(&format!("is not installed. {}", hint.trim()))
                }
                (io::ErrorKind::NotFound, None) => failed("is not installed"),
                _ => failed(&format!("cannot be started: {cause}")),
            }
        })?;
        let output = child.wait_with_output().await;
        let output = output.map_err(|cause| failed(&format!("cannot be read: {cause}")))?;
        if !output.status.success() {
            return Err(failed(&format!("failed ({})", output.status)));
        }
        credentials(&output.stdout)
            .ok_or_else(|| failed("printed no ExecCredential with a token or a certificate"))
    }

    fn command(&self, is_interactive: bool) -> tokio::process::Command {
        let mut info = json!({
            "apiVersion": self.config.api_version,
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let variables = self.config.env.iter().flatten();
        let mut command = tokio::process::Command::new(&self.program);
        command
            .args(self.config.args.iter().flatten())
            .envs(variables.filter_map(|entry| entry.get("name").zip(entry.get("value"))))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if is_interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

fn credentials(output: &[u8]) -> Option<Credentials> {
    // client-go reads YAML too, of which JSON is a part.
    let ExecCredential { status } = serde_saphyr::from_slice(output).ok()?;
    let token = non_empty(status.token.as_deref());
    let certificate = non_empty(status.client_certificate_data.as_deref());
    let pair = certificate.zip(non_empty(status.client_key_data.as_deref()));
    (token.is_some() || pair.is_some()).then(|| Credentials {
        authorization: token.map(|token| format!("Bearer {token}")),
        identity: pair.map(|(certificate, key)| Identity {
            certificate: certificate.into(),
            key: key.into(),
        }),
        expires: status.expiration_timestamp.unwrap_or(Timestamp::MAX),
    })
}
