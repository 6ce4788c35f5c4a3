//! Frees maps that hold themselves, which counting references alone would leak.

use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::{Dict, Value, dict, list};

/// The maps into which a run put a map or a list. Every cycle passes through one of them.
///
/// Dropping this empties a map on each cycle. Values with no cycle are left as they are.
#[derive(Default)]
pub(crate) struct Cycles {
    suspects: FxHashMap<*const dict::Shared, Weak<dict::Shared>>,
}

impl Cycles {
    /// Sets a key, and remembers the map if that may have closed a cycle.
    pub(crate) fn insert(&mut self, dict: &Dict, key: crate::Text, value: Value) {
        if Node::of(&value).is_some() {
            if self.suspects.len() == self.suspects.capacity() {
                self.suspects
                    .retain(|_, suspect| suspect.strong_count() > 0);
                self.suspects.reserve(self.suspects.len());
            }
            self.suspects
                .entry(Rc::as_ptr(&dict.shared))
                .or_insert_with(|| Rc::downgrade(&dict.shared));
        }
        dict.insert(key, value);
    }
}

enum Node {
    Dict(Rc<dict::Shared>),
    List(Rc<list::Shared>),
}

impl Node {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Dict(dict) => Some(Self::Dict(dict.shared.clone())),
            Value::List(list) => Some(Self::List(list.0.clone())),
            _ => None,
        }
    }

    fn address(&self) -> usize {
        match self {
            Self::Dict(shared) => Rc::as_ptr(shared).addr(),
            Self::List(shared) => Rc::as_ptr(shared).addr(),
        }
    }

    fn children(&self) -> Vec<Self> {
        match self {
            Self::Dict(shared) => shared
                .entries
                .borrow()
                .values()
                .filter_map(Self::of)
                .collect(),
            Self::List(shared) => shared
                .items
                .get()
                .into_iter()
                .flatten()
                .filter_map(Self::of)
                .collect(),
        }
    }
}

impl Drop for Cycles {
    fn drop(&mut self) {
        let roots: Vec<_> = self
            .suspects
            .values()
            .filter_map(Weak::upgrade)
            .map(Node::Dict)
            .collect();
        // A depth-first search. A node is on the path while its entry is true.
        let mut on_path = FxHashMap::default();
        let mut path: Vec<(Option<Node>, Vec<Node>)> = vec![(None, roots)];
        let mut closers = Vec::new();
        while let Some((_, children)) = path.last_mut() {
            let Some(child) = children.pop() else {
                if let Some((Some(node), _)) = path.pop() {
                    on_path.insert(node.address(), false);
                }
                continue;
            };
            match on_path.get(&child.address()) {
                None => {
                    on_path.insert(child.address(), true);
                    let children = child.children();
                    path.push((Some(child), children));
                }
                // Lists alone make no cycle, so the last map on the path lies on this one.
                Some(true) => closers.extend(path.iter().rev().find_map(|(node, _)| match node {
                    Some(Node::Dict(shared)) => Some(shared.clone()),
                    _ => None,
                })),
                Some(false) => {}
            }
        }
        for shared in closers {
            drop(shared.clear());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_that_holds_itself_is_freed() {
        let dict = Dict::new();
        let watch = Rc::downgrade(&dict.shared);
        let mut cycles = Cycles::default();
        let inner: Dict = [("outer", Value::from(vec![dict.clone().into()]))]
            .into_iter()
            .collect();
        cycles.insert(&dict, "inner".into(), inner.into());
        drop(dict);
        assert!(watch.upgrade().is_some());
        drop(cycles);
        assert!(watch.upgrade().is_none());
    }

    #[test]
    fn a_map_that_is_held_twice_is_left_alone() {
        let (outer, inner) = (Dict::new(), Dict::new());
        let mut cycles = Cycles::default();
        cycles.insert(&inner, "list".into(), Vec::new().into());
        cycles.insert(&outer, "a".into(), inner.clone().into());
        cycles.insert(&outer, "b".into(), inner.into());
        drop(cycles);
        assert_eq!(
            &*Value::from(outer).to_text().unwrap(),
            "map[a:map[list:[]] b:map[list:[]]]"
        );
    }
}
