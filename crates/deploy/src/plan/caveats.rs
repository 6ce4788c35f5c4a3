//! Collects what a plan does not know, so that each cause is said once, with all its objects.

use super::report::Uncounted;

/// Each entry is a phrase, and the ids of the objects that it is about, if any.
#[derive(Clone, Default)]
pub(crate) struct Caveats {
    /// What needs room or decides whether pods run, and was not counted. It makes a plan incomplete.
    pub(super) uncounted: Vec<Uncounted>,
    /// What the plan takes for granted.
    pub(super) assumed: Vec<Uncounted>,
}

impl Caveats {
    pub(super) fn not_counted(&mut self, what: &str, objects: impl IntoIterator<Item = String>) {
        add(&mut self.uncounted, what, objects);
    }

    pub(super) fn assume(&mut self, what: &str, objects: impl IntoIterator<Item = String>) {
        add(&mut self.assumed, what, objects);
    }

    /// Adds something that was not counted and is about no object in particular.
    pub(super) fn not_seen(&mut self, what: String) {
        self.uncounted.push(Uncounted {
            what,
            objects: Vec::new(),
        });
    }

    /// Adds an assumption that is about no object in particular.
    pub(super) fn note(&mut self, what: String) {
        self.assumed.push(Uncounted {
            what,
            objects: Vec::new(),
        });
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (entries, others) in [
            (&mut self.uncounted, other.uncounted),
            (&mut self.assumed, other.assumed),
        ] {
            for entry in others {
                if entry.objects.is_empty() {
                    entries.push(entry);
                } else {
                    add(entries, &entry.what, entry.objects);
                }
            }
        }
    }
}

/// Adds nothing if there is no object.
fn add(entries: &mut Vec<Uncounted>, what: &str, objects: impl IntoIterator<Item = String>) {
    for object in objects {
        match entries.iter_mut().find(|entry| entry.what == what) {
            Some(entry) if entry.objects.last() == Some(&object) => {}
            Some(entry) => entry.objects.push(object),
            None => entries.push(Uncounted {
                what: what.to_owned(),
                objects: vec![object],
            }),
        }
    }
}
