//! HTTP with retries, size limits, and credentials that stay with their host.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::blocking::{Client, Response};
use reqwest::header::{self, HeaderMap};
use reqwest::{Certificate, Identity, NoProxy, Proxy};
use url::{Host, Url};

use crate::credentials::{percent_decoded, shown, without_credentials};
use crate::once::Outcomes;
use crate::settings::Environment;
use crate::{Error, Result};

const MOST_REDIRECTS: usize = 10;
const DEFAULT_RETRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For the answer to start, and for each piece of it after that.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
/// The largest answer. The largest public indexes have about 30 MiB.
pub(crate) const SIZE_LIMIT: u64 = 256 << 20;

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

/// An `Authorization` header, and the one server that may see it.
#[derive(Clone)]
pub(crate) struct Authorization {
    pub(crate) server: Url,
    pub(crate) header: String,
}

impl Authorization {
    pub(crate) fn basic(server: &Url, username: &str, password: &str) -> Self {
        Self {
            server: server.clone(),
            header: format!(
                "Basic {}",
                STANDARD.encode(format!("{username}:{password}"))
            ),
        }
    }

    /// The user and password that are written into `url`.
    pub(crate) fn of(url: &Url) -> Option<Self> {
        let password = url.password().unwrap_or_default();
        (!url.username().is_empty() || !password.is_empty()).then(|| {
            Self::basic(
                url,
                &percent_decoded(url.username()),
                &percent_decoded(password),
            )
        })
    }

    fn is_for(&self, url: &Url) -> bool {
        let upgraded = url.scheme() == "https"
            && url.host() == self.server.host()
            && (url.port(), self.server.port()) == (None, None);
        upgraded || url.origin() == self.server.origin()
    }
}

pub(crate) struct Request<'a> {
    pub(crate) url: &'a Url,
    pub(crate) tls: &'a Tls,
    pub(crate) authorization: Option<&'a Authorization>,
    pub(crate) headers: &'a [(&'a str, &'a str)],
    /// Makes it a POST, which follows no redirect.
    pub(crate) form: Option<&'a [(&'a str, &'a str)]>,
}

impl<'a> Request<'a> {
    pub(crate) fn get(
        url: &'a Url,
        tls: &'a Tls,
        authorization: Option<&'a Authorization>,
    ) -> Self {
        Self {
            url,
            tls,
            authorization,
            headers: &[],
            form: None,
        }
    }
}

/// A whole answer, of any status that is not worth another try.
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) body: Vec<u8>,
    /// Where it came from, after redirects.
    pub(crate) url: Url,
    headers: HeaderMap,
    authorized: bool,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Turns a refusal into an error. `how_to_log_in` is shown when no credentials were sent.
    pub(crate) fn success(self, how_to_log_in: &str) -> Result<Self> {
        let url = shown(&self.url);
        match self.status {
            200..300 => Ok(self),
            status @ (401 | 403) => {
                let advice = match self.authorized {
                    true => "the credentials are wrong, or do not allow this",
                    false => how_to_log_in,
                };
                Err(Error::Denied {
                    url,
                    status,
                    advice: advice.to_owned(),
                })
            }
            404 | 410 => Err(Error::NotFound(format!(
                "{url} does not exist ({})",
                self.status
            ))),
            status => Err(Error::Download {
                url,
                cause: format!("the server answered {status}"),
            }),
        }
    }
}

/// Why one attempt at a request failed.
enum Failure {
    /// It is worth another try, after this long if the server said so.
    Transient(String, Option<Duration>),
    Permanent(String),
    NotTls,
}

/// Clients by TLS settings. None is built before the first request.
pub(crate) struct Http {
    clients: Outcomes<Tls, Client>,
    retries: usize,
    /// For `http`, for `https`, and the exceptions.
    proxies: [Option<String>; 3],
}

impl Http {
    pub(crate) fn new(env: &Environment) -> Self {
        let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_lowercase()));
        let retries = env
            .get("HELMFILE_REPO_RETRIES")
            .and_then(|count| count.parse().ok());
        Self {
            clients: Outcomes::default(),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            proxies: ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
                .map(|name| either_case(name).map(str::to_owned)),
        }
    }

    pub(crate) fn send(&self, request: &Request<'_>) -> Result<Answer> {
        let client = self
            .clients
            .get(request.tls.clone(), || self.client(request.tls))?;
        let url = shown(request.url);
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .with_max_times(self.retries)
            .with_jitter();
        let mut pauses = backoff.build();
        let mut tries = 0;
        loop {
            tries += 1;
            tracing::debug!("downloading {url}");
            let cause = match (attempt(&client, request), pauses.next()) {
                (Ok(answer), _) => return Ok(answer),
                (Err(Failure::Transient(cause, asked)), Some(pause)) => {
                    tracing::debug!("trying {url} again: {cause}");
                    std::thread::sleep(asked.unwrap_or(pause).min(LONGEST_PAUSE));
                    continue;
                }
                (Err(Failure::NotTls), _) => return Err(Error::NotTls { url }),
                (Err(Failure::Transient(cause, _)), None) if tries > 1 => {
                    format!("{cause} (tried {tries} times)")
                }
                (Err(Failure::Transient(cause, _) | Failure::Permanent(cause)), _) => cause,
            };
            return Err(Error::Download { url, cause });
        }
    }

    fn client(&self, tls: &Tls) -> Result<Client> {
        let read = |path: &PathBuf| fs::read(path).map_err(Error::file("read", path));
        let mut builder = Client::builder()
            // Some repositories answer only clients whose name starts like helm's.
            .user_agent(concat!("Helm/3 davit/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(SILENCE_TIMEOUT)
            .tls_danger_accept_invalid_certs(tls.insecure)
            .no_proxy();
        if let Some(proxy) = self.proxy()? {
            builder = builder.proxy(proxy);
        }
        if let Some(path) = &tls.ca_file {
            let authorities = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            if authorities.is_empty() {
                return Err(Error::in_file(path, "it holds no certificate in PEM"));
            }
            builder = builder.tls_certs_only(authorities);
        }
        if let (Some(certificate), Some(key)) = (&tls.cert_file, &tls.key_file) {
            let pem = [read(key)?, read(certificate)?].join(&b'\n');
            let cause = "this and the key file are not a certificate and its key in PEM";
            builder = builder.identity(
                Identity::from_pem(&pem).map_err(|_| Error::in_file(certificate, cause))?,
            );
        }
        builder
            .build()
            .map_err(|cause| Error::invalid("cannot set up TLS", root_cause(&cause)))
    }

    /// As in Go, loopback addresses are never proxied.
    fn proxy(&self) -> Result<Option<Proxy>> {
        let parse = |text: &String| {
            let full = if text.contains("://") {
                text.clone()
            } else {
                format!("http://{text}")
            };
            Url::parse(&full).map_err(|cause| Error::invalid("HTTP_PROXY or HTTPS_PROXY", cause))
        };
        let [plain, secure, exceptions] = &self.proxies;
        let (plain, secure) = (
            plain.as_ref().map(parse).transpose()?,
            secure.as_ref().map(parse).transpose()?,
        );
        if plain.is_none() && secure.is_none() {
            return Ok(None);
        }
        let exceptions = exceptions.as_deref().unwrap_or_default().replace("*.", ".");
        let choose = move |url: &Url| match url.scheme() {
            _ if is_loopback(url) => None,
            "https" => secure.clone(),
            _ => plain.clone(),
        };
        Ok(Some(
            Proxy::custom(choose).no_proxy(NoProxy::from_string(&exceptions)),
        ))
    }
}

fn attempt(client: &Client, request: &Request<'_>) -> Result<Answer, Failure> {
    let mut url = request.url.clone();
    let written = Authorization::of(&url);
    for _ in 0..=MOST_REDIRECTS {
        let _ = url.set_password(None).and_then(|()| url.set_username(""));
        let mut builder = match request.form {
            Some(form) => client.post(url.clone()).form(form),
            None => client.get(url.clone()),
        };
        for (name, value) in request.headers {
            builder = builder.header(*name, *value);
        }
        let authorization = request
            .authorization
            .into_iter()
            .chain(&written)
            .find(|a| a.is_for(&url));
        if let Some(authorization) = authorization {
            builder = builder.header(header::AUTHORIZATION, &authorization.header);
        }
        let response = builder.send().map_err(transport_failure)?;
        let header = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        match (response.status().as_u16(), header(header::LOCATION)) {
            (301..=303 | 307 | 308, Some(location)) if request.form.is_none() => {
                url = url
                    .join(location)
                    .map_err(|cause| Failure::Permanent(format!("a bad redirect: {cause}")))?;
            }
            (408 | 429 | 500 | 502..=504, _) => {
                let asked = header(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
                let cause = format!("the server answered {}", response.status());
                return Err(Failure::Transient(cause, asked.map(Duration::from_secs)));
            }
            _ => return read(response, url, authorization.is_some()),
        }
    }
    Err(Failure::Permanent("too many redirects".to_owned()))
}

fn read(response: Response, url: Url, authorized: bool) -> Result<Answer, Failure> {
    let too_large = || {
        Failure::Permanent(format!(
            "it is larger than the limit of {} MiB",
            SIZE_LIMIT >> 20
        ))
    };
    if response.content_length() > Some(SIZE_LIMIT) {
        return Err(too_large());
    }
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let mut body = Vec::new();
    if let Err(cause) = response.take(SIZE_LIMIT + 1).read_to_end(&mut body) {
        let cause = format!(
            "the transfer broke off after {} bytes: {}",
            body.len(),
            root_cause(&cause)
        );
        return Err(Failure::Transient(cause, None));
    }
    if body.len() as u64 > SIZE_LIMIT {
        return Err(too_large());
    }
    Ok(Answer {
        status,
        body,
        url,
        headers,
        authorized,
    })
}

fn transport_failure(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = root_cause(&error);
    // rustls' errors reach here only as text inside I/O errors.
    if cause.contains("InvalidContentType") {
        Failure::NotTls
    } else if cause.contains("invalid peer certificate") {
        Failure::Permanent(format!(
            "{cause}; name its authority in the repository's caFile"
        ))
    } else if cause.contains("fatal alert") || error.is_builder() {
        Failure::Permanent(cause)
    } else {
        Failure::Transient(cause, None)
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text)
        .map_err(|cause| Error::invalid(without_credentials(text), format!("not a URL: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_for_one_scheme_host_and_port() {
        let is_for = |server: &str, url: &str| {
            Authorization::basic(&Url::parse(server).unwrap(), "u", "p")
                .is_for(&Url::parse(url).unwrap())
        };
        assert!(is_for("https://h.test/a", "https://h.test:443/b"));
        assert!(is_for("http://h.test/", "https://h.test/"));
        assert!(!is_for("https://h.test/", "http://h.test/"));
        assert!(!is_for("https://h.test/", "https://h.test:8443/"));
        assert!(!is_for("https://h.test/", "https://cdn.h.test/"));
    }
}
