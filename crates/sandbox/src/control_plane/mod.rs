//! The real programs: etcd, kube-apiserver, kube-controller-manager and kube-scheduler.

mod audit;
mod credentials;
mod flags;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_exec::{Command, Daemon, Scratch};
use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::json;
use tokio::net::TcpSocket;

pub use audit::AuditedRequest;
pub use credentials::CONTEXT;
pub(crate) use credentials::{Authority, User};

use crate::{Error, Options};

/// The user of the controller manager and the scheduler.
const COMPONENTS: &str = "sandbox:components";
/// The user of everything simulated.
pub(crate) const SIMULATOR: &str = "sandbox:simulator";
/// Where the API server sends all that it would send to a node, a pod or a Service.
pub(crate) const EGRESS_SOCKET: &str = "egress";

/// A socket's path has about a hundred bytes, and the sandbox's folder adds to the parent's.
const LONGEST_PARENT: usize = 60;
const LOG_LINES_SHOWN: usize = 10;

/// Dropping it kills the programs, and then removes their folder.
pub(crate) struct ControlPlane {
    programs: Mutex<Vec<(&'static str, Daemon)>>,
    scratch: Scratch,
    pub(crate) dir: PathBuf,
    pub(crate) authority: Arc<Authority>,
    /// Bound but not listening, which keeps the port for the API server.
    port: TcpSocket,
    server: String,
    contexts: Vec<String>,
}

impl ControlPlane {
    /// Makes the folder and the credentials, and starts nothing yet.
    pub(crate) fn prepare(contexts: Vec<String>) -> Result<Self, Error> {
        let too_long = tempfile::env::temp_dir().as_os_str().len() > LONGEST_PARENT;
        let scratch = Scratch::new(too_long.then(|| "/tmp".into()));
        let port = TcpSocket::new_v4()?;
        port.set_reuseport(true)?;
        port.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let plane = Self {
            programs: Mutex::default(),
            dir: scratch.dir("sandbox")?,
            scratch,
            authority: Arc::new(Authority::new()?),
            server: format!("https://{}", port.local_addr()?),
            port,
            contexts,
        };
        let (certificate, key) = plane.authority.server("127.0.0.1")?;
        let accounts = KeyPair::generate()?;
        let components = plane
            .authority
            .kubeconfig(&plane.server, User::Admin(COMPONENTS), &[])?;
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": EGRESS_SOCKET}},
            }}],
        });
        for (name, contents) in [
            ("ca.crt", plane.authority.pem()),
            ("server.crt", certificate.pem()),
            ("server.key", key.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("components.kubeconfig", components.to_string()),
            ("egress.json", egress.to_string()),
            ("audit.json", audit::policy().to_string()),
        ] {
            fs_err::write(plane.dir.join(name), contents)?;
        }
        Ok(plane)
    }

    pub(crate) fn start_etcd(&self) -> Result<(), Error> {
        self.start("etcd", flags::ETCD)
    }

    /// The API server backs off for a second if it comes before this.
    pub(crate) fn etcd_listens(&self) -> bool {
        self.dir.join("etcd:0").exists()
    }

    pub(crate) fn start_api_server(&self, options: &Options) -> Result<(), Error> {
        let port = format!("--secure-port={}", self.port.local_addr()?.port());
        let mut admission = format!("--disable-admission-plugins={}", flags::WEBHOOK_ADMISSION);
        if options.scheduler_only {
            admission = format!("{admission},{}", flags::MANAGED_ADMISSION);
        }
        let audit = if options.audit { flags::AUDIT } else { &[] };
        self.start(
            "kube-apiserver",
            &[flags::API_SERVER, audit, &[&port, &admission]].concat(),
        )
    }

    pub(crate) fn start_scheduler(&self) -> Result<(), Error> {
        self.start("kube-scheduler", flags::COMPONENT)
    }

    pub(crate) fn start_controller_manager(&self) -> Result<(), Error> {
        self.start(
            "kube-controller-manager",
            &[flags::COMPONENT, flags::CONTROLLER_MANAGER].concat(),
        )
    }

    fn start(&self, program: &'static str, flags: &[&str]) -> Result<(), Error> {
        let log = fs_err::File::create(self.log_of(program))?;
        let command = Command::new(program)
            .args(flags)
            .dir(&self.dir)
            .env("NO_PROXY", "*")
            // Lets the API server trust the stand-in for extension API servers.
            .env("SSL_CERT_FILE", "ca.crt");
        let daemon = command.daemon(log.into()).map_err(|cause| match cause {
            davit_exec::Error::NotFound { .. } => Error::MissingProgram { program },
            other => Error::Start(other),
        })?;
        self.programs.lock().push((program, daemon));
        Ok(())
    }

    fn log_of(&self, program: &str) -> PathBuf {
        self.dir.join(format!("{program}.log"))
    }

    /// Fails if a program has ended.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (program, daemon) in self.programs.lock().iter_mut() {
            if let Some(status) = daemon.exited()? {
                let log = last_lines(&self.log_of(program));
                return Err(Error::Exited {
                    program,
                    status,
                    log,
                });
            }
        }
        Ok(())
    }

    pub(crate) fn write_kubeconfig(&self, user: User<'_>) -> Result<PathBuf, Error> {
        let kubeconfig = self
            .authority
            .kubeconfig(&self.server, user, &self.contexts)?;
        Ok(self
            .scratch
            .file("kubeconfig", format!("{kubeconfig:#}\n").as_bytes())?)
    }

    pub(crate) fn client(&self, user: User<'_>) -> Result<davit_kube::Client, Error> {
        let config = davit_kube::Config::from_file(&self.write_kubeconfig(user)?);
        let config = config.map_err(|cause| Error::request("cannot make a client", &cause))?;
        Ok(davit_kube::Client::new(config, "davit-sandbox"))
    }

    pub(crate) fn audit_log(&self) -> Result<Vec<AuditedRequest>, Error> {
        let log = fs_err::read(self.dir.join("audit.log"))?;
        Ok(audit::parse(&String::from_utf8_lossy(&log)))
    }
}

fn last_lines(path: &Path) -> String {
    let log = fs_err::read(path).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
}
