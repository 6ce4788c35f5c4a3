//! `.Files`.

use std::sync::Arc;

use base64::Engine;
use davit_gocompat::template::{Dict, Fault, Object, Param, Value, afford};
use davit_gocompat::{Data, Map};

use super::functions::to_yaml;
use crate::File;
use crate::chart::base_name;
use crate::glob::Glob;

/// Some files of one chart, sorted by name. Nothing else can be reached through it.
pub(super) struct Files {
    pub(super) files: Arc<[File]>,
    /// Whether the helm that is followed fails on the lines of an empty file.
    pub(super) fails_on_empty_lines: bool,
}

impl Files {
    fn get(&self, name: &str) -> Option<&File> {
        let index = self.files.binary_search_by(|file| (*file.name).cmp(name));
        index.ok().map(|index| &self.files[index])
    }

    /// A YAML map from each file's base name to its content.
    fn as_yaml(&self, content: impl Fn(&File) -> Data) -> Value {
        let map: Map = self
            .files
            .iter()
            .map(|file| (base_name(&file.name).into(), content(file)))
            .collect();
        to_yaml(&map.into()).unwrap_or_default().into()
    }
}

impl Object for Files {
    fn type_name(&self) -> &str {
        "engine.files"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        match name {
            "Get" | "GetBytes" | "Glob" | "Lines" => Some(&[Param::Str]),
            "AsConfig" | "AsSecrets" => Some(&[]),
            _ => None,
        }
    }

    fn call(&self, method: &str, args: &[Value]) -> Result<Value, Fault> {
        let argument = args.first().and_then(Value::as_str).unwrap_or_default();
        Ok(match method {
            "Get" => self
                .get(argument)
                .map(File::text)
                .unwrap_or_default()
                .as_ref()
                .into(),
            "GetBytes" => Value::Bytes(
                self.get(argument)
                    .map(|file| file.data.clone())
                    .unwrap_or_default(),
            ),
            "Lines" => {
                if self.fails_on_empty_lines
                    && self.get(argument).is_some_and(|file| file.data.is_empty())
                {
                    return Err(Fault::new(format!(
                        "{argument} is empty, on which this version of helm fails; test it with .Files.Get first"
                    )));
                }
                let text = self.get(argument).map(File::text).unwrap_or_default();
                let lines = || text.split_terminator('\n');
                afford(lines().map(|line| 3 + line.len() / 16).sum())?;
                Value::strings(lines())
            }
            "Glob" => {
                afford(self.files.len())?;
                // A pattern that does not parse matches every file.
                let glob = Glob::files(argument);
                let matching = self
                    .files
                    .iter()
                    .filter(|file| glob.as_ref().is_none_or(|glob| glob.matches(&file.name)));
                Value::object(Self {
                    files: matching.cloned().collect(),
                    ..*self
                })
            }
            "AsConfig" => self.as_yaml(|file| file.text().as_ref().into()),
            _ => self.as_yaml(|file| {
                base64::engine::general_purpose::STANDARD
                    .encode(&file.data)
                    .into()
            }),
        })
    }

    fn underlying(&self) -> Option<Value> {
        let entries = self
            .files
            .iter()
            .map(|file| (file.name.clone(), Value::Bytes(file.data.clone())));
        Some(entries.collect::<Dict>().into())
    }
}
