//! Stands in for the random functions in a run whose output is only compared with another's.
//!
//! Each answer depends on the call's arguments and on nothing else. So a call that a change adds to a
//! chart does not shift the answers of the calls after it.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Args, Fault, Object, Value};
use crate::{Text, bytes, limits};

const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const ENCRYPTED: &str = "encrypted:";

/// The answer to a call of a random function. `None` for any other function.
pub(super) fn answer(function: &str, args: Args<'_>) -> Option<Result<Value, Fault>> {
    let text = |alphabet, length| draw(function, args, alphabet, length);
    let length = || usize::try_from(args.int(0)).unwrap_or(0);
    let pem = |label| {
        let body = text(LETTERS, 64)?;
        Ok(format!(
            "-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"
        ))
    };
    let decoded = |index| {
        STANDARD
            .decode(args.str(index))
            .ok()
            .map(|data| bytes::to_text(&data).into_owned())
    };
    let answer = match function {
        "randAlpha" | "randAlphaNum" | "randAscii" => text(LETTERS, length()),
        "randNumeric" => text(b"123456789", length()),
        "randBytes" => text(LETTERS, length()).map(|drawn| STANDARD.encode(drawn)),
        "randInt" => return Some(Ok(Value::Int(args.int(0)))),
        "shuffle" => Ok(args.str(0).to_owned()),
        "uuidv4" => Ok("abcdef01-2345-4678-89ab-cdef01234567".to_owned()),
        "bcrypt" => text(LETTERS, 53).map(|hash| format!("$2a$10${hash}")),
        "htpasswd" => text(LETTERS, 53).map(|hash| format!("{}:$2a$10${hash}", args.str(0))),
        "encryptAES" => Ok(STANDARD.encode([ENCRYPTED, args.str(1)].concat())),
        "decryptAES" => Ok(decoded(1)?.strip_prefix(ENCRYPTED)?.to_owned()),
        "genPrivateKey" => pem("PRIVATE KEY"),
        "buildCustomCert" => return Some(Ok(certificate(decoded(0)?, decoded(1)?))),
        "genCA"
        | "genCAWithKey"
        | "genSelfSignedCert"
        | "genSelfSignedCertWithKey"
        | "genSignedCert"
        | "genSignedCertWithKey" => {
            let pair =
                pem("CERTIFICATE").and_then(|cert| Ok(certificate(cert, pem("PRIVATE KEY")?)));
            return Some(pair);
        }
        _ => return None,
    };
    Some(answer.map(Value::from))
}

/// Characters of `alphabet` that follow from the call.
fn draw(function: &str, args: Args<'_>, alphabet: &[u8], length: usize) -> Result<String, Fault> {
    limits::check_text(length)?;
    limits::afford(length / 2)?;
    let mut call = function.to_owned();
    for arg in args.iter() {
        call.extend(["\0", &arg.to_text()?]);
    }
    let hash = digest(&SHA256, call.as_bytes());
    let letters = hash
        .as_ref()
        .iter()
        .map(|byte| char::from(alphabet[usize::from(*byte) % alphabet.len()]));
    Ok(letters.cycle().take(length).collect())
}

fn certificate(cert: String, key: String) -> Value {
    Value::object(Certificate {
        cert: cert.into(),
        key: key.into(),
    })
}

struct Certificate {
    cert: Text,
    key: Text,
}

impl Object for Certificate {
    fn type_name(&self) -> &str {
        "sprig.certificate"
    }

    fn field_names(&self) -> &[&'static str] {
        &["Cert", "Key"]
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "Cert" => Some(self.cert.clone().into()),
            "Key" => Some(self.key.clone().into()),
            _ => None,
        }
    }
}
