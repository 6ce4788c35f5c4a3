//! One cluster and one user, as helm chooses them from the kubeconfig and its own variables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_net::proxy::{self, Proxies};
use davit_net::tls::Trust;
use http::{HeaderMap, HeaderName, HeaderValue};
use kube::config::{AuthInfo, Cluster};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::Url;

use crate::credentials::{Login, Oidc, Plugin};
use crate::kubeconfig::non_empty;
use crate::{Environment, Error, ErrorKind, Kubeconfigs, path};

/// How to reach one cluster.
#[derive(Clone)]
pub struct Config {
    /// How errors name the cluster.
    pub(crate) name: Arc<str>,
    pub(crate) server: Url,
    pub(crate) server_name: Option<String>,
    pub(crate) proxy: Option<Url>,
    pub(crate) authority: Option<Pem>,
    pub(crate) is_insecure: bool,
    pub(crate) compresses: bool,
    /// The client's certificate and key.
    pub(crate) identity: Option<(Pem, Pem)>,
    pub(crate) login: Login,
    pub(crate) impersonation: HeaderMap,
}

/// PEM text in a kubeconfig, or a file that is read again from time to time.
#[derive(Clone)]
pub(crate) enum Pem {
    Inline(Vec<u8>),
    File(PathBuf),
}

impl Pem {
    /// The field `NAME-data`, or else the file that the field `NAME` points to.
    pub(crate) fn of(
        name: &str,
        data: Option<&str>,
        file: Option<&str>,
        folder: &Path,
    ) -> Result<Option<Self>, Error> {
        let Some(data) = non_empty(data) else {
            return Ok(non_empty(file).map(|file| Self::File(folder.join(file))));
        };
        let decoded = STANDARD.decode(data.replace(['\r', '\n'], ""));
        let decoded = decoded.map_err(|_| Error::config(format!("{name}-data is not base64")))?;
        Ok(Some(Self::Inline(decoded)))
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::File(path) => fs_err::read(path).map_err(Error::config),
        }
    }
}

/// A context's cluster and user, with the files that their relative paths start from.
#[derive(Default)]
struct Chosen {
    cluster: Cluster,
    cluster_file: PathBuf,
    user: AuthInfo,
    user_name: String,
    user_file: PathBuf,
}

impl Config {
    /// What helm would use with this `--kube-context`. Nothing is run, and no request is made.
    pub fn new(files: &Kubeconfigs, context: Option<&str>) -> Result<Self, Error> {
        let environment = &files.environment;
        let (name, chosen) = match files.context_name(context) {
            Some(name) => (
                format!("kube context `{name}`"),
                Chosen::of_context(files, name),
            ),
            None if environment.variable("HELM_KUBEAPISERVER").is_some() => {
                ("the cluster".to_owned(), Ok(Chosen::default()))
            }
            None => (
                "this pod's cluster".to_owned(),
                Ok(Chosen::of_pod(environment)?),
            ),
        };
        let config = chosen.and_then(|mut chosen| {
            chosen.apply_overrides(environment);
            chosen.into_config(&name, environment)
        });
        config.map_err(|error| error.in_cluster(&name.into()))
    }

    /// The current context of one file, whatever the environment variables say.
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        Self::new(&Kubeconfigs::read(Environment::of_file(path))?, None)
    }

    pub(crate) fn trust(&self) -> Result<Trust, Error> {
        Ok(match &self.authority {
            _ if self.is_insecure || self.server.scheme() == "http" => Trust::Insecure,
            Some(pem) => Trust::Authorities(pem.read()?),
            None => Trust::System,
        })
    }
}

impl Chosen {
    fn of_context(files: &Kubeconfigs, name: &str) -> Result<Self, Error> {
        let context = files.context(name);
        let context = context.ok_or_else(|| Error::config("the kubeconfig has no such context"))?;
        let mut chosen = Self::default();
        if let Some((file, cluster)) = files.cluster(&context.cluster) {
            (chosen.cluster_file, chosen.cluster) = (file.to_owned(), cluster.clone());
        }
        chosen.user_name = context.user.clone().unwrap_or_default();
        if let Some((file, user)) = files.user(&chosen.user_name) {
            (chosen.user_file, chosen.user) = (file.to_owned(), user.clone());
        }
        Ok(chosen)
    }

    fn of_pod(environment: &Environment) -> Result<Self, Error> {
        let host = environment.variable("KUBERNETES_SERVICE_HOST");
        let address = host.zip(environment.variable("KUBERNETES_SERVICE_PORT"));
        let token = environment.service_account.join("token");
        let Some((host, port)) = address.filter(|_| token.is_file()) else {
            let problem = "no cluster is configured: the kubeconfig has no current context";
            return Err(Error::new(ErrorKind::NoCluster, problem));
        };
        let impersonates = |name: &&str| environment.variable(name).is_some();
        if let Some(name) = ["HELM_KUBEASUSER", "HELM_KUBEASGROUPS"]
            .into_iter()
            .find(impersonates)
        {
            return Err(Error::config(format!(
                "with {name} set, helm does not use the pod's ServiceAccount: unset it, or give a kubeconfig"
            )));
        }
        let mut chosen = Self::default();
        chosen.cluster.server = Some(match host.contains(':') {
            true => format!("https://[{host}]:{port}"),
            false => format!("https://{host}:{port}"),
        });
        let authority = environment.service_account.join("ca.crt");
        chosen.cluster.certificate_authority = Some(authority.display().to_string());
        chosen.user.token_file = Some(token.display().to_string());
        Ok(chosen)
    }

    fn apply_overrides(&mut self, environment: &Environment) {
        let owned = |name| environment.variable(name).map(str::to_owned);
        let (cluster, user) = (&mut self.cluster, &mut self.user);
        let (server, server_name) = (
            owned("HELM_KUBEAPISERVER"),
            owned("HELM_KUBETLS_SERVER_NAME"),
        );
        if server.is_some() || server_name.is_some() {
            cluster.tls_server_name = server_name;
        }
        cluster.server = server.or(cluster.server.take());
        let authority = environment.authority_override();
        let is_insecure = matches!(
            environment.variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY"),
            Some("1" | "t" | "T" | "true" | "True" | "TRUE")
        );
        if is_insecure || authority.is_some() {
            cluster.insecure_skip_tls_verify = Some(is_insecure);
            cluster.certificate_authority = authority.map(|path| path.display().to_string());
            cluster.certificate_authority_data = None;
            self.cluster_file = PathBuf::new();
        }
        if let Some(token) = owned("HELM_KUBETOKEN") {
            (user.token, user.token_file) = (Some(token.into()), None);
        }
        user.impersonate = owned("HELM_KUBEASUSER").or(user.impersonate.take());
        if let Some(groups) = environment.variable("HELM_KUBEASGROUPS") {
            let groups = groups.trim_matches([',', ' ']).split(',');
            user.impersonate_groups = Some(groups.map(str::to_owned).collect());
        }
    }

    fn into_config(self, name: &str, environment: &Environment) -> Result<Config, Error> {
        let cluster = &self.cluster;
        let authority = Pem::of(
            "certificate-authority",
            cluster.certificate_authority_data.as_deref(),
            cluster.certificate_authority.as_deref(),
            folder(&self.cluster_file),
        )?;
        let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
        let server = server_url(cluster, authority.is_some() || is_insecure)?;
        let proxies = Proxies::from_variables(|name| environment.variable(name));
        let proxy = match non_empty(cluster.proxy_url.as_deref()) {
            Some(url) => proxy::parse("proxy-url", url).map(Some),
            None => proxies.for_url(&server),
        };
        // client-go sends no credentials over plain HTTP.
        let (mut identity, mut login) = (None, Login::None);
        if server.scheme() == "https" {
            identity = self.identity()?;
            login = self.login(identity.is_some(), authority.as_ref(), proxies)?;
        }
        let address = &server[url::Position::BeforeHost..url::Position::AfterPath];
        Ok(Config {
            name: format!(
                "{name} at {}://{}",
                server.scheme(),
                address.trim_end_matches('/')
            )
            .into(),
            server_name: non_empty(cluster.tls_server_name.as_deref()).map(str::to_owned),
            proxy: proxy.map_err(Error::config)?,
            // On loopback, compression only costs time.
            compresses: cluster.disable_compression != Some(true) && !proxy::is_loopback(&server),
            impersonation: impersonation(&self.user)?,
            server,
            authority,
            is_insecure,
            identity,
            login,
        })
    }

    fn identity(&self) -> Result<Option<(Pem, Pem)>, Error> {
        let (user, folder) = (&self.user, folder(&self.user_file));
        let certificate = Pem::of(
            "client-certificate",
            user.client_certificate_data.as_deref(),
            user.client_certificate.as_deref(),
            folder,
        )?;
        let key_data = secret(user.client_key_data.as_ref());
        let key = Pem::of("client-key", key_data, user.client_key.as_deref(), folder)?;
        if certificate.is_some() && key.is_none() {
            return Err(Error::config(
                "the user has a client-certificate, but no client-key",
            ));
        }
        Ok(certificate.zip(key))
    }

    /// Credentials that the kubeconfig states win over those that must be fetched.
    fn login(
        &self,
        has_certificate: bool,
        authority: Option<&Pem>,
        proxies: Proxies,
    ) -> Result<Login, Error> {
        let (user, folder) = (&self.user, folder(&self.user_file));
        let token = secret(user.token.as_ref()).map(str::to_owned);
        if let Some(file) = non_empty(user.token_file.as_deref()) {
            let path = folder.join(file);
            return Ok(Login::TokenFile {
                path,
                fallback: token,
            });
        }
        if let Some(token) = token {
            return Ok(Login::Header(format!("Bearer {token}")));
        }
        if let Some(name) = non_empty(user.username.as_deref()) {
            let password = secret(user.password.as_ref()).unwrap_or_default();
            return Ok(Login::Header(basic(name, password)));
        }
        if let Some(provider) = &user.auth_provider {
            if provider.name != "oidc" {
                return Err(Error::config(format!(
                    "helm has no auth provider `{}`: use the cloud's exec plugin",
                    provider.name
                )));
            }
            return Ok(Login::Oidc(Oidc {
                kubeconfig: self.user_file.clone(),
                user: self.user_name.clone(),
                settings: provider.config.clone(),
                proxies,
            }));
        }
        let Some(exec) = user.exec.as_ref().filter(|_| !has_certificate) else {
            return Ok(Login::None);
        };
        let cluster = exec
            .provide_cluster_info
            .then(|| self.cluster_info(authority));
        Ok(Login::Plugin(Plugin::new(
            exec,
            folder,
            cluster.transpose()?,
        )?))
    }

    /// What a plugin with `provideClusterInfo` is told.
    fn cluster_info(&self, authority: Option<&Pem>) -> Result<serde_json::Value, Error> {
        let cluster = &self.cluster;
        let mut extensions = cluster.extensions.iter().flatten();
        let extension = extensions.find(|named| named.name == "client.authentication.k8s.io/exec");
        let authority = authority.map(Pem::read).transpose()?;
        let mut info = json!({
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": authority.map(|pem| STANDARD.encode(pem)),
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
            "config": extension.map(|named| &named.extension),
        });
        if let Some(fields) = info.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(info)
    }
}

/// An address without a scheme means plain HTTP to client-go, even beside settings for TLS.
fn server_url(cluster: &Cluster, has_tls_settings: bool) -> Result<Url, Error> {
    let text = non_empty(cluster.server.as_deref());
    let text = text.ok_or_else(|| Error::config("the kubeconfig has no server for its cluster"))?;
    let url = match text.contains("://") {
        true => Url::parse(text),
        false if has_tls_settings => {
            return Err(Error::config(format!(
                "the server's address must start with https://, as in https://{text}"
            )));
        }
        false => Url::parse(&format!("http://{text}")),
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Error::config("the server's address is not a URL such as https://HOST:PORT"))
}

fn impersonation(user: &AuthInfo) -> Result<HeaderMap, Error> {
    let named = |name: &str, value| (format!("impersonate-{name}"), value);
    let mut pairs = Vec::new();
    pairs.extend(user.impersonate.iter().map(|value| named("user", value)));
    pairs.extend(user.impersonate_uid.iter().map(|value| named("uid", value)));
    pairs.extend(
        user.impersonate_groups
            .iter()
            .flatten()
            .map(|value| named("group", value)),
    );
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let name = format!("extra-{}", path::segment(key));
        pairs.extend(values.iter().map(|value| named(&name, value)));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        let header = HeaderName::try_from(&name)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        let (name, value) =
            header.ok_or_else(|| Error::config(format!("{name} cannot be sent as a header")))?;
        headers.append(name, value);
    }
    Ok(headers)
}

/// The value of an `Authorization` header.
pub(crate) fn basic(name: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{name}:{password}")))
}

fn secret(value: Option<&SecretString>) -> Option<&str> {
    non_empty(value.map(ExposeSecret::expose_secret))
}

pub(crate) fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
