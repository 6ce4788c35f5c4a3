//! A folder with a kubeconfig, and the same request made by davit and by helm.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use davit_kube::{Client, Config, Environment, Error, Kubeconfigs, Timers};
use serde_json::{Value, json};

use crate::server::{Asked, CERTIFICATES, Server};

pub(crate) struct Setup {
    folder: tempfile::TempDir,
    pub(crate) environment: Environment,
}

impl Setup {
    /// The file `config` names `server`, its authority and a token. `cluster` is laid over that, and
    /// `user` replaces the token.
    pub(crate) fn new(server: &Server, cluster: &Value, user: &Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let environment = Environment {
            working_dir: folder.path().to_owned(),
            service_account: folder.path().join("account"),
            ..Environment::default()
        };
        let mut fields = json!({"server": server.url(), "certificate-authority": "ca.crt"});
        for (name, value) in cluster.as_object().unwrap() {
            fields[name] = value.clone();
        }
        let file = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "prod",
            "clusters": [{"name": "c", "cluster": fields}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
        });
        let setup = Self {
            folder,
            environment,
        }
        .with("KUBECONFIG", "config");
        setup.write("config", file.to_string());
        setup.write("ca.crt", &CERTIFICATES.authority);
        setup.write("own.crt", &CERTIFICATES.self_signed.certificate);
        setup
    }

    pub(crate) fn usual(server: &Server) -> Self {
        Self::new(server, &json!({}), &json!({"token": "good"}))
    }

    pub(crate) fn with(mut self, variable: &str, value: &str) -> Self {
        self.environment
            .variables
            .insert(variable.into(), value.into());
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, content).unwrap();
        fs_err::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs_err::read_to_string(self.path(name)).unwrap()
    }

    /// A client whose pauses are short.
    pub(crate) fn try_client(&self) -> Result<Client, Error> {
        let config = Config::new(&Kubeconfigs::read(self.environment.clone())?, None)?;
        Ok(Client::new(config, "davit").with_timers(Timers {
            pause: Duration::from_millis(1),
            ..Timers::default()
        }))
    }

    pub(crate) fn client(&self) -> Client {
        self.try_client().unwrap()
    }

    pub(crate) async fn ask(&self) -> Result<Value, Error> {
        self.try_client()?.get("/version").await
    }

    /// Runs `helm list` in another folder, as davit would. An error is what it said.
    pub(crate) async fn helm(&self) -> Result<(), String> {
        let elsewhere = tempfile::tempdir().unwrap();
        let mut helm = tokio::process::Command::new("helm");
        helm.arg("list")
            .current_dir(&elsewhere)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", elsewhere.path())
            .envs(&self.environment.variables)
            .envs(self.environment.variables_for_helm());
        let output = helm.output().await.expect("helm is on PATH");
        let said = || String::from_utf8_lossy(&output.stderr).into_owned();
        output.status.success().then_some(()).ok_or_else(said)
    }

    /// What `server` sees of davit's request, which must be what it sees of helm's.
    pub(crate) async fn seen_like_helm(&self, server: &Server) -> Asked {
        let who = |asked: &Asked| {
            let headers = [
                "host",
                "authorization",
                "impersonate-user",
                "impersonate-group",
            ];
            (
                headers.map(|name| asked.header(name)),
                asked.server_name.clone(),
                asked.has_certificate,
            )
        };
        self.ask().await.unwrap();
        let davit = server.take().pop().unwrap();
        self.helm().await.unwrap();
        assert_eq!(who(&davit), who(&server.take().pop().unwrap()));
        davit
    }
}
