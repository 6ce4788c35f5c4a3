//! Requests to one repository of a registry, logging in when it asks.

use davit_net::proxy::is_loopback;
use serde::Deserialize;
use url::Url;

use super::{Secret, host_of};
use crate::charts::PublishedChart;
use crate::credentials::shown;
use crate::http::{Answer, Authorization, Request, is_same_site, parse_url};
use crate::{Error, Repository, Result, Sources};

pub(super) struct Session<'a> {
    sources: &'a Sources,
    repository: &'a Repository,
    /// The chart's name within the registry.
    path: String,
    base: Url,
    authorization: Option<Authorization>,
    anonymous: bool,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'a> Session<'a> {
    pub(super) fn new(sources: &'a Sources, wanted: &'a PublishedChart) -> Result<Self> {
        let repository = &wanted.repository;
        let address = wanted.address();
        let (host, path) = address
            .trim_start_matches("oci://")
            .split_once('/')
            .unwrap_or_default();
        let host = if host == "docker.io" {
            "registry-1.docker.io"
        } else {
            host
        };
        let scheme = if repository.plain_http {
            "http"
        } else {
            "https"
        };
        Ok(Self {
            sources,
            repository,
            path: path.to_owned(),
            base: parse_url(&format!("{scheme}://{host}/v2/{path}/"))?,
            authorization: None,
            anonymous: true,
        })
    }

    pub(super) fn get(&mut self, link: &str, accept: &str) -> Result<Answer> {
        let mut answer = match self.send(link, accept) {
            // As in helm 3, a registry on this machine may do without TLS unannounced.
            Err(Error::NotTls { .. }) if is_loopback(&self.base) => {
                let _ = self.base.set_scheme("http");
                self.send(link, accept)?
            }
            other => other?,
        };
        // Only the registry itself may say where its credentials go.
        if answer.status == 401 && is_same_site(&self.base, &answer.url) {
            self.authorization =
                self.log_in(answer.header("www-authenticate").unwrap_or_default())?;
            if self.authorization.is_some() {
                answer = self.send(link, accept)?;
            }
        }
        self.success(answer)
    }

    fn send(&self, link: &str, accept: &str) -> Result<Answer> {
        let url = self
            .base
            .join(link)
            .map_err(|cause| Error::invalid(shown(&self.base), cause))?;
        let request = Request::get(&url, &self.repository.tls, self.authorization.as_ref());
        self.sources.http.send(&Request {
            headers: &[("accept", accept)],
            ..request
        })
    }

    fn success(&self, answer: Answer) -> Result<Answer> {
        answer.success("").map_err(|error| match error {
            Error::Denied { url, status, .. } => {
                let host = host_of(&self.repository.url);
                let advice = match self.anonymous {
                    true => format!(
                        "the chart is private or does not exist; give the repository a username and a password, \
                         or run `helm registry login {host}`"
                    ),
                    false => format!("the credentials for {host} are wrong, or do not allow this"),
                };
                Error::Denied { url, status, advice }
            }
            other => other,
        })
    }

    fn log_in(&mut self, challenge: &str) -> Result<Option<Authorization>> {
        let secret = self.sources.registry_secret(self.repository)?;
        self.anonymous = secret.is_none();
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        let token = match (secret, parameter(parameters, "realm")) {
            (Some(Secret::AccessToken(token)), _) => token,
            (secret, Some(realm)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.token(parse_url(realm)?, parameters, secret.as_ref())?
            }
            (Some(Secret::Password(user, password)), _) => {
                return Ok(Some(Authorization::basic(&self.base, &user, &password)));
            }
            _ => return Ok(None),
        };
        davit_exec::mask::register(&token);
        Ok(Some(Authorization {
            server: self.base.clone(),
            header: format!("Bearer {token}"),
        }))
    }

    fn token(&self, mut realm: Url, challenge: &str, secret: Option<&Secret>) -> Result<String> {
        if secret.is_some() && self.base.scheme() == "https" && realm.scheme() != "https" {
            let cause = format!(
                "the registry wants the credentials sent without TLS, to {}",
                shown(&realm)
            );
            return Err(Error::invalid(shown(&self.base), cause));
        }
        // A registry that mirrors another asks for the scope of the original.
        let own = format!("repository:{}:pull", self.path);
        let asked = parameter(challenge, "scope")
            .unwrap_or_default()
            .split_whitespace();
        let scopes: Vec<_> = std::iter::once(&*own)
            .chain(asked.filter(|scope| *scope != own))
            .collect();
        let joined = scopes.join(" ");
        let mut fields =
            Vec::from_iter(parameter(challenge, "service").map(|service| ("service", service)));
        let (mut form, mut authorization) = (None, None);
        if let Some(Secret::RefreshToken(token)) = secret {
            fields.extend([
                ("scope", &*joined),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "davit"),
            ]);
            form = Some(&*fields);
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", scope));
            realm
                .query_pairs_mut()
                .extend_pairs(scopes)
                .extend_pairs(&fields);
        }
        if let Some(Secret::Password(user, password)) = secret {
            authorization = Some(Authorization::basic(&realm, user, password));
        }
        let request = Request {
            form,
            ..Request::get(&realm, &self.repository.tls, authorization.as_ref())
        };
        let answer = self.success(self.sources.http.send(&request)?)?;
        let tokens = serde_json::from_slice::<Token>(&answer.body).ok();
        let token = tokens.and_then(|t| {
            t.token
                .into_iter()
                .chain(t.access_token)
                .find(|token| !token.is_empty())
        });
        token.ok_or_else(|| Error::invalid(shown(&realm), "the answer holds no token"))
    }
}

/// One value out of `realm="https://...",scope="a:pull,push"`.
fn parameter<'a>(mut parameters: &'a str, name: &str) -> Option<&'a str> {
    loop {
        let (key, rest) = parameters.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if key.trim_matches([',', ' ']).eq_ignore_ascii_case(name) {
            return Some(value);
        }
        parameters = rest;
    }
}
