//! State values: where they come from and how they are layered.

mod files;
pub(crate) mod flags;
mod hcl;
pub(crate) mod merge;

use std::path::Path;
use std::sync::Arc;

use davit_gocompat::{Data, Map, Text};
use rayon::prelude::*;

pub(crate) use files::{Entry, RenderedValues, ValuesList, parse_map};
use merge::{Rule, merge, merged};

use crate::Error;
use crate::context::Scope;
use crate::paths::{self, Missing, Named};
use crate::source::{Document, Loc, Source};
use crate::spec::Record;

/// The state values that are known at some point of a file, by where they came from.
#[derive(Clone)]
pub(crate) struct Environment {
    pub(crate) name: Text,
    pub(crate) kube_context: Text,
    /// The top-level `values`.
    pub(crate) defaults: Data,
    /// The environment's `values` and `secrets`, and values from a parent or a file flag.
    pub(crate) values: Data,
    /// `--state-values-set`.
    pub(crate) set_values: Data,
    /// The files and maps that `defaults` and `values` were merged from, the one that wins last. They are
    /// empty unless origins are tracked.
    pub(crate) defaults_from: Vec<Loc>,
    pub(crate) values_from: Vec<Loc>,
}

impl Environment {
    pub(crate) fn new(name: &Text) -> Self {
        let empty = Data::from(Map::new());
        Self {
            name: name.clone(),
            kube_context: "".into(),
            defaults: empty.clone(),
            values: empty.clone(),
            set_values: empty,
            defaults_from: Vec::new(),
            values_from: Vec::new(),
        }
    }

    /// This environment with what a parent or the command line overrides.
    pub(crate) fn overridden_by(&self, over: &Self) -> Self {
        Self {
            values: merged(&self.values, &over.values, Rule::Layers),
            set_values: merged(&self.set_values, &over.set_values, Rule::Patch),
            values_from: [&self.values_from[..], &over.values_from].concat(),
            ..self.clone()
        }
    }

    /// `.Values`.
    pub(crate) fn all_values(&self) -> Data {
        let values = merged(&self.defaults, &self.values, Rule::Layers);
        merged(&values, &self.set_values, Rule::Patch)
    }

    /// `.Environment.Values` in a state file.
    pub(crate) fn values_with_flags(&self) -> Data {
        merged(&self.values, &self.set_values, Rule::Patch)
    }

    fn is_same(&self, other: &Self) -> bool {
        self.kube_context == other.kube_context
            && merge::same(&self.defaults, &other.defaults)
            && merge::same(&self.values, &other.values)
            && merge::same(&self.set_values, &other.set_values)
    }

    /// This environment with the values that one part of a state file declares.
    pub(crate) fn with_part(
        &self,
        part: &Record,
        folder: &Path,
        scope: &Scope<'_>,
    ) -> Result<Self, Error> {
        let mut next = self.clone();
        let list = ValuesList::new(self, folder, scope);
        if let Some(declared) = part
            .map("environments")
            .get(&self.name)
            .and_then(|item| item.record())
        {
            let mut secrets_from = Vec::new();
            let (secrets, secret_hcl) =
                read_secrets(declared, part, folder, scope, &mut secrets_from)?;
            let list = ValuesList {
                missing: Missing::default().with_handler_of(declared),
                earlier_wins: declared.text("mergeStrategy") == Some("fallback"),
                ..list
            };
            let mut values = list.load(
                &Entry::all(declared.list("values")),
                secret_hcl,
                &mut next.values_from,
            )?;
            next.values_from.extend(secrets_from);
            merge(&mut values, &secrets, Rule::Files);
            merge(&mut next.values, &values, Rule::Layers);
            if next.kube_context.is_empty() {
                next.kube_context = declared.text("kubeContext").unwrap_or("").into();
            }
        }
        let defaults = list.load(
            &Entry::all(part.list("values")),
            Vec::new(),
            &mut next.defaults_from,
        )?;
        merge(&mut next.defaults, &defaults, Rule::Files);
        Ok(next)
    }
}

/// The values of an environment's YAML secrets, and the text of its HCL secrets.
fn read_secrets(
    declared: &Record,
    state: &Record,
    folder: &Path,
    scope: &Scope<'_>,
    origins: &mut Vec<Loc>,
) -> Result<(Data, Vec<Arc<Source>>), Error> {
    let mut files = Vec::new();
    for item in declared.list("secrets") {
        let named = Named {
            noun: "secrets file",
            name: item.text(),
            at: Some(&item.at),
            folder,
        };
        let found = named.find(Missing::of(&[declared, state]), scope)?;
        files.extend(found.into_iter().map(|path| (path, &item.at)));
    }
    let decrypted: Vec<_> = files
        .par_iter()
        .map(|(path, at)| scope.decrypt(path, at))
        .collect();
    let (mut values, mut hcl) = (Data::from(Map::new()), Vec::new());
    for source in decrypted {
        let source = source?;
        if paths::has_extension(&source.path, "hcl") {
            hcl.push(source);
        } else {
            let document = Document::plain(source);
            origins.extend(scope.cx.options.track_origins.then(|| document.whole()));
            merge(
                &mut values,
                &files::parse_map(&document, scope)?,
                Rule::Files,
            );
        }
    }
    Ok((values, hcl))
}
