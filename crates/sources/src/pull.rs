//! What only helm can do: schemes that its plugins download, and checking provenance.
//!
//! helm gets a private configuration of its own, so the user's stays as it is, and no password is
//! on a command line.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_exec::{Command, Helm};
use serde_json::json;

use crate::charts::{Download, PublishedChart};
use crate::credentials::{mask_credentials, without_credentials};
use crate::oci::host_of;
use crate::once::Outcomes;
use crate::{Error, Repository, Result, Scope, Sources};

/// The name of the one repository in a private configuration.
const ALIAS: &str = "source";

/// For each repository, a folder with its configuration and its fresh index.
#[derive(Default)]
pub(crate) struct HelmHomes(Outcomes<Repository, PathBuf>);

impl Sources {
    /// Has helm check a local archive against the `.prov` file beside it.
    pub fn verify(&self, scope: &Scope<'_>, archive: &Path, keyring: Option<&Path>) -> Result<()> {
        let command = self
            .command(scope.helm, scope.folder)
            .arg("verify")
            .arg(archive);
        let verified = Helm::run(command.arg("--keyring").arg(self.keyring(scope, keyring)));
        verified
            .map(drop)
            .map_err(Error::program(format!("verify {}", archive.display())))
    }

    pub(crate) fn download_through_helm(
        &self,
        scope: &Scope<'_>,
        wanted: &PublishedChart,
    ) -> Result<Download> {
        let repository = &wanted.repository;
        mask_credentials(&repository.url);
        let folder = self.scratch_dir("pull")?;
        let mut command = self
            .command(scope.helm, scope.folder)
            .args(["pull", "--destination"])
            .arg(&folder);
        if let Some(keyring) = &wanted.keyring {
            command = command.args(["--verify", "--keyring"]).arg(keyring);
        }
        if wanted.digest.is_none() && !wanted.name.is_empty() {
            command = command.arg(format!("--version={}", wanted.version));
        }
        let chart = if repository.is_oci() {
            command = self.with_registry(command, repository)?;
            let digest = wanted
                .digest
                .as_ref()
                .map(|digest| format!("@sha256:{digest}"));
            wanted.address() + &digest.unwrap_or_default()
        } else if wanted.name.is_empty() {
            wanted.address()
        } else {
            let home = self
                .pull_homes
                .0
                .get(repository.clone(), || self.pull_home(scope, repository))?;
            command = at_home(command, &home);
            format!("{ALIAS}/{}", wanted.name)
        };
        let task = format!(
            "{} {wanted}",
            if wanted.keyring.is_some() {
                "pull and verify"
            } else {
                "pull"
            }
        );
        Helm::run(command.arg("--").arg(chart)).map_err(Error::program(&task))?;
        let written = fs::read_dir(&folder)
            .map_err(Error::file("read", &folder))?
            .flatten()
            .map(|entry| entry.path());
        let archive = written
            .filter(|path| path.extension().is_none_or(|end| end != "prov"))
            .min();
        let archive = archive
            .ok_or("helm wrote no archive")
            .map_err(Error::program(task))?;
        Ok(Download::new(
            String::new(),
            fs::read(&archive).map_err(Error::file("read", &archive))?,
        ))
    }

    fn with_registry(&self, mut command: Command, repository: &Repository) -> Result<Command> {
        if let Some(login) = &repository.login {
            let (username, password) = self.credentials(login)?;
            let auth = STANDARD.encode(format!("{username}:{password}"));
            let logins = json!({"auths": {host_of(&repository.url): {"auth": auth}}});
            command = command
                .arg("--registry-config")
                .arg(self.scratch_file("logins.json", logins.to_string().as_bytes())?);
        } else if let Some(path) = &repository.registry_config {
            command = command.arg("--registry-config").arg(path);
        }
        if repository.plain_http {
            return Ok(command.arg("--plain-http"));
        }
        Ok(with_tls_files(command, repository).args(
            repository
                .tls
                .insecure
                .then_some("--insecure-skip-tls-verify"),
        ))
    }

    fn pull_home(&self, scope: &Scope<'_>, repository: &Repository) -> Result<PathBuf> {
        let login = repository
            .login
            .as_ref()
            .map(|login| self.credentials(login));
        let (username, password) = login.transpose()?.unwrap_or_default();
        let path = |path: &Option<PathBuf>| {
            path.as_ref()
                .map(|path| path.to_string_lossy().into_owned())
        };
        let tls = &repository.tls;
        let entry = json!({
            "name": ALIAS, "url": repository.url, "username": username, "password": password,
            "caFile": path(&tls.ca_file), "certFile": path(&tls.cert_file), "keyFile": path(&tls.key_file),
            "insecure_skip_tls_verify": tls.insecure, "pass_credentials_all": repository.pass_credentials,
        });
        let home = self.scratch_dir("helm")?;
        let file = home.join("repositories.yaml");
        fs::write(&file, json!({"repositories": [entry]}).to_string())
            .map_err(Error::file("write", &file))?;
        let task = format!("read the index of {}", without_credentials(&repository.url));
        let update = at_home(
            self.command(scope.helm, scope.folder)
                .args(["repo", "update"]),
            &home,
        );
        let output = update.output().map_err(Error::program(&task))?;
        if home.join(format!("{ALIAS}-index.yaml")).exists() {
            return Ok(home);
        }
        // helm gives the reason on standard output, and helm 3 exits with 0 all the same.
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        let reason = said
            .lines()
            .find_map(|line| line.strip_prefix('\t'))
            .unwrap_or(said.trim());
        Err(Error::program(task)(davit_exec::mask::apply(reason)))
    }

    /// Makes a repository known to the user's own helm, as `helmfile repos` does, and returns what
    /// helm said. A registry with no login needs nothing.
    pub fn add_to_helm(
        &self,
        scope: &Scope<'_>,
        repository: &Repository,
        replace: bool,
    ) -> Result<String> {
        let login = repository
            .login
            .as_ref()
            .map(|login| self.credentials(login))
            .transpose()?;
        mask_credentials(&repository.url);
        let insecure = repository.tls.insecure;
        let mut command = self.command(scope.helm, scope.folder);
        let operands = if repository.is_oci() {
            if login.is_none() {
                return Ok(String::new());
            }
            command = command
                .args(["registry", "login"])
                .args(insecure.then_some("--insecure"));
            command =
                command.args((repository.plain_http || scope.plain_http).then_some("--plain-http"));
            vec![host_of(&repository.url)]
        } else {
            command = command
                .args(["repo", "add"])
                .args(replace.then_some("--force-update"));
            command = command.args(repository.pass_credentials.then_some("--pass-credentials"));
            command = command.args(insecure.then_some("--insecure-skip-tls-verify"));
            vec![&*repository.name, &*repository.url]
        };
        if let Some((username, password)) = login {
            command = command
                .arg(format!("--username={username}"))
                .arg("--password-stdin")
                .stdin(password + "\n");
        }
        let output = Helm::run(with_tls_files(command, repository).arg("--").args(operands));
        let output = output.map_err(Error::program(format!(
            "add the repository {}",
            repository.name
        )))?;
        Ok(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
                .trim()
                .to_owned(),
        )
    }
}

fn at_home(command: Command, home: &Path) -> Command {
    command
        .arg("--repository-config")
        .arg(home.join("repositories.yaml"))
        .arg("--repository-cache")
        .arg(home)
}

fn with_tls_files(command: Command, repository: &Repository) -> Command {
    let tls = &repository.tls;
    let flags = [
        ("--ca-file", &tls.ca_file),
        ("--cert-file", &tls.cert_file),
        ("--key-file", &tls.key_file),
    ];
    flags
        .into_iter()
        .fold(command, |command, (flag, path)| match path {
            Some(path) => command.arg(flag).arg(path),
            None => command,
        })
}
