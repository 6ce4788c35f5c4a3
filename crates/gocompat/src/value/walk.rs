//! What goes through a whole value: packing it as [`Data`], comparing and copying.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;

use super::{Dict, List, Object, Value};
use crate::limits::Walk;
use crate::template::Fault;
use crate::{Data, Map};

/// About what even a small [`Map`] takes.
const BYTES_PER_NEW_MAP: usize = 256;
const STEPS_PER_COPY: usize = 8;

/// Counts shared data against the walk's limits, since an encoder is about to expand it.
fn weigh(data: &Data, walk: &mut Walk) -> Result<(), Fault> {
    match data {
        Data::Str(text) => walk.visit(text.len()),
        Data::List(items) => walk.descend(|walk| {
            walk.visit(0)?;
            items.iter().try_for_each(|item| weigh(item, walk))
        }),
        Data::Map(map) => walk.descend(|walk| {
            walk.visit(map.keys().map(|key| key.len()).sum())?;
            map.values().try_for_each(|value| weigh(value, walk))
        }),
        _ => walk.visit(0),
    }
}

/// Whether a member that was packed again is still its origin. Only containers can have changed.
fn is_unchanged(packed: &Data, origin: &Data) -> bool {
    match (packed, origin) {
        (Data::Map(a), Data::Map(b)) => Arc::ptr_eq(a, b),
        (Data::List(a), Data::List(b)) => Arc::ptr_eq(a, b),
        _ => true,
    }
}

impl Value {
    pub(crate) fn pack(&self, walk: &mut Walk) -> Result<Data, Fault> {
        let data = match self {
            Self::Nil => Data::Null,
            Self::Bool(flag) => Data::Bool(*flag),
            Self::Int(number) | Self::Int64(number) => Data::Int(*number),
            Self::Uint(number) => i64::try_from(*number).map_or(Data::Uint(*number), Data::Int),
            Self::Byte(number) => Data::Int((*number).into()),
            Self::Float(number) => Data::Float(*number),
            Self::Complex(..) => return Err(Fault::new("json: unsupported type: complex128")),
            Self::Str(text) => Data::Str(text.clone()),
            Self::Bytes(bytes) => base64::engine::general_purpose::STANDARD
                .encode(bytes)
                .into(),
            Self::List(list) if list.is_nil() => Data::Null,
            Self::Dict(dict) if dict.is_nil() => Data::Null,
            Self::List(list) => match list.unread() {
                Some((items, _)) => Data::List(items.clone()),
                None => return walk.descend(|walk| pack_list(list, walk)),
            },
            Self::Dict(dict) => match dict.unread() {
                Some((map, _)) => Data::Map(map.clone()),
                None => return walk.descend(|walk| pack_dict(dict, walk)),
            },
            Self::Object(object) => pack_object(&**object, walk)?,
        };
        weigh(&data, walk)?;
        Ok(data)
    }

    /// `reflect.DeepEqual`.
    pub(crate) fn deep_equal(&self, other: &Self, walk: &mut Walk) -> Result<bool, Fault> {
        Ok(match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) | (Self::Int64(a), Self::Int64(b)) => a == b,
            (Self::Uint(a), Self::Uint(b)) => a == b,
            (Self::Byte(a), Self::Byte(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Complex(a, b), Self::Complex(c, d)) => a == c && b == d,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            _ if self.type_name() != other.type_name() => false,
            (Self::List(a), Self::List(b)) => walk.descend(|walk| lists_equal(a, b, walk))?,
            (Self::Dict(a), Self::Dict(b)) => walk.descend(|walk| dicts_equal(a, b, walk))?,
            (Self::Object(a), Self::Object(b)) if Rc::ptr_eq(a, b) => true,
            _ => self.pack(walk)? == other.pack(walk)?,
        })
    }

    /// A copy that shares no map with this value. What was never read is not copied until it is.
    pub(crate) fn deep_copy(&self, walk: &mut Walk) -> Result<Self, Fault> {
        walk.visit(0)?;
        Ok(match self {
            Self::List(list) if !list.is_nil() => Self::List(match list.unread() {
                Some((items, ints)) => List::over(items.clone(), *ints),
                None => walk.descend(|walk| {
                    let items = list.items().iter().map(|item| item.deep_copy(walk));
                    Ok(List::new(
                        list.list_type(),
                        items.collect::<Result<_, Fault>>()?,
                    ))
                })?,
            }),
            Self::Dict(dict) if !dict.is_nil() => {
                crate::limits::spend(STEPS_PER_COPY);
                let copy = match dict.unread() {
                    Some((map, ints)) => Dict::over(map.clone(), *ints),
                    None => walk.descend(|walk| {
                        let entries = dict.borrow();
                        entries
                            .iter()
                            .map(|(key, value)| Ok((key.clone(), value.deep_copy(walk)?)))
                            .collect()
                    })?,
                };
                Self::Dict(copy.with_type(dict.map_type()))
            }
            _ => self.clone(),
        })
    }
}

/// An object packs its members in a walk of its own, so a cycle through it is counted here.
fn pack_object(object: &dyn Object, walk: &mut Walk) -> Result<Data, Fault> {
    thread_local!(static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    const MAX_OBJECT_DEPTH: usize = 32;
    if DEPTH.get() >= MAX_OBJECT_DEPTH {
        return Err(Fault::limit(format!(
            "a value holds itself, or nests structs deeper than the limit of {MAX_OBJECT_DEPTH} levels"
        )));
    }
    walk.met_object = true;
    DEPTH.set(DEPTH.get() + 1);
    let data = walk.descend(|_| object.to_data());
    DEPTH.set(DEPTH.get() - 1);
    data
}

fn pack_list(list: &List, walk: &mut Walk) -> Result<Data, Fault> {
    walk.visit(0)?;
    let items: Vec<Data> = list
        .items()
        .iter()
        .map(|item| item.pack(walk))
        .collect::<Result<_, _>>()?;
    Ok(match list.origin() {
        Some(origin)
            if items
                .iter()
                .zip(origin.iter())
                .all(|(a, b)| is_unchanged(a, b)) =>
        {
            Data::List(origin.clone())
        }
        _ => items.into(),
    })
}

fn pack_dict(dict: &Dict, walk: &mut Walk) -> Result<Data, Fault> {
    let entries = dict.borrow();
    walk.visit(entries.keys().map(|key| key.len()).sum())?;
    let Some((origin, _)) = dict
        .shared
        .origin
        .as_ref()
        .filter(|_| !dict.shared.edited.get())
    else {
        walk.visit(BYTES_PER_NEW_MAP)?;
        let packed = entries
            .iter()
            .map(|(key, value)| Ok((key.clone(), value.pack(walk)?)));
        return packed.collect::<Result<Map, Fault>>().map(Data::from);
    };
    let mut map = origin.clone();
    for (key, old) in origin.iter() {
        if let Some(value) = entries.get(key) {
            let packed = value.pack(walk)?;
            if !is_unchanged(&packed, old) {
                Arc::make_mut(&mut map).insert(key.clone(), packed);
            }
        }
    }
    Ok(Data::Map(map))
}

fn lists_equal(a: &List, b: &List, walk: &mut Walk) -> Result<bool, Fault> {
    if a.len() != b.len() || a.is_nil() != b.is_nil() {
        return Ok(false);
    }
    if Rc::ptr_eq(&a.0, &b.0) {
        return Ok(true);
    }
    for (a, b) in a.items().iter().zip(b.items()) {
        walk.visit(0)?;
        if !a.deep_equal(b, walk)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn dicts_equal(a: &Dict, b: &Dict, walk: &mut Walk) -> Result<bool, Fault> {
    if a.len() != b.len() || a.is_nil() != b.is_nil() {
        return Ok(false);
    }
    if a.is_same(b) {
        return Ok(true);
    }
    let others = b.borrow();
    for (key, value) in a.borrow().iter() {
        walk.visit(0)?;
        match others.get(key) {
            Some(other) if value.deep_equal(other, walk)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}
