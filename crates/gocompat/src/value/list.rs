//! Go's slices. Only `sortAlpha` changes one in place, and only a `[]string`.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use super::decoded::ItemCharge;
use super::{IntType, Value};
use crate::{Data, limits};

/// Items are cheap to copy, and their memory has a limit of its own.
const ITEMS_PER_STEP: usize = 8;
/// With the stack that freeing it takes, if it lies deep inside others.
const STEPS_PER_LIST: usize = 16;

/// The Go type of a [`List`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListType {
    Any,
    Strings,
    Ints,
    Bytes,
    Lists,
}

impl ListType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Any => "[]interface {}",
            Self::Strings => "[]string",
            Self::Ints => "[]int",
            Self::Bytes => "[]uint8",
            Self::Lists => "[][]interface {}",
        }
    }
}

/// A slice. Its items stay the same, though the maps among them can be edited.
#[derive(Clone)]
pub struct List(pub(super) Rc<Shared>);

pub(super) struct Shared {
    origin: Option<(Arc<Vec<Data>>, IntType)>,
    /// Empty until the origin is unpacked.
    pub(super) items: OnceCell<Vec<Value>>,
    /// The items in their new order, once the slice has been sorted.
    sorted: OnceCell<Vec<Value>>,
    list_type: ListType,
    nil: bool,
    pub(super) held: Cell<ItemCharge>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(items) = self.items.take() {
            limits::release_items(items.len());
            limits::with_stack(|| drop(items));
        }
    }
}

fn accounted(items: Vec<Value>) -> Vec<Value> {
    limits::hold_items(items.len());
    limits::spend(items.len() / ITEMS_PER_STEP + STEPS_PER_LIST);
    items
}

impl List {
    pub(crate) fn new(list_type: ListType, items: Vec<Value>) -> Self {
        Self(Rc::new(Shared {
            origin: None,
            items: accounted(items).into(),
            sorted: OnceCell::new(),
            list_type,
            nil: false,
            held: Cell::default(),
        }))
    }

    /// Go's nil slice, which encodes as null.
    pub(crate) fn nil(list_type: ListType) -> Self {
        Self(Rc::new(Shared {
            origin: None,
            items: Vec::new().into(),
            sorted: OnceCell::new(),
            list_type,
            nil: true,
            held: Cell::default(),
        }))
    }

    pub(super) fn over(items: Arc<Vec<Data>>, ints: IntType) -> Self {
        let origin = Some((items, ints));
        Self(Rc::new(Shared {
            origin,
            items: OnceCell::new(),
            sorted: OnceCell::new(),
            list_type: ListType::Any,
            nil: false,
            held: Cell::default(),
        }))
    }

    /// The items.
    pub fn items(&self) -> &[Value] {
        if let Some(sorted) = self.0.sorted.get() {
            return sorted;
        }

        self.0.items.get_or_init(|| match &self.0.origin {
            Some((items, ints)) => accounted(
                items
                    .iter()
                    .map(|data| Value::unpack(data, *ints))
                    .collect(),
            ),
            None => Vec::new(),
        })
    }

    /// Sorts a `[]string` for every holder.
    pub(crate) fn sort_strings(&self) {
        let mut items = self.items().to_vec();
        limits::spend(items.len());
        items.sort_unstable_by(|a, b| a.as_str().cmp(&b.as_str()));
        self.0.sorted.get_or_init(|| items);
    }

    pub(super) fn origin(&self) -> Option<&Arc<Vec<Data>>> {
        self.0.origin.as_ref().map(|(items, _)| items)
    }

    /// The origin, while nothing has been taken out of it that could have been edited.
    pub(super) fn unread(&self) -> Option<&(Arc<Vec<Data>>, IntType)> {
        self.0
            .origin
            .as_ref()
            .filter(|_| self.0.items.get().is_none())
    }

    pub(crate) fn len(&self) -> usize {
        self.origin()
            .map_or_else(|| self.items().len(), |items| items.len())
    }

    pub(crate) fn list_type(&self) -> ListType {
        self.0.list_type
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.0.nil
    }
}
