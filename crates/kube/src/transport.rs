//! Connections to one API server, with current credentials. It knows no deadlines and no retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_net::tls::{self, Identity, Trust};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};
use url::{Position, Url};

use crate::config::basic;
use crate::{Config, Error};

/// Requests that come within this time share a failure to log in, so that a plugin that opens a
/// browser does not do so for each of them.
const FAILURE_LASTS: Duration = Duration::from_secs(5);
/// Finds out when the other end of a quiet watch is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Opens a stream to a server, directly or through a proxy.
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
type HttpClient = hyper_util::client::legacy::Client<HttpsConnector<Dialer>, Full<Bytes>>;

pub(crate) struct Transport {
    pub(crate) config: Config,
    user_agent: HeaderValue,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    failure: Option<(Instant, Error)>,
}

/// Credentials, and the pool of connections that were made with them.
pub(crate) struct Session {
    authorization: Option<HeaderValue>,
    certificates: (Trust, Option<Identity>),
    http: HttpClient,
    expires: Timestamp,
}

impl Session {
    pub(crate) fn has_same_credentials(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificates == other.certificates
    }
}

impl Transport {
    pub(crate) fn new(config: Config, program: &'static str) -> Self {
        let user_agent = format!("{program}/{}", env!("CARGO_PKG_VERSION"));
        Self {
            config,
            user_agent: user_agent
                .try_into()
                .unwrap_or(HeaderValue::from_static("davit")),
            state: tokio::sync::Mutex::default(),
        }
    }

    /// The current session. A new one is made if it has expired, or is the one that was `refused`.
    pub(crate) async fn session(
        &self,
        refused: Option<&Arc<Session>>,
    ) -> Result<Arc<Session>, Error> {
        let mut state = self.state.lock().await;
        if let Some(session) = &state.session
            && session.expires > Timestamp::now()
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, session))
        {
            return Ok(Arc::clone(session));
        }
        if let Some((at, error)) = &state.failure
            && at.elapsed() < FAILURE_LASTS
        {
            return Err(error.clone());
        }
        match self.log_in(state.session.as_deref()).await {
            Ok(session) => Ok(Arc::clone(state.session.insert(Arc::new(session)))),
            Err(error) => Err(state.failure.insert((Instant::now(), error)).1.clone()),
        }
    }

    async fn log_in(&self, previous: Option<&Session>) -> Result<Session, Error> {
        let config = &self.config;
        let trust = config.trust()?;
        let credentials = config.login.fetch().await?;
        let identity = match &config.identity {
            Some((certificate, key)) => Some(Identity {
                certificate: certificate.read()?,
                key: key.read()?,
            }),
            None => credentials.identity,
        };
        let certificates = (trust, identity);
        let http = match previous.filter(|previous| previous.certificates == certificates) {
            Some(previous) => previous.http.clone(),
            None => {
                let tls = tls::client_config(&certificates.0, certificates.1.as_ref());
                let server_name = config.server_name.as_deref();
                http_client(
                    tls.map_err(Error::config)?,
                    server_name,
                    config.proxy.clone(),
                )?
            }
        };
        let authorization = credentials.authorization.map(|text| {
            let mut value = HeaderValue::try_from(text).map_err(|_| {
                Error::config("the token holds a line break or a control character")
            })?;
            value.set_sensitive(true);
            Ok(value)
        });
        Ok(Session {
            authorization: authorization.transpose()?,
            certificates,
            http,
            expires: credentials.expires,
        })
    }

    /// Sends a request whose URI is a path, and waits for the head of the answer.
    pub(crate) async fn send(
        &self,
        session: &Session,
        request: &Request<Bytes>,
    ) -> Result<Response<Incoming>, Error> {
        let server = &self.config.server;
        let base = server[Position::BeforeHost..Position::AfterPath].trim_end_matches('/');
        let uri = format!("{}://{base}{}", server.scheme(), request.uri());
        let mut request = request.clone().map(Full::new);
        *request.uri_mut() = uri.parse().map_err(Error::protocol)?;
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, self.user_agent.clone());
        headers.extend(self.config.impersonation.clone());
        headers.extend(
            session
                .authorization
                .clone()
                .map(|value| (AUTHORIZATION, value)),
        );
        session.http.request(request).await.map_err(|cause| {
            let mut error = Error::of_connection(&cause);
            error.had_no_effect = cause.is_connect();
            error
        })
    }
}

pub(crate) fn http_client(
    tls: ClientConfig,
    server_name: Option<&str>,
    proxy: Option<Url>,
) -> Result<HttpClient, Error> {
    let dialer = dialer(&tls, proxy)?;
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = server_name {
        let name = ServerName::try_from(name.to_owned())
            .map_err(|_| Error::config(format!("tls-server-name `{name}` is not a host's name")))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(
        hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(https.enable_http1().wrap_connector(dialer)),
    )
}

fn dialer(tls: &ClientConfig, proxy: Option<Url>) -> Result<Dialer, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    let Some(proxy) = proxy else {
        return Ok(Dialer::new(
            tcp.map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        ));
    };
    let (host, port) = (
        proxy.host_str().unwrap_or_default(),
        proxy.port_or_known_default().unwrap_or(1080),
    );
    let address: Uri = format!("{}://{host}:{port}", proxy.scheme())
        .parse()
        .map_err(Error::config)?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = (!proxy.username().is_empty()).then(|| {
        (
            decode(proxy.username()),
            decode(proxy.password().unwrap_or_default()),
        )
    });
    if proxy.scheme().starts_with("socks") {
        let mut socks = SocksV5::new(address, tcp);
        if let Some((name, password)) = login {
            socks = socks.with_auth(name, password);
        }
        return Ok(Dialer::new(
            socks
                .map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        ));
    }
    // As in Go, an HTTPS proxy is verified with the server's settings.
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls.clone())
        .https_or_http();
    let mut tunnel = Tunnel::new(address, https.enable_http1().wrap_connector(tcp));
    if let Some((name, password)) = login {
        tunnel = tunnel.with_auth(basic(&name, &password).try_into().map_err(Error::config)?);
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}
