//! Go's maps: shared, mutable, and unpacked from [`Data`](crate::Data) key by key as they are read.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::decoded::ItemCharge;
use super::{IntType, Value};
use crate::template::Fault;
use crate::{Map, Text, limits};

pub(super) type Entries = FxHashMap<Text, Value>;

/// The cost of an entry, which also bounds the memory that maps can take.
const STEPS_PER_ENTRY: usize = 6;
/// With the stack that freeing it takes, if it lies deep inside others.
const STEPS_PER_MAP: usize = 18;

/// A method of a named map type. It checks its own arguments.
pub type MapMethod = fn(&Dict, &[Value]) -> Result<Value, Fault>;

/// The Go type of a [`Dict`], such as helm's `chartutil.Values`.
pub struct MapType {
    /// The type as `%T` shows it.
    pub name: &'static str,
    /// Its methods, which hide keys of the same name.
    pub methods: &'static [(&'static str, MapMethod)],
}

impl MapType {
    /// `map[string]interface{}`.
    pub const ANY: &'static Self = &Self {
        name: "map[string]interface {}",
        methods: &[],
    };
    /// `map[string]string`, whose missing keys read as the empty string.
    pub const STRINGS: &'static Self = &Self {
        name: "map[string]string",
        methods: &[],
    };

    pub(crate) fn holds_strings(&self) -> bool {
        self.name == Self::STRINGS.name
    }

    /// What a missing key reads as.
    pub(crate) fn zero(&self) -> Value {
        if self.holds_strings() {
            "".into()
        } else {
            Value::Nil
        }
    }
}

/// A shared, mutable map.
#[derive(Clone)]
pub struct Dict {
    pub(super) shared: Rc<Shared>,
    map_type: &'static MapType,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) origin: Option<(Arc<Map>, IntType)>,
    /// What has been unpacked from the origin, and what was set since.
    pub(super) entries: RefCell<Entries>,
    /// Whether the origin may have entries that are not unpacked yet. An edit ends that.
    partial: Cell<bool>,
    /// Whether a key of this very map was set or removed.
    pub(super) edited: Cell<bool>,
    nil: bool,
    pub(super) held: Cell<ItemCharge>,
}

impl Shared {
    /// Empties the map, and gives what had been unpacked or set.
    pub(super) fn clear(&self) -> Entries {
        self.partial.set(false);
        self.edited.set(true);
        self.entries.take()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let entries = self.clear();
        if !entries.is_empty() {
            limits::with_stack(|| drop(entries));
        }
    }
}

impl Dict {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Self {
        Self::of(Shared::default())
    }

    /// Go's nil map: it reads as empty, encodes as null, and templates cannot add to it.
    pub fn nil() -> Self {
        let mut shared = Shared::default();
        shared.nil = true;
        Self::of(shared)
    }

    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self::holding(Entries::with_capacity_and_hasher(
            capacity,
            rustc_hash::FxBuildHasher,
        ))
    }

    fn holding(entries: Entries) -> Self {
        limits::spend(STEPS_PER_MAP);
        let mut shared = Shared::default();
        shared.entries = RefCell::new(entries);
        Self::of(shared)
    }

    fn of(shared: Shared) -> Self {
        Self {
            shared: Rc::new(shared),
            map_type: MapType::ANY,
        }
    }

    pub(super) fn over(map: Arc<Map>, ints: IntType) -> Self {
        let mut shared = Shared::default();
        shared.origin = Some((map, ints));
        shared.partial.set(true);
        Self::of(shared)
    }

    /// The origin, while it still has the last word on which keys there are.
    fn partial_origin(&self) -> Option<&(Arc<Map>, IntType)> {
        self.shared
            .origin
            .as_ref()
            .filter(|_| self.shared.partial.get())
    }

    /// All entries, unpacked.
    fn cell(&self) -> &RefCell<Entries> {
        if let Some((map, ints)) = self.partial_origin() {
            limits::spend(map.len() * STEPS_PER_ENTRY);
            let mut entries = self.shared.entries.borrow_mut();
            let missing = map.len() - entries.len();
            entries.reserve(missing);
            for (key, data) in map.iter() {
                entries
                    .entry(key.clone())
                    .or_insert_with(|| Value::unpack(data, *ints));
            }
            self.shared.partial.set(false);
        }
        &self.shared.entries
    }

    /// The entries in no order. The map must not be edited while they are held.
    pub(super) fn borrow(&self) -> Ref<'_, Entries> {
        self.cell().borrow()
    }

    /// The origin, while nothing has been taken out of it that could have been edited.
    pub(super) fn unread(&self) -> Option<&(Arc<Map>, IntType)> {
        self.partial_origin()
            .filter(|_| self.shared.entries.borrow().is_empty())
    }

    /// The same map under another Go type, such as [`MapType::STRINGS`].
    pub fn with_type(self, map_type: &'static MapType) -> Self {
        Self { map_type, ..self }
    }

    pub(crate) fn map_type(&self) -> &'static MapType {
        self.map_type
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.shared.nil && !self.shared.edited.get()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.shared, &other.shared)
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<Value> {
        if let Some(value) = self.shared.entries.borrow().get(key) {
            return Some(value.clone());
        }
        let (map, ints) = self.partial_origin()?;
        let (key, data) = map.get_key_value(key)?;
        let value = Value::unpack(data, *ints);
        limits::spend(STEPS_PER_ENTRY);
        self.shared
            .entries
            .borrow_mut()
            .insert(key.clone(), value.clone());
        Some(value)
    }

    /// Whether there is an entry under `key`.
    pub fn contains(&self, key: &str) -> bool {
        match self.partial_origin() {
            Some((map, _)) => map.contains_key(key),
            None => self.borrow().contains_key(key),
        }
    }

    /// Sets `key`, for every holder of this map.
    pub fn insert(&self, key: impl Into<Text>, value: impl Into<Value>) {
        limits::spend(STEPS_PER_ENTRY);
        self.shared.edited.set(true);
        let (key, value) = (key.into(), value.into());
        let _old = self.cell().borrow_mut().insert(key, value);
    }

    /// Removes `key`, for every holder of this map.
    pub fn remove(&self, key: &str) -> Option<Value> {
        let old = self.cell().borrow_mut().remove(key)?;
        self.shared.edited.set(true);
        Some(old)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.partial_origin()
            .map_or_else(|| self.borrow().len(), |(map, _)| map.len())
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries as they are now, in key order.
    pub fn entries(&self) -> Vec<(Text, Value)> {
        let mut entries = self.unordered_entries();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        entries
    }

    pub(crate) fn unordered_entries(&self) -> Vec<(Text, Value)> {
        limits::spend(self.len());
        self.borrow()
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}

impl Default for Dict {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Text>> FromIterator<(K, Value)> for Dict {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        let entries: Entries = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect();
        limits::spend(entries.len() * STEPS_PER_ENTRY);
        Self::holding(entries)
    }
}
