//! Finding a repository by name or by address, among the declared ones and helm's own.

use super::{Login, Repository, Scope};
use crate::oci::host_of;
use crate::yaml::{self, Fields, Node};
use crate::{Error, Result, Sources, Tls};

impl Sources {
    /// Makes repositories known to every scope, as `helm repo add` would. The first of a name stays.
    pub fn declare(&self, repositories: impl IntoIterator<Item = Repository>) {
        let mut declared = self.declared.lock();
        for repository in repositories {
            declared
                .entry(repository.name.clone())
                .or_insert(repository);
        }
    }

    /// The scope's repositories that pass `test`, and then those of other scopes.
    fn declared(&self, scope: &Scope<'_>, test: impl Fn(&Repository) -> bool) -> Vec<Repository> {
        let elsewhere = self.declared.lock();
        scope
            .repositories
            .iter()
            .chain(elsewhere.values())
            .filter(|repository| test(repository))
            .cloned()
            .collect()
    }

    fn find(
        &self,
        scope: &Scope<'_>,
        test: impl Fn(&Repository) -> bool,
    ) -> Result<Option<Repository>> {
        match self.declared(scope, &test).into_iter().next() {
            None => Ok(self.helm_repositories()?.into_iter().find(test)),
            found => Ok(found),
        }
    }

    pub(crate) fn repository_named(&self, scope: &Scope<'_>, name: &str) -> Result<Repository> {
        let found = self.find(scope, |repository| repository.name == name)?;
        found
            .map(|repository| within(scope, repository))
            .ok_or_else(|| {
                let names = scope.repositories.iter().map(|repository| &repository.name);
                let near = names
                    .filter(|other| strsim::jaro_winkler(other, name) > 0.85)
                    .min();
                let advice = near.map_or_else(
                    || {
                        "declare it under `repositories`, or start a local chart's path with ./"
                            .to_owned()
                    },
                    |near| format!("did you mean `{near}`?"),
                );
                Error::NotFound(format!(
                    "there is no repository or folder named `{name}`; {advice}"
                ))
            })
    }

    /// The repository at `url`, with the login and TLS settings that are known for it.
    ///
    /// A login to a registry holds for its whole host, as it does after `helm registry login`.
    pub(crate) fn repository_at(&self, scope: &Scope<'_>, url: &str) -> Result<Repository> {
        let url = url.trim_end_matches('/');
        let is_it = |repository: &Repository| repository.url.trim_end_matches('/') == url;
        let found = if url.starts_with("oci://") {
            let on_host = self.declared(scope, |other| {
                other.is_oci() && host_of(&other.url) == host_of(url)
            });
            let nearest = on_host
                .iter()
                .find(|other| is_it(other))
                .or(on_host.first());
            let login = nearest
                .into_iter()
                .chain(&on_host)
                .find_map(|other| other.login.clone());
            nearest.map(|nearest| Repository {
                login,
                ..nearest.clone()
            })
        } else {
            self.find(scope, is_it)?
        };
        let url = url.to_owned();
        Ok(within(
            scope,
            Repository {
                url,
                ..found.unwrap_or_default()
            },
        ))
    }

    /// The user and the password, with references resolved and the password masked.
    pub(crate) fn credentials(&self, login: &Login) -> Result<(String, String)> {
        let username = self.expand_text(&login.username, &login.folder)?;
        let password = self.expand_text(&login.password, &login.folder)?;
        davit_exec::mask::register(&password);
        Ok((username, password))
    }

    /// Read anew each time, since a hook may have added one.
    fn helm_repositories(&self) -> Result<Vec<Repository>> {
        let path = self.env.helm_repositories();
        let Some(file) = yaml::read_if_present(&path)? else {
            return Ok(Vec::new());
        };
        let read = |entry: &Node| {
            let path = |key| entry.optional(key).map(|path| self.env.base_dir.join(path));
            Repository {
                name: entry.text("name").to_owned(),
                url: entry.text("url").to_owned(),
                login: entry.optional("username").map(|username| Login {
                    username: username.to_owned(),
                    password: entry.text("password").to_owned(),
                    folder: self.env.base_dir.clone(),
                }),
                pass_credentials: entry.text("pass_credentials_all") == "true",
                tls: Tls {
                    ca_file: path("caFile"),
                    cert_file: path("certFile"),
                    key_file: path("keyFile"),
                    insecure: entry.text("insecure_skip_tls_verify") == "true",
                },
                ..Repository::default()
            }
        };
        Ok(file.items("repositories").iter().map(read).collect())
    }
}

fn within(scope: &Scope<'_>, mut repository: Repository) -> Repository {
    repository.plain_http |= scope.plain_http;
    repository.tls.insecure |= scope.insecure;
    repository
}
