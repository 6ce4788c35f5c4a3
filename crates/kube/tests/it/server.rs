//! A server on loopback that answers as it is told, and notes what it was asked.

use std::sync::{Arc, LazyLock};

use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, SignatureScheme};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A name that the servers' certificates have, and that only the tests' proxy resolves.
pub(crate) const HOST: &str = "api.corp.test";

/// A certificate and its key, in PEM.
pub(crate) struct Pair {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

pub(crate) struct Certificates {
    pub(crate) authority: String,
    /// Signed by the authority.
    pub(crate) signed: Pair,
    /// Its own authority.
    pub(crate) self_signed: Pair,
}

pub(crate) static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(|| {
    let params = |name: &str, is_authority| {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned(), HOST.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        if is_authority {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        params
    };
    let [root_key, signed_key, own_key] = [(); 3].map(|()| KeyPair::generate().unwrap());
    let mut root = params("authority", true);
    root.subject_alt_names.clear();
    let authority = root.self_signed(&root_key).unwrap().pem();
    let signed = params("signed", false).signed_by(&signed_key, &Issuer::new(root, root_key));
    Certificates {
        authority,
        signed: Pair {
            certificate: signed.unwrap().pem(),
            key: signed_key.serialize_pem(),
        },
        self_signed: Pair {
            certificate: params("own", true).self_signed(&own_key).unwrap().pem(),
            key: own_key.serialize_pem(),
        },
    }
});

#[derive(Clone, Debug)]
pub(crate) struct Asked {
    pub(crate) method: Method,
    /// With its query.
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    /// The name that the client gave in the handshake.
    pub(crate) server_name: Option<String>,
    pub(crate) has_certificate: bool,
}

impl Asked {
    /// The values of a header, joined by commas.
    pub(crate) fn header(&self, name: &str) -> String {
        let values = self.headers.get_all(name).iter();
        Vec::from_iter(values.map(|value| value.to_str().unwrap())).join(",")
    }
}

pub(crate) enum Reply {
    Answer(Response<Full<Bytes>>),
    /// Closes the connection.
    Hangup,
    /// Keeps the connection open, and says nothing.
    Silence,
}

impl Reply {
    pub(crate) fn json(code: u16, body: &Value) -> Self {
        let head = Response::builder()
            .status(code)
            .header("content-type", "application/json");
        Self::Answer(head.body(body.to_string().into()).unwrap())
    }

    pub(crate) fn ok() -> Self {
        Self::json(
            200,
            &json!({"kind": "SecretList", "apiVersion": "v1", "items": []}),
        )
    }

    pub(crate) fn status(code: u16, message: &str) -> Self {
        let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message});
        Self::json(code, &status)
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        if let Self::Answer(response) = &mut self {
            response.headers_mut().insert(name, value.parse().unwrap());
        }
        self
    }
}

pub(crate) struct Server {
    pub(crate) port: u16,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    pub(crate) async fn start(reply: impl FnMut(&Asked) -> Reply + Send + 'static) -> Self {
        Self::with_certificate(&CERTIFICATES.signed, reply).await
    }

    /// Gives these replies in turn, and succeeds from then on.
    pub(crate) async fn replying<const N: usize>(replies: [Reply; N]) -> Self {
        let mut replies = replies.into_iter();
        Self::start(move |_| replies.next().unwrap_or_else(Reply::ok)).await
    }

    /// It also speaks plain HTTP, on the same port.
    pub(crate) async fn with_certificate(
        pair: &Pair,
        reply: impl FnMut(&Asked) -> Reply + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (asked, reply) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(reply));
        let log = Arc::clone(&asked);
        let handler: Handler = Arc::new(move |request| {
            log.lock().push(request.clone());
            reply.lock()(&request)
        });
        let acceptor = acceptor(pair);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, handler) = (acceptor.clone(), Arc::clone(&handler));
                tokio::spawn(async move {
                    let mut first = [0];
                    if stream.peek(&mut first).await.is_ok() && first[0].is_ascii_uppercase() {
                        serve(stream, None, false, handler).await;
                    } else if let Ok(stream) = acceptor.accept(stream).await {
                        let session = stream.get_ref().1;
                        let name = session.server_name().map(str::to_owned);
                        let has_certificate = session.peer_certificates().is_some();
                        serve(stream, name, has_certificate, handler).await;
                    }
                });
            }
        });
        Self { port, asked }
    }

    pub(crate) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The requests since the last call.
    pub(crate) fn take(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock())
    }
}

type Handler = Arc<dyn Fn(Asked) -> Reply + Send + Sync>;

async fn serve(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    server_name: Option<String>,
    has_certificate: bool,
    handler: Handler,
) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let (server_name, handler) = (server_name.clone(), Arc::clone(&handler));
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(|_| "no body")?.to_bytes();
            match handler(Asked {
                method: head.method,
                path: head.uri.to_string(),
                headers: head.headers,
                body: String::from_utf8_lossy(&body).into_owned(),
                server_name,
                has_certificate,
            }) {
                Reply::Answer(response) => Ok(response),
                Reply::Hangup => Err("hangs up"),
                Reply::Silence => std::future::pending().await,
            }
        }
    });
    let connection = hyper::server::conn::http1::Builder::new();
    // A connection that breaks is what some tests are about.
    let _ = connection
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

fn acceptor(pair: &Pair) -> tokio_rustls::TlsAcceptor {
    let certificate = CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(Arc::new(AnyClient))
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
}

/// Asks for a certificate, and takes any or none.
#[derive(Debug)]
struct AnyClient;

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        rustls::crypto::aws_lc_rs::default_provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
