//! A certificate authority that lives as long as one sandbox.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};

/// The name of the kubeconfig's context and cluster.
pub const CONTEXT: &str = "sandbox";

/// Who a client is to the API server.
#[derive(Clone, Copy)]
pub(crate) enum User<'a> {
    /// May do anything.
    Admin(&'a str),
    /// May do what RBAC grants to the name.
    Limited(&'a str),
}

/// Its key is never written to disk.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

fn subject(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    subject
}

impl Authority {
    pub(crate) fn new() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject("davit sandbox");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(params, KeyPair::generate()?).map(Self)
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for a host name or an address.
    pub(crate) fn server(&self, host: &str) -> Result<(Certificate, KeyPair), rcgen::Error> {
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name = subject("server");
        self.sign(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A kubeconfig that holds all it needs.
    pub(crate) fn kubeconfig(
        &self,
        server: &str,
        user: User<'_>,
        contexts: &[String],
    ) -> Result<Value, rcgen::Error> {
        let (User::Admin(name) | User::Limited(name)) = user;
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(name);
        if let User::Admin(_) = user {
            params
                .distinguished_name
                .push(DnType::OrganizationName, "system:masters");
        }
        let (certificate, key) = self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)?;
        let contexts: BTreeSet<_> = contexts
            .iter()
            .map(String::as_str)
            .chain([CONTEXT])
            .collect();
        let context =
            |context| json!({"name": context, "context": {"cluster": CONTEXT, "user": name}});
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "contexts": contexts.into_iter().map(context).collect::<Vec<_>>(),
            "clusters": [{"name": CONTEXT, "cluster": {
                "server": server,
                "certificate-authority-data": STANDARD.encode(self.pem()),
            }}],
            "users": [{"name": name, "user": {
                "client-certificate-data": STANDARD.encode(certificate.pem()),
                "client-key-data": STANDARD.encode(key.serialize_pem()),
            }}],
        }))
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<(Certificate, KeyPair), rcgen::Error> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &self.0)?, key))
    }
}
