//! X.509 certificates. Arguments are checked at once; keys are made and signed with when first read.

use std::cell::OnceCell;
use std::rc::Rc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SanType, SerialNumber,
};

use super::slow;
use crate::functions::{Outcome, encoding};
use crate::template::Param::{Any, Int, List, Str};
use crate::template::{Args, Fault, Function, Object, Recorder, Run, SlowCall, Value};
use crate::{Text, bytes};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Function::new("genCA", &[Str, Int], |a, run| {
        Request::authority(a).defer(None, None, run)
    }),
    Function::new("genCAWithKey", &[Str, Int, Str], |a, run| {
        Request::authority(a).defer(None, Some(a.text(2)), run)
    }),
    Function::new("genSelfSignedCert", &[Str, List, List, Int], |a, run| {
        Request::leaf(a)?.defer(None, None, run)
    }),
    Function::new(
        "genSelfSignedCertWithKey",
        &[Str, List, List, Int, Str],
        |a, run| Request::leaf(a)?.defer(None, Some(a.text(4)), run),
    ),
    Function::new("genSignedCert", &[Str, List, List, Int, Any], |a, run| {
        Request::leaf(a)?.defer(Some(&a[4]), None, run)
    }),
    Function::new(
        "genSignedCertWithKey",
        &[Str, List, List, Int, Any, Str],
        |a, run| Request::leaf(a)?.defer(Some(&a[4]), Some(a.text(5)), run),
    ),
    Function::new("buildCustomCert", &[Str, Str], |a, _| existing(a)),
];

/// How many certificates may sign one another in a row.
const MAX_CHAIN: usize = 100;

fn read_key(pem: &str) -> Result<KeyPair, Fault> {
    crate::limits::spend(super::STEPS_PER_KEY_USE);
    KeyPair::from_pem(pem).map_err(|_| Fault::new("cannot parse the private key"))
}

fn read_issuer(cert: &str, key: &str) -> Result<Issuer<'static, KeyPair>, Fault> {
    Issuer::from_ca_cert_pem(cert, read_key(key)?)
        .map_err(|_| Fault::new("cannot parse the certificate"))
}

fn existing(args: Args<'_>) -> Outcome {
    let decode = |index, what| match encoding::decode_base64(&args.bytes(index)) {
        Ok(pem) => Ok(Text::from(bytes::to_text(&pem))),
        Err(_) => Err(Fault::new(format!("unable to decode base64 {what}"))),
    };
    let (cert, key) = (decode(0, "certificate")?, decode(1, "private key")?);
    read_issuer(&cert, &key)?;
    Ok(Value::object(Certificate(Rc::new(Pair {
        cert: cert.into(),
        key: key.into(),
        order: None,
    }))))
}

const BASIC_CONSTRAINTS: [u64; 4] = [2, 5, 29, 19];
const EMPTY_SEQUENCE: [u8; 2] = [0x30, 0x00];

/// What a certificate will say.
struct Request {
    params: CertificateParams,
    days: i64,
}

impl Request {
    fn new(common_name: &str, days: i64) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        if !common_name.is_empty() {
            params
                .distinguished_name
                .push(DnType::CommonName, common_name);
        }
        params.serial_number = Some(SerialNumber::from_slice(&rand::random::<[u8; 16]>()));
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyEncipherment,
        ];
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        Self { params, days }
    }

    fn authority(args: Args<'_>) -> Self {
        let mut request = Self::new(args.str(0), args.int(1));
        request.params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        request.params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        request
    }

    fn leaf(args: Args<'_>) -> Result<Self, Fault> {
        let mut request = Self::new(args.str(0), args.int(3));
        // rcgen's own way to say "not a CA" also adds a Subject Key Identifier, which Go leaves out.
        let mut not_a_ca =
            rcgen::CustomExtension::from_oid_content(&BASIC_CONSTRAINTS, EMPTY_SEQUENCE.into());
        not_a_ca.set_criticality(true);
        request.params.custom_extensions.push(not_a_ca);
        let names = &mut request.params.subject_alt_names;
        for name in args[2].as_list().unwrap_or_default() {
            let name = name.as_str().and_then(|name| name.try_into().ok());
            names.push(SanType::DnsName(
                name.ok_or_else(|| Fault::new("a DNS name is not an ASCII string"))?,
            ));
        }
        for address in args[1].as_list().unwrap_or_default() {
            let address = address.as_str().and_then(|address| address.parse().ok());
            names.push(SanType::IpAddress(
                address.ok_or_else(|| Fault::new("error parsing ip"))?,
            ));
        }
        Ok(request)
    }

    fn defer(mut self, signer: Option<&Value>, key: Option<Text>, run: &Run<'_>) -> Outcome {
        let signer = signer.map(|signer| match signer.downcast::<Certificate>() {
            Some(certificate) => Ok(certificate.0.clone()),
            None => Err(Fault::new(format!(
                "wrong type for value; expected sprig.certificate; got {}",
                signer.type_name()
            ))),
        });
        let signer = signer.transpose()?;
        if std::iter::successors(signer.as_deref(), |pair| {
            pair.order.as_ref()?.signer.as_deref()
        })
        .count()
            >= MAX_CHAIN
        {
            return Err(Fault::limit(format!(
                "a chain of certificates is longer than the limit of {MAX_CHAIN}"
            )));
        }
        key.as_deref().map(read_key).transpose()?;
        let now = ::time::OffsetDateTime::now_utc();
        let end = now.checked_add(::time::Duration::seconds(
            self.days.saturating_mul(24 * 60 * 60),
        ));
        self.params.not_before = now;
        self.params.not_after = end
            .filter(|end| end.year() > 0)
            .ok_or_else(|| Fault::new("too many days"))?;
        let order = Some(Order {
            params: self.params,
            signer,
            recorder: run.recorder.clone(),
        });
        let key = key.map_or_else(OnceCell::new, OnceCell::from);
        Ok(Value::object(Certificate(Rc::new(Pair {
            cert: OnceCell::new(),
            key,
            order,
        }))))
    }
}

/// How to make the parts of a [`Pair`] that it lacks.
struct Order {
    params: CertificateParams,
    signer: Option<Rc<Pair>>,
    recorder: Recorder,
}

struct Pair {
    cert: OnceCell<Text>,
    key: OnceCell<Text>,
    order: Option<Order>,
}

impl Pair {
    fn part<'a>(
        &self,
        cell: &'a OnceCell<Text>,
        make: impl FnOnce(&Order) -> Option<String>,
    ) -> Option<&'a Text> {
        if cell.get().is_none() {
            let order = self.order.as_ref()?;
            cell.set(order.recorder.generated(make(order)?)).ok()?;
        }
        cell.get()
    }

    fn key(&self) -> Option<&Text> {
        self.part(&self.key, |order| {
            slow::answer(SlowCall::Rsa2048, &order.recorder)
        })
    }

    fn cert(&self) -> Option<&Text> {
        self.part(&self.cert, |order| {
            let key = read_key(self.key()?).ok()?;
            let Some(signer) = &order.signer else {
                return order.params.self_signed(&key).ok().map(|cert| cert.pem());
            };
            let issuer =
                read_issuer(crate::limits::with_stack(|| signer.cert())?, signer.key()?).ok()?;
            let mut params = order.params.clone();
            params.use_authority_key_identifier_extension = true;
            params.signed_by(&key, &issuer).ok().map(|cert| cert.pem())
        })
    }
}

struct Certificate(Rc<Pair>);

impl Object for Certificate {
    fn type_name(&self) -> &str {
        "sprig.certificate"
    }

    fn field_names(&self) -> &[&'static str] {
        &["Cert", "Key"]
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "Cert" => self.0.cert(),
            "Key" => self.0.key(),
            _ => None,
        }
        .cloned()
        .map(Value::Str)
    }
}
