//! JSON that davit stores in the cluster, and that later versions must go on reading.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Error, NodeClaim, error::FieldError};

/// Raised only for a change that an older reader would misread. New fields need none.
const VERSION: u64 = 1;

#[derive(Serialize)]
struct Envelope<'a, T> {
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

pub(crate) fn write<T: Serialize>(content: &T) -> String {
    let envelope = Envelope {
        version: VERSION,
        content,
    };
    serde_json::to_string(&envelope).expect("stored types are maps with string keys")
}

pub(crate) fn read<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let value: Value = davit_json::from_str(text).map_err(|error| error.to_string())?;
    match value.get("version").and_then(Value::as_u64) {
        Some(VERSION) => davit_json::from_value(&value).map_err(|error| error.cause()),
        Some(other) => Err(format!(
            "it has version {other} and this davit reads version {VERSION}; upgrade davit"
        )),
        None => Err("it has no version".into()),
    }
}

/// A record kept as versioned JSON in an annotation, most often of a NodeClaim.
pub trait Stored: Serialize + DeserializeOwned {
    /// The annotation.
    const ANNOTATION: &'static str;

    /// Reads the annotation's value.
    fn from_text(text: &str) -> Result<Self, String> {
        read(text)
    }

    /// The annotation's value.
    fn to_text(&self) -> String {
        write(self)
    }

    /// The claim's record, if it has one.
    fn of(claim: &NodeClaim) -> Result<Option<Self>, Error> {
        let record = claim.annotation(Self::ANNOTATION).map(read).transpose();
        record.map_err(|problem| {
            FieldError::new(
                format!("metadata.annotations[{}]", Self::ANNOTATION),
                problem,
            )
            .of_resource(claim)
        })
    }

    /// Puts the record on the claim.
    fn store(&self, claim: &mut NodeClaim) {
        let annotations = claim.metadata.annotations.get_or_insert_default();
        annotations.insert(Self::ANNOTATION.into(), write(self));
    }

    /// Takes the record off the claim.
    fn erase(claim: &mut NodeClaim) {
        if let Some(annotations) = &mut claim.metadata.annotations {
            annotations.remove(Self::ANNOTATION);
        }
    }
}

/// Sixteen hexadecimal digits that follow from a value's JSON form.
pub fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("digested types have string keys");
    let hash = Sha256::digest(json);
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
