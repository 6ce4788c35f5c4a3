//! HTTP with retries, size limits, and credentials that stay with their host.

use std::io::Read;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_net::proxy::Proxies;
use reqwest::Proxy;
use reqwest::blocking::{Client, Response};
use reqwest::header::{self, HeaderMap};
use url::Url;

use crate::credentials::{percent_decoded, shown, without_credentials};
use crate::once::Outcomes;
use crate::settings::Environment;
use crate::{Error, Result, Tls};

const MOST_REDIRECTS: usize = 10;
const DEFAULT_RETRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For the answer to start, and for each piece of it after that.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
/// The largest answer. The largest public indexes have about 30 MiB.
pub(crate) const SIZE_LIMIT: u64 = 256 << 20;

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

/// Whether credentials that were sent to `from` follow a redirect to `to`. As in Go, they follow it
/// to a subdomain. Unlike there, the scheme and the port must stay the same.
pub(crate) fn is_same_site(from: &Url, to: &Url) -> bool {
    let is_subdomain = match (from.domain(), to.domain()) {
        (Some(from), Some(to)) => to
            .strip_suffix(from)
            .is_some_and(|rest| rest.ends_with('.')),
        _ => false,
    };
    from.origin() == to.origin()
        || (is_subdomain && (from.scheme(), from.port()) == (to.scheme(), to.port()))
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
    credentials: Credentials,
}

/// What became of a request's credentials.
#[derive(Clone, Copy)]
enum Credentials {
    None,
    Sent,
    /// They were for the first server, which redirected to another.
    LeftAtRedirect,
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
                let advice = match self.credentials {
                    Credentials::Sent => "the credentials are wrong, or do not allow this",
                    Credentials::LeftAtRedirect => {
                        "a redirect led here, and credentials do not follow one to another site; name this address instead"
                    }
                    Credentials::None => how_to_log_in,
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
    proxies: Proxies,
}

impl Http {
    pub(crate) fn new(env: &Environment) -> Self {
        let retries = env
            .get("HELMFILE_REPO_RETRIES")
            .and_then(|count| count.parse().ok());
        Self {
            clients: Outcomes::default(),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            proxies: Proxies::from_variables(|name| env.get(name)),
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
            let cause = match (attempt(&client, &self.proxies, request), pauses.next()) {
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
        let proxies = self.proxies.clone();
        let proxy_for = move |url: &Url| {
            let mut proxy = proxies.for_url(url).ok()??;
            // Go lets a SOCKS proxy resolve the name, which reqwest does only under this scheme.
            if proxy.scheme() == "socks5" {
                proxy.set_scheme("socks5h").ok()?;
            }
            Some(proxy)
        };
        Client::builder()
            // Some repositories answer only clients whose name starts like helm's.
            .user_agent(concat!("Helm/3 davit/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(SILENCE_TIMEOUT)
            .tls_backend_preconfigured(tls.client_config()?)
            .proxy(Proxy::custom(proxy_for))
            .build()
            .map_err(|cause| Error::invalid("cannot set up TLS", root_cause(&cause)))
    }
}

fn attempt(client: &Client, proxies: &Proxies, request: &Request<'_>) -> Result<Answer, Failure> {
    let mut url = request.url.clone();
    let written = Authorization::of(&url);
    let mut credentials = Credentials::None;
    for _ in 0..=MOST_REDIRECTS {
        let _ = url.set_password(None).and_then(|()| url.set_username(""));
        // A proxy whose address is wrong must not be passed by.
        proxies
            .for_url(&url)
            .map_err(|cause| Failure::Permanent(cause.to_string()))?;
        let mut builder = match request.form {
            Some(form) => client.post(url.clone()).form(form),
            None => client.get(url.clone()),
        };
        for (name, value) in request.headers {
            builder = builder.header(*name, *value);
        }
        let authorization =
            request.authorization.into_iter().chain(&written).find(|a| {
                a.is_for(&url) || (a.is_for(request.url) && is_same_site(request.url, &url))
            });
        credentials = match (authorization, credentials) {
            (Some(_), _) => Credentials::Sent,
            (None, Credentials::None) => Credentials::None,
            (None, _) => Credentials::LeftAtRedirect,
        };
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
            _ => return read(response, url, credentials),
        }
    }
    Err(Failure::Permanent("too many redirects".to_owned()))
}

fn read(response: Response, url: Url, credentials: Credentials) -> Result<Answer, Failure> {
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
        credentials,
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

    #[test]
    fn credentials_follow_a_redirect_only_to_a_subdomain() {
        let from = Url::parse("https://h.test/a").unwrap();
        let follows = |to: &str| is_same_site(&from, &Url::parse(to).unwrap());
        assert!(follows("https://eu.h.test/a"));
        for other in [
            "https://euh.test/",
            "http://eu.h.test/",
            "https://eu.h.test:8443/",
            "https://test/",
        ] {
            assert!(!follows(other), "{other}");
        }
    }
}
