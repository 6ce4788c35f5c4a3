//! The `oidc` auth provider.
//!
//! Many issuers take each refresh token only once. So davit and helm share the tokens through the
//! kubeconfig: davit reads the file again before it refreshes, and saves what it gets.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use davit_net::proxy::Proxies;
use davit_net::tls::{self, Trust};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{Credentials, unauthorized};
use crate::config::{Pem, basic, folder};
use crate::kubeconfig::{self, non_empty};
use crate::{Error, transport};

/// A token counts as expired this much earlier, as in client-go.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(20);

/// Two contexts may have one user, whose refresh token must not be spent twice.
static REFRESHING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

type Settings = HashMap<String, String>;

#[derive(Clone)]
pub(crate) struct Oidc {
    /// The file that has the user.
    pub(crate) kubeconfig: PathBuf,
    pub(crate) user: String,
    /// The provider's `config`, as it was when the file was first read.
    pub(crate) settings: Settings,
    pub(crate) proxies: Proxies,
}

impl Oidc {
    pub(super) async fn fetch(&self) -> Result<Credentials, Error> {
        // A task of its own saves the new tokens even if the request that wanted them is dropped.
        let task = tokio::spawn(self.clone().read_or_refresh());
        task.await.map_err(unauthorized)?
    }

    async fn read_or_refresh(mut self) -> Result<Credentials, Error> {
        let _refreshing = REFRESHING.lock().await;
        let mut file = kubeconfig::read(&self.kubeconfig).unwrap_or_default();
        if let Some(saved) = settings_in(&mut file, &self.user) {
            self.settings = saved.clone();
        }
        let saved = self.setting("id-token").map(credentials);
        if let Some(saved) = saved.filter(|saved| saved.expires > Timestamp::now()) {
            return Ok(saved);
        }
        let answer = tokio::time::timeout(DEADLINE, self.refresh()).await;
        let answer = answer.unwrap_or_else(|_| Err(unauthorized("the issuer does not answer")));
        let failed = |cause: &str| unauthorized(format!("cannot refresh the OIDC token: {cause}"));
        let answer = answer.map_err(|error| failed(error.message()))?;
        let token = non_empty(answer["id_token"].as_str());
        let token = token.ok_or_else(|| failed("the issuer sent no id_token"))?;
        if let Err(cause) = self.save(token, non_empty(answer["refresh_token"].as_str())) {
            tracing::warn!(
                "the new OIDC tokens are not saved, so you may have to log in again: {cause}"
            );
        }
        Ok(credentials(token))
    }

    fn setting(&self, name: &str) -> Option<&str> {
        non_empty(self.settings.get(name).map(String::as_str))
    }

    async fn refresh(&self) -> Result<Value, Error> {
        let required = |name| {
            let missing = || unauthorized(format!("the kubeconfig has no {name}; log in again"));
            self.setting(name).ok_or_else(missing)
        };
        let (issuer, client) = (required("idp-issuer-url")?, required("client-id")?);
        let grant = [
            ("grant_type", "refresh_token"),
            ("refresh_token", required("refresh-token")?),
        ];
        let metadata = format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        );
        let metadata = self.ask(http::Request::get(metadata), &[]).await?;
        let post = || {
            http::Request::post(metadata["token_endpoint"].as_str().unwrap_or_default())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        };
        // An issuer takes the client's name and secret either in a header or in the form.
        let secret = self.setting("client-secret");
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let header = basic(&escape(client), &escape(secret.unwrap_or_default()));
        if let Ok(answer) = self.ask(post().header(AUTHORIZATION, header), &grant).await {
            return Ok(answer);
        }
        let mut form = grant.to_vec();
        form.push(("client_id", client));
        form.extend(secret.map(|secret| ("client_secret", secret)));
        self.ask(post(), &form).await
    }

    async fn ask(
        &self,
        request: http::request::Builder,
        form: &[(&str, &str)],
    ) -> Result<Value, Error> {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        let request = request.body(Full::from(body)).map_err(unauthorized)?;
        let url = Url::parse(&request.uri().to_string()).map_err(unauthorized)?;
        let name = "idp-certificate-authority";
        let (data, file) = (
            self.setting("idp-certificate-authority-data"),
            self.setting(name),
        );
        let trust = match Pem::of(name, data, file, "".as_ref())? {
            Some(pem) => Trust::Authorities(pem.read()?),
            None => Trust::System,
        };
        let tls = tls::client_config(&trust, None).map_err(unauthorized)?;
        let proxy = self.proxies.for_url(&url).map_err(unauthorized)?;
        let response = transport::http_client(tls, None, proxy)?
            .request(request)
            .await;
        let (head, body) = response
            .map_err(|cause| Error::of_connection(&cause))?
            .into_parts();
        let body = body
            .collect()
            .await
            .map_err(|cause| Error::of_connection(&cause))?;
        let answer: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        match answer["error"].as_str() {
            None if head.status.is_success() => Ok(answer),
            None => Err(unauthorized(format!("the issuer answered {}", head.status))),
            Some(code) => Err(unauthorized(format!(
                "the issuer says {code}; log in again"
            ))),
        }
    }

    /// Replaces the file in one step, so that a helm that reads it meanwhile finds it whole.
    fn save(&self, id_token: &str, refresh_token: Option<&str>) -> Result<(), tower::BoxError> {
        let path = fs_err::canonicalize(&self.kubeconfig)?;
        let mut file = kubeconfig::read(&path)?;
        let settings =
            settings_in(&mut file, &self.user).ok_or("the user has left the kubeconfig")?;
        settings.insert("id-token".into(), id_token.into());
        settings.extend(refresh_token.map(|token| ("refresh-token".into(), token.into())));
        let mut new = tempfile::NamedTempFile::new_in(folder(&path))?;
        new.write_all(serde_saphyr::to_string(&file)?.as_bytes())?;
        new.as_file()
            .set_permissions(fs_err::metadata(&path)?.permissions())?;
        new.persist(&path)?;
        Ok(())
    }
}

fn settings_in<'a>(file: &'a mut Kubeconfig, user: &str) -> Option<&'a mut Settings> {
    let named = file
        .auth_infos
        .iter_mut()
        .find(|named| named.name == user)?;
    Some(&mut named.auth_info.as_mut()?.auth_provider.as_mut()?.config)
}

/// A token whose expiry cannot be read counts as expired.
fn credentials(id_token: &str) -> Credentials {
    let expiry = || {
        let claims = URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?.trim_end_matches('='));
        let claims: Value = serde_json::from_slice(&claims.ok()?).ok()?;
        let expiry = Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?;
        expiry.checked_sub(MARGIN).ok()
    };
    Credentials {
        authorization: Some(format!("Bearer {id_token}")),
        identity: None,
        expires: expiry().unwrap_or(Timestamp::MIN),
    }
}
