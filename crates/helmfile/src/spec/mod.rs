//! State files as they are written: flat records whose keys come from the tables in [`keys`].
//!
//! One table drives decoding, merging, printing and the JSON Schema, so the four cannot disagree.

mod decode;
pub(crate) mod encode;
pub(crate) mod keys;
pub(crate) mod merge;
pub(crate) mod schema;

use std::collections::BTreeMap;

use davit_gocompat::{Data, Text};

use crate::source::Loc;

pub(crate) use decode::decode_states;

/// The keys that one kind of map may have, in the order in which helmfile prints them.
pub(crate) struct Shape {
    /// What messages call it: "a release".
    pub(crate) noun: &'static str,
    /// What the JSON Schema calls it.
    pub(crate) title: &'static str,
    pub(crate) keys: &'static [Key],
}

impl Shape {
    pub(crate) fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == name)
    }
}

/// One key of a [`Shape`].
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) presence: Presence,
    pub(crate) support: Support,
    pub(crate) doc: &'static str,
}

/// The type of a value.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Bool,
    Int,
    Float,
    /// Any scalar, as it is spelled.
    Str,
    /// A string that must be one of these, or empty.
    OneOf(&'static [&'static str]),
    /// Any YAML.
    Any,
    /// A path or a map of values.
    Values,
    List(&'static Kind),
    /// A list, or one item standing for it.
    OneOrMany(&'static Kind),
    Map(&'static Kind),
    Record(&'static Shape),
    /// A record, or a string that stands for its first key.
    Short(&'static Shape),
}

/// How helmfile tells a key that is set from one that is not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    /// `false`, `0` and `""` are the same as nothing, and are not printed.
    NonEmpty,
    /// The same, but printed even when nothing is set.
    Always,
    /// `false`, `0` and `""` count.
    Explicit,
}

/// What davit does with a key.
#[derive(Clone, Copy)]
pub(crate) enum Support {
    Full,
    /// It has no effect, for this reason, and the result is the same.
    Harmless(&'static str),
    /// It would change the result. This is the way round.
    Refused(&'static str),
}

/// A value and where it is written. Equality ignores the place.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) value: Val,
    pub(crate) at: Loc,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Val {
    /// A scalar, or YAML of no fixed shape.
    Data(Data),
    List(Vec<Item>),
    Map(BTreeMap<Text, Item>),
    Record(Record),
}

impl Item {
    pub(crate) fn new(data: impl Into<Data>, at: &Loc) -> Self {
        Self {
            value: Val::Data(data.into()),
            at: at.clone(),
        }
    }

    pub(crate) fn data(&self) -> &Data {
        match &self.value {
            Val::Data(data) => data,
            _ => &Data::Null,
        }
    }

    /// The string, or the empty one.
    pub(crate) fn text(&self) -> &str {
        self.data().as_str().unwrap_or("")
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        match &self.value {
            Val::Record(record) => Some(record),
            _ => None,
        }
    }

    /// Whether this is the zero value of its Go type.
    pub(crate) fn is_empty(&self) -> bool {
        match &self.value {
            Val::Data(Data::Null | Data::Bool(false) | Data::Int(0)) => true,
            Val::Data(Data::Float(number)) => *number == 0.0,
            Val::Data(Data::Str(text)) => text.is_empty(),
            Val::Data(_) => false,
            Val::List(items) => items.is_empty(),
            Val::Map(entries) => entries.is_empty(),
            Val::Record(record) => record.entries.iter().all(|(key, item)| !key.counts(item)),
        }
    }
}

impl Key {
    /// Whether helmfile takes this value for "set".
    pub(crate) fn counts(&self, item: &Item) -> bool {
        self.presence == Presence::Explicit || !item.is_empty()
    }
}

/// A map of some [`Shape`]. Naming a key that the shape lacks is a bug, and panics in tests.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) shape: &'static Shape,
    pub(crate) at: Loc,
    pub(crate) entries: Vec<(&'static Key, Item)>,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.entries.len() == other.entries.len()
            && (self.entries.iter()).all(|(key, item)| other.get(key.name) == Some(item))
    }
}

impl Record {
    pub(crate) fn new(shape: &'static Shape, at: &Loc) -> Self {
        Self {
            shape,
            at: at.clone(),
            entries: Vec::new(),
        }
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        let index = self.entries.iter().position(|(key, _)| key.name == name);
        debug_assert!(index.is_some() || self.shape.key(name).is_some(), "{name}");
        index
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Item> {
        self.index_of(name).map(|index| &self.entries[index].1)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.index_of(name).map(|index| &mut self.entries[index].1)
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Item> {
        self.index_of(name)
            .map(|index| self.entries.remove(index).1)
    }

    pub(crate) fn set(&mut self, name: &str, item: Item) {
        match self.index_of(name) {
            Some(index) => self.entries[index].1 = item,
            None => self
                .entries
                .extend(self.shape.key(name).map(|key| (key, item))),
        }
    }

    /// Sets a scalar, keeping the place of the value that it replaces.
    pub(crate) fn set_data(&mut self, name: &str, data: impl Into<Data>) {
        let item = Item::new(data, self.place_of(name));
        self.set(name, item);
    }

    pub(crate) fn set_list(&mut self, name: &str, items: Vec<Item>) {
        let at = self.place_of(name).clone();
        let value = Val::List(items);
        self.set(name, Item { value, at });
    }

    pub(crate) fn set_map(&mut self, name: &str, entries: BTreeMap<Text, Item>) {
        let at = self.place_of(name).clone();
        let value = Val::Map(entries);
        self.set(name, Item { value, at });
    }

    /// Where the key is written, or else the record.
    pub(crate) fn place_of(&self, name: &str) -> &Loc {
        self.get(name).map_or(&self.at, |item| &item.at)
    }

    /// The string, unless it is missing or empty.
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        Some(self.get(name)?.text()).filter(|text| !text.is_empty())
    }

    pub(crate) fn string(&self, name: &str) -> Option<String> {
        self.text(name).map(str::to_owned)
    }

    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)?.data().as_bool()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        match self.get(name)?.data() {
            Data::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn list(&self, name: &str) -> &[Item] {
        match self.get(name).map(|item| &item.value) {
            Some(Val::List(items)) => items,
            _ => &[],
        }
    }

    pub(crate) fn list_mut(&mut self, name: &str) -> &mut [Item] {
        match self.get_mut(name).map(|item| &mut item.value) {
            Some(Val::List(items)) => items,
            _ => &mut [],
        }
    }

    pub(crate) fn take_list(&mut self, name: &str) -> Vec<Item> {
        match self.take(name).map(|item| item.value) {
            Some(Val::List(items)) => items,
            _ => Vec::new(),
        }
    }

    pub(crate) fn strings(&self, name: &str) -> Vec<String> {
        let items = self.list(name).iter();
        items.map(|item| item.text().to_owned()).collect()
    }

    pub(crate) fn records(&self, name: &str) -> impl Iterator<Item = &Self> + use<'_> {
        self.list(name).iter().filter_map(Item::record)
    }

    pub(crate) fn map(&self, name: &str) -> &BTreeMap<Text, Item> {
        static EMPTY: BTreeMap<Text, Item> = BTreeMap::new();
        match self.get(name).map(|item| &item.value) {
            Some(Val::Map(entries)) => entries,
            _ => &EMPTY,
        }
    }

    pub(crate) fn take_map(&mut self, name: &str) -> BTreeMap<Text, Item> {
        match self.take(name).map(|item| item.value) {
            Some(Val::Map(entries)) => entries,
            _ => BTreeMap::new(),
        }
    }

    pub(crate) fn record(&self, name: &str) -> Option<&Self> {
        self.get(name)?.record()
    }

    /// A copy of the record under `name`, or an empty one.
    pub(crate) fn record_or_empty(&self, name: &str, shape: &'static Shape) -> Self {
        let record = self.record(name).cloned();
        record.unwrap_or_else(|| Self::new(shape, &self.at))
    }
}

impl From<Record> for Item {
    fn from(record: Record) -> Self {
        Self {
            at: record.at.clone(),
            value: Val::Record(record),
        }
    }
}
