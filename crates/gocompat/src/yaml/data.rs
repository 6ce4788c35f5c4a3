//! Builds [`Data`] from parsed text.

use std::vec::Drain;

use super::cursor::{Mark, Scan};
use super::parser::Build;
use super::resolve::RawScalar;
use super::{Dialect, merge};
use crate::{Data, Map};

pub(super) struct DataBuilder {
    dialect: Dialect,
    /// Collections below this many levels are checked, and left empty.
    levels: usize,
    empty_map: Data,
}

impl DataBuilder {
    pub(super) fn whole(dialect: Dialect) -> Self {
        Self::outline(dialect, usize::MAX)
    }

    pub(super) fn outline(dialect: Dialect, levels: usize) -> Self {
        Self {
            dialect,
            levels,
            empty_map: Map::new().into(),
        }
    }

    fn merge(&self, map: &mut Map, key: &RawScalar, value: &Data) -> Scan<()> {
        let listed = value.as_list().unwrap_or(std::slice::from_ref(value));
        let (sources, replaces) = merge::sources(key, listed, Data::as_map, self.dialect)?;
        for (key, value) in sources.into_iter().flatten() {
            if replaces || !map.contains_key(key) {
                map.insert(key.clone(), value.clone());
            }
        }
        Ok(())
    }
}

impl Build for DataBuilder {
    type Value = Data;

    #[inline]
    fn scalar(&mut self, scalar: &RawScalar, depth: usize) -> Scan<Data> {
        if depth > self.levels {
            return scalar.typed_value(self.dialect).map(|_| Data::Null);
        }
        scalar.value(self.dialect)
    }

    fn list(&mut self, items: Drain<Data>, _: Mark, depth: usize) -> Data {
        if depth >= self.levels {
            return Vec::new().into();
        }
        items.collect::<Vec<_>>().into()
    }

    fn map(&mut self, entries: Drain<(RawScalar, Data)>, _: Mark, depth: usize) -> Scan<Data> {
        merge::refuse_repeats(entries.as_slice(), self.dialect)?;
        let mut map = Map::new();
        if depth >= self.levels {
            for (key, value) in entries.as_slice() {
                if key.is_merge_key() {
                    self.merge(&mut map, key, value)?;
                }
                key.respelled_key(self.dialect)?;
            }
            return Ok(self.empty_map.clone());
        }
        for (key, value) in entries {
            if key.is_merge_key() {
                self.merge(&mut map, &key, &value)?;
            } else {
                map.insert(key.key(self.dialect)?, value);
            }
        }
        Ok(map.into())
    }
}
