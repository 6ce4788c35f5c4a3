//! A Kubernetes client that trusts what kubectl and helm trust.
//!
//! Small clusters often serve one self-signed certificate, and name it as the authority too. Go
//! accepts that; rustls refuses an authority as a server's certificate.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tower::{BoxError, ServiceBuilder};

/// The client for `config`. Call it within a tokio runtime. It makes no request.
pub fn client(config: Config) -> Result<Client, kube::Error> {
    let host = config
        .tls_server_name
        .as_deref()
        .or(config.cluster_url.host());
    let name =
        host.and_then(|host| ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok());
    let is_direct = config.proxy_url.is_none() && !config.accept_invalid_certs;
    let trusted = config.root_cert.as_deref().unwrap_or_default();
    match name
        .filter(|_| is_direct)
        .and_then(|name| Some((Pinned::new(trusted, &name)?, name)))
    {
        Some((verifier, name)) => with_verifier(config, name, verifier),
        None => Client::try_from(config),
    }
}

fn with_verifier(
    config: Config,
    name: ServerName<'static>,
    verifier: Pinned,
) -> Result<Client, kube::Error> {
    let mut tls = config.rustls_client_config()?;
    tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    let https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            HttpClient::builder(TokioExecutor::new())
                .build(https.enable_http1().wrap_connector(tcp)),
        );
    Ok(Client::new(service, config.default_namespace))
}

/// Accepts the trusted certificates that name the server themselves, whatever their dates, and
/// otherwise verifies as usual. The server must still prove that it holds the key.
#[derive(Debug)]
struct Pinned {
    certificates: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Pinned {
    /// `None` unless one of `trusted` names the server.
    fn new(trusted: &[Vec<u8>], server: &ServerName<'_>) -> Option<Self> {
        let trusted = trusted.iter().cloned().map(CertificateDer::from);
        let names_server = |der: &CertificateDer<'_>| {
            ParsedCertificate::try_from(der)
                .is_ok_and(|parsed| verify_server_name(&parsed, server).is_ok())
        };
        let certificates: Vec<_> = trusted.clone().filter(names_server).collect();
        certificates.first()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider)
            .build()
            .ok()?;
        Some(Self {
            certificates,
            usual,
        })
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificates.iter().any(|pinned| pinned == presented) {
            return Ok(ServerCertVerified::assertion());
        }
        self.usual
            .verify_server_cert(presented, intermediates, server, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    use super::*;

    fn authority(name: &str) -> Vec<u8> {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap()
            .der()
            .to_vec()
    }

    #[test]
    fn only_the_very_certificate_that_is_trusted_passes_for_the_server_it_names() {
        let server = ServerName::try_from("127.0.0.1").unwrap();
        let trusted = [authority("127.0.0.1"), authority("elsewhere.invalid")];
        let verifier = Pinned::new(&trusted, &server).unwrap();
        let passes = |der: &[u8]| {
            verifier
                .verify_server_cert(&der.into(), &[], &server, &[], UnixTime::now())
                .is_ok()
        };
        assert!(passes(&trusted[0]));
        assert!(!passes(&trusted[1]));
        assert!(!passes(&authority("127.0.0.1")));
        assert!(Pinned::new(&trusted[1..], &server).is_none());
    }
}
