//! Looking up one reference: file, sops, echo and envsubst here, every other backend through vals.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use davit_gocompat::{Data, Map};

use super::{envsubst, mask};
use crate::credentials::percent_decoded;
use crate::{Error, Result, Sources, yaml};

/// `backend://path?query#/fragment`.
struct Reference<'a> {
    backend: &'a str,
    path: String,
    query: BTreeMap<String, String>,
    fragment: String,
}

impl<'a> Reference<'a> {
    fn parse(address: &'a str) -> Self {
        let (backend, rest) = address.split_once("://").unwrap_or((address, ""));
        let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Self {
            backend,
            path: percent_decoded(path).trim_end_matches('/').to_owned(),
            query: url::form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            fragment: percent_decoded(fragment.strip_prefix('/').unwrap_or(fragment)),
        }
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// vals has more options for sops, which choose an AWS identity.
    fn is_built_in(&self) -> bool {
        match self.backend {
            "sops" => self
                .query
                .keys()
                .all(|key| key == "format" || key == "key_type"),
            backend => matches!(backend, "file" | "echo" | "envsubst"),
        }
    }

    /// The path of an echo is its value, and a query may hold a token.
    fn shown(&self) -> String {
        let path = if self.backend == "echo" {
            "..."
        } else {
            &self.path
        };
        let separator = if self.fragment.is_empty() { "" } else { "#/" };
        format!("ref+{}://{path}{separator}{}", self.backend, self.fragment)
    }

    fn invalid(&self, cause: impl ToString) -> Error {
        Error::invalid(self.shown(), cause)
    }
}

pub(super) fn shown(address: &str) -> String {
    Reference::parse(address).shown()
}

impl Sources {
    pub(super) fn look_up(&self, address: &str, folder: &Path) -> Result<Data> {
        let reference = Reference::parse(address);
        if !reference.is_built_in() {
            let ask = || Ok(self.ask_vals(&[address], folder)?.pop().unwrap_or_default());
            return self
                .secrets
                .looked_up
                .get((address.to_owned(), folder.to_owned()), ask);
        }
        // Files are read anew, since a hook may have written them.
        let value = match reference.fragment.is_empty() {
            true => self.read(&reference, folder)?.into(),
            false => self.pick(&reference, &self.document(&reference, folder)?)?,
        };
        mask(&value);
        Ok(value)
    }

    /// Forgets what vals has answered, since a release or a hook may have changed it.
    pub fn forget_lookups(&self) {
        self.secrets.looked_up.clear();
    }

    /// Gives all references that need vals to one run of it, which then logs in once.
    pub(super) fn look_up_together(&self, mut addresses: Vec<&str>, folder: &Path) -> Result<()> {
        let key = |address: &str| (address.to_owned(), folder.to_owned());
        addresses.retain(|address| {
            !Reference::parse(address).is_built_in()
                && !self.secrets.looked_up.contains(&key(address))
        });
        addresses.sort_unstable();
        addresses.dedup();
        if addresses.is_empty() {
            return Ok(());
        }
        // Others that want the same batch wait here for it.
        let all = self
            .secrets
            .looked_up
            .get(key(&format!("batch {}", addresses.join(" "))), || {
                Ok(self.ask_vals(&addresses, folder)?.into())
            })?;
        for (address, value) in addresses.iter().zip(all.as_list().unwrap_or_default()) {
            self.secrets
                .looked_up
                .get(key(address), || Ok(value.clone()))?;
        }
        Ok(())
    }

    fn ask_vals(&self, addresses: &[&str], folder: &Path) -> Result<Vec<Data>> {
        let names: Vec<_> = addresses.iter().take(3).copied().map(shown).collect();
        let task = format!(
            "look up {}{}",
            names.join(", "),
            if addresses.len() > 3 {
                " and others"
            } else {
                ""
            }
        );
        let references: Vec<_> = addresses
            .iter()
            .map(|address| format!("ref+{address}"))
            .collect();
        let vals = self.command(
            self.env.get("HELM_SECRETS_VALS_PATH").unwrap_or("vals"),
            folder,
        );
        let input = serde_json::json!({"values": references}).to_string();
        let output = vals
            .args(["eval", "-f", "-"])
            .stdin(input)
            .run()
            .map_err(Error::program(&task))?;
        let answer = yaml::data(&output.into_text()).unwrap_or_default();
        let values = answer
            .get("values")
            .and_then(Data::as_list)
            .filter(|values| values.len() == addresses.len());
        let values = values
            .ok_or("vals did not answer with the values")
            .map_err(Error::program(task))?;
        values.iter().for_each(mask);
        Ok(values.to_vec())
    }

    /// The whole text that a reference names.
    fn read(&self, reference: &Reference<'_>, folder: &Path) -> Result<String> {
        let path = folder.join(&reference.path);
        let file = || fs::read(&path).map_err(Error::file("read", &path));
        let bytes = match (
            reference.backend,
            reference.option("encode"),
            reference.option("key_type"),
        ) {
            ("echo", ..) => return Ok(reference.path.clone()),
            ("envsubst", ..) => {
                let variable = |name: &str| self.env.variables.get(name).map(String::as_str);
                return envsubst::substitute(reference.path.trim(), &variable)
                    .map_err(|cause| reference.invalid(cause));
            }
            ("file", None | Some("raw"), _) => file()?,
            ("file", Some("base64"), _) => return Ok(STANDARD.encode(file()?)),
            ("file", ..) => return Err(reference.invalid("`encode` must be raw or base64")),
            (_, _, None | Some("filepath")) => self
                .sops(&file()?, &path, reference.option("format"))?
                .to_vec(),
            (_, _, Some("base64")) => {
                let encrypted = URL_SAFE
                    .decode(&reference.path)
                    .map_err(|cause| reference.invalid(cause))?;
                self.sops(
                    &encrypted,
                    Path::new("a ref+sops reference"),
                    reference.option("format"),
                )?
                .to_vec()
            }
            _ => return Err(reference.invalid("`key_type` must be filepath or base64")),
        };
        yaml::decode(&bytes).map_err(|_| reference.invalid("it is not text; add ?encode=base64"))
    }

    /// What a fragment picks from. For an echo, `a/b/c` is `{a: {b: c}}`.
    fn document(&self, reference: &Reference<'_>, folder: &Path) -> Result<Data> {
        if reference.backend == "echo" {
            let mut parts = reference.path.rsplit('/');
            let value = Data::from(parts.next().unwrap_or_default());
            return Ok(parts.fold(value, |inner, key| Map::from([(key.into(), inner)]).into()));
        }
        let text = self.read(reference, folder)?;
        // The parser's message could quote the secret.
        yaml::data(&text).map_err(|_| reference.invalid("it is not YAML or JSON"))
    }

    fn pick(&self, reference: &Reference<'_>, document: &Data) -> Result<Data> {
        match document.at(reference.fragment.split('/')) {
            None => Err(reference.invalid("there is no such key")),
            Some(Data::Map(_)) if self.env.is_on("HELMFILE_VALS_FAIL_ON_MISSING_KEY_IN_MAP") => {
                Err(reference.invalid("it names a map, and not a value"))
            }
            Some(Data::Map(_)) => {
                tracing::warn!(
                    "{} names a map, which vals turns into null; name one of its keys",
                    reference.shown()
                );
                Ok(Data::Null)
            }
            Some(value) => Ok(value.clone()),
        }
    }
}
