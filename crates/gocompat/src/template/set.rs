//! Parsed files, and the names under which they find each other.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Place;
use super::ast::{File, Tree};
use crate::Text;

/// A parsed file with its definitions. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Template(Arc<File>);

impl Template {
    pub(super) fn new(file: File) -> Self {
        Self(Arc::new(file))
    }

    pub(super) fn file(&self) -> &File {
        &self.0
    }
}

/// The body of a file, or one of its definitions, with the name that the file goes by.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) file_name: Text,
    pub(super) template: Template,
    pub(super) definition: Option<usize>,
}

impl Entry {
    pub(super) fn tree(&self) -> &Tree {
        let file = self.template.file();
        self.definition
            .map_or(&file.body, |index| &file.definitions[index].1)
    }

    pub(super) fn place(&self, offset: u32) -> Place {
        let file = self.template.file();
        let definition = self
            .definition
            .map(|index| file.definitions[index].0.clone());
        Place::new(
            self.file_name.clone(),
            definition,
            &file.source,
            offset as usize,
        )
    }
}

/// Templates that can name each other.
#[derive(Clone, Debug, Default)]
pub struct Set(FxHashMap<Text, Entry>);

impl Set {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &**name)
    }

    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file under `name`, and its definitions. As in Go, the last one that is not blank wins.
    pub fn add(&mut self, name: impl Into<Text>, template: &Template) {
        let name = name.into();
        self.insert(
            name.clone(),
            Entry {
                file_name: name.clone(),
                template: template.clone(),
                definition: None,
            },
        );
        self.add_definitions(&name, template);
    }

    pub(super) fn add_definitions(&mut self, file_name: &Text, template: &Template) {
        for (index, (name, _)) in template.file().definitions.iter().enumerate() {
            let entry = Entry {
                file_name: file_name.clone(),
                template: template.clone(),
                definition: Some(index),
            };
            self.insert(name.clone(), entry);
        }
    }

    fn insert(&mut self, name: Text, entry: Entry) {
        if !(entry.tree().is_blank && self.contains(&name)) {
            self.0.insert(name, entry);
        }
    }

    /// Whether a file or definition has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }
}
