//! TLS settings that accept what Go's accept.
//!
//! Small servers often have one self-signed certificate, which is also named as their authority.
//! And `openssl x509 -req` long made client certificates of X.509 version 1. Go takes both, and
//! rustls by itself takes neither.

use std::sync::Arc;

pub use rustls::ClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

/// Which servers are believed.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Trust {
    /// Those that the system's authorities vouch for.
    #[default]
    System,
    /// Those that the certificates in this PEM text vouch for, or that present one of them.
    Authorities(Vec<u8>),
    /// Any.
    Insecure,
}

/// A client's certificate and its key, each as PEM text.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    /// The certificate, followed by any intermediate ones.
    pub certificate: Vec<u8>,
    /// The private key.
    pub key: Vec<u8>,
}

/// Certificates or keys that cannot be used. No variant quotes them.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The authorities.
    #[error("the certificate authority holds no certificate in PEM")]
    Authorities,
    /// The client's certificate.
    #[error("the client certificate holds no certificate in PEM")]
    Certificate,
    /// The client's key.
    #[error("the client key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")]
    Key,
    /// The system's authorities, or TLS itself.
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

/// The settings for a client. It offers no application protocol, and so gets HTTP/1.1.
pub fn client_config(trust: &Trust, identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier: Arc<dyn ServerCertVerifier> = match trust {
        Trust::System => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
        Trust::Authorities(pem) => Arc::new(Pinned::new(pem, provider.clone())?),
        Trust::Insecure => Arc::new(Unverified(provider.clone())),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let Some(identity) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = certificates(&identity.certificate);
    if chain.is_empty() {
        return Err(Error::Certificate);
    }
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| Error::Key)?;
    let key = provider.key_provider.load_private_key(key);
    // Unlike `with_client_auth_cert`, this does not parse the certificate.
    let certified = CertifiedKey::new(chain, key.map_err(|_| Error::Key)?);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// Accepts a trusted certificate itself for the servers that it names, whatever its dates, and
/// otherwise verifies as usual. The server must still prove that it holds the key.
#[derive(Debug)]
struct Pinned {
    trusted: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Pinned {
    fn new(pem: &[u8], provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        let trusted = certificates(pem);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build();
        Ok(Self {
            trusted,
            usual: usual.map_err(|_| Error::Authorities)?,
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
        if self.trusted.iter().any(|trusted| trusted == presented) {
            verify_server_name(&ParsedCertificate::try_from(presented)?, server)?;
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

/// `insecure-skip-tls-verify`.
#[derive(Debug)]
struct Unverified(Arc<CryptoProvider>);

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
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
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair};

    use super::*;

    fn authority(name: &str) -> Certificate {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn only_the_very_certificate_that_is_trusted_passes_for_the_server_it_names() {
        let server = ServerName::try_from("127.0.0.1").unwrap();
        let trusted = [authority("127.0.0.1"), authority("elsewhere.invalid")];
        let pem = trusted[0].pem() + &trusted[1].pem();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Pinned::new(pem.as_bytes(), provider).unwrap();
        let passes = |certificate: &Certificate| {
            verifier
                .verify_server_cert(certificate.der(), &[], &server, &[], UnixTime::now())
                .is_ok()
        };
        assert!(passes(&trusted[0]));
        assert!(!passes(&trusted[1]));
        assert!(!passes(&authority("127.0.0.1")));
    }
}
