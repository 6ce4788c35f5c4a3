//! Decrypting with the user's sops.

use std::path::Path;
use std::sync::Arc;

use davit_gocompat::Data;

use super::fingerprints::{ENCRYPTED, fingerprint};
use super::mask;
use crate::cache::sha256;
use crate::{Error, Result, Sources, yaml};

const FORMATS: [&str; 5] = ["binary", "dotenv", "ini", "json", "yaml"];

impl Sources {
    /// The plain text of a `secrets:` entry. `origin` names it in errors. sops runs once for each
    /// distinct content.
    ///
    /// `HELM_SECRETS_BACKEND` chooses what decrypting means, as it does for the helm-secrets plugin.
    pub fn decrypt(&self, bytes: &[u8], origin: &Path) -> Result<Arc<[u8]>> {
        match self.env.get("HELM_SECRETS_BACKEND").unwrap_or("sops") {
            "sops" => self.sops(bytes, origin, None),
            backend @ ("vals" | "noop") => {
                let mut data = document(bytes, origin)?;
                if backend == "noop" {
                    mask(&data);
                    return Ok(bytes.into());
                }
                data = self.expand_refs(&data, origin.parent().unwrap_or(&self.env.base_dir))?;
                Ok(yaml::to_text(&data).as_bytes().into())
            }
            other => Err(Error::invalid(
                "HELM_SECRETS_BACKEND",
                format!("`{other}` is not sops, vals or noop"),
            )),
        }
    }

    pub(super) fn sops(
        &self,
        bytes: &[u8],
        origin: &Path,
        format: Option<&str>,
    ) -> Result<Arc<[u8]>> {
        let text = yaml::decode(bytes).map_err(|cause| Error::in_file(origin, cause))?;
        // sops reads no dotenv file that git has given Windows line ends.
        let text = text.replace("\r\n", "\n");
        // Like sops, this overlooks a format that it does not know.
        let format = format.filter(|format| FORMATS.contains(format));
        let format = format.or_else(|| format_of(&text, origin));
        let format = format.ok_or_else(|| {
            Error::in_file(
                origin,
                "it is not encrypted with sops; encrypt it, or list it under `values`",
            )
        })?;
        self.secrets
            .decrypted
            .get((sha256(&text), format.to_owned()), || {
                let sops = self.env.get("HELM_SECRETS_SOPS_PATH").unwrap_or("sops");
                let command = self.command(sops, &self.env.base_dir).arg("--decrypt");
                let command = command.args(["--input-type", format, "--output-type", format]);
                let output = command
                    .arg(self.scratch_file("encrypted", text.as_bytes())?)
                    .run();
                let plain = output
                    .map_err(|cause| Error::Decrypt {
                        path: origin.to_owned(),
                        cause: Arc::new(cause),
                    })?
                    .stdout;
                let plain_text = String::from_utf8_lossy(&plain);
                match (format, yaml::data(&plain_text)) {
                    ("yaml" | "json", Ok(data)) => {
                        mask_encrypted(&data, yaml::data(&text).ok().as_ref())
                    }
                    // Whatever a whole encrypted file holds is secret: its values, and its lines.
                    (_, data) => {
                        data.iter().for_each(mask);
                        super::mask_secret(&plain_text);
                        for (_, value) in plain_text.lines().filter_map(|line| line.split_once('='))
                        {
                            super::mask_secret(value.trim().trim_matches('"'));
                        }
                    }
                }
                Ok(plain.into())
            })
    }
}

/// Judged by the content, since names such as `secrets.yaml.enc` are common.
fn format_of(text: &str, origin: &Path) -> Option<&'static str> {
    let has_line = |wanted: fn(&str) -> bool| text.lines().any(wanted);
    if !text.contains(ENCRYPTED) {
        None
    } else if let Ok(serde_json::Value::Object(object)) = serde_json::from_str(text) {
        let is_wrapper =
            object.len() == 2 && object.get("data").is_some_and(serde_json::Value::is_string);
        let named_json = origin.extension().is_some_and(|end| end == "json");
        Some(if is_wrapper && !named_json {
            "binary"
        } else {
            "json"
        })
    } else if has_line(|line| line.starts_with("sops_mac=")) {
        Some("dotenv")
    } else if has_line(|line| line.trim_end() == "[sops]") {
        Some("ini")
    } else {
        Some("yaml")
    }
}

/// Masks the values of `plain`, except those that the encrypted file shows too.
fn mask_encrypted(plain: &Data, encrypted: Option<&Data>) {
    match (plain, encrypted) {
        (Data::Map(map), Some(other)) => map
            .iter()
            .for_each(|(key, value)| mask_encrypted(value, other.get(key))),
        _ if Some(plain) == encrypted => {}
        _ => mask(plain),
    }
}

fn document(bytes: &[u8], origin: &Path) -> Result<Data> {
    yaml::decode(bytes)
        .and_then(|text| yaml::data(&text))
        .map_err(|cause| Error::in_file(origin, cause))
}

/// What stands for encrypted values that are not decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholders {
    /// `skipped-secret`, 1 and false.
    Usual,
    /// Another value of each type. What comes out the same with both does not show the secrets.
    Other,
    /// As `Usual`, but a text holds a digest of its ciphertext, and so changes with it.
    Fingerprint,
}

/// A stand-in for the plain text that needs no key: the same keys, with a placeholder of the right
/// type for each encrypted value.
pub fn without_secrets(bytes: &[u8], origin: &Path, placeholders: Placeholders) -> Result<String> {
    fn blank(data: &Data, placeholders: Placeholders) -> Data {
        let is_usual = placeholders != Placeholders::Other;
        match data {
            Data::Str(text) if text.starts_with(ENCRYPTED) => match text.rsplit_once("type:") {
                Some((_, "int]" | "float]")) => Data::Int(if is_usual { 1 } else { 0 }),
                Some((_, "bool]")) => Data::Bool(!is_usual),
                _ if placeholders == Placeholders::Fingerprint => {
                    format!("encrypted-{}", fingerprint(&**text)).into()
                }
                _ if is_usual => "skipped-secret".into(),
                _ => "unread".into(),
            },
            Data::List(items) => {
                let is_comment = |item: &&Data| {
                    item.as_str()
                        .is_some_and(|text| text.ends_with("type:comment]"))
                };
                items
                    .iter()
                    .filter(|item| !is_comment(item))
                    .map(|item| blank(item, placeholders))
                    .collect::<Vec<_>>()
                    .into()
            }
            Data::Map(map) => Data::Map(Arc::new(
                map.iter()
                    .map(|(key, value)| (key.clone(), blank(value, placeholders)))
                    .collect(),
            )),
            other => other.clone(),
        }
    }
    let mut data = blank(&document(bytes, origin)?, placeholders);
    if let Some(map) = data.as_map_mut() {
        map.remove("sops");
    }
    Ok(yaml::to_text(&data))
}
