//! Which releases declare which objects, now and in their stored revisions. Plain data.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use davit_rollout::ReleaseId;
use davit_rollout::manifest::{Manifest, Object};
use davit_rollout::stored::Revision;

/// One release, as far as a hand-over needs to know it.
#[derive(Clone)]
pub(super) struct Declarer {
    pub(super) id: ReleaseId,
    pub(super) server: String,
    pub(super) is_selected: bool,
    /// Whether this run may write it.
    pub(super) may_be_written: bool,
    /// Its objects after this run. `None` if it cannot be rendered yet, and the stored ones then count.
    pub(super) wanted: Option<Arc<Manifest>>,
    pub(super) latest: Option<Arc<Revision>>,
    /// The objects of its `crds/`.
    pub(super) crd_files: Arc<Manifest>,
    /// Whether it would write those over the cluster's.
    pub(super) overwrites_crds: bool,
}

/// An object in one cluster, seen from one release.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) asker: &'a ReleaseId,
    pub(super) server: &'a str,
    pub(super) object: &'a Object,
    /// Whether its kind has namespaces, as far as is known.
    pub(super) is_namespaced: bool,
}

/// An object in a manifest of `releases[release]`.
struct Mention {
    release: usize,
    object: Arc<Object>,
    is_wanted: bool,
}

/// The releases of a stage, and those outside it that were looked at.
#[derive(Default)]
pub(super) struct Declarations {
    releases: Vec<Declarer>,
    /// By the object's name. It is built when first asked, since that parses every manifest.
    mentions: OnceLock<HashMap<String, Vec<Mention>>>,
}

impl Declarations {
    pub(super) fn new(releases: Vec<Declarer>) -> Self {
        Self {
            releases,
            mentions: OnceLock::new(),
        }
    }

    /// These and some more.
    pub(super) fn with(&self, more: Vec<Declarer>) -> Self {
        Self::new(self.releases.iter().cloned().chain(more).collect())
    }

    /// The release of that name in a cluster.
    pub(super) fn release(&self, server: &str, id: &ReleaseId) -> Option<&Declarer> {
        let is_it = |release: &&Declarer| release.server == server && release.id.has_same_name(id);
        self.releases.iter().find(is_it)
    }

    /// The other releases that will have the object after this run, each with its version of it.
    /// Selected ones come first.
    pub(super) fn wanting(&self, query: Query<'_>) -> Vec<(&Declarer, &Arc<Object>)> {
        let wanted = self
            .mentions(query)
            .into_iter()
            .filter(|mention| mention.is_wanted);
        let mut found: Vec<_> = wanted
            .map(|mention| (&self.releases[mention.release], &mention.object))
            .collect();
        found.sort_by_key(|(release, _)| !release.is_selected);
        found
    }

    /// The releases that have a definition of this name in `crds/`, each with its version of it.
    pub(super) fn with_crd_file<'a>(
        &'a self,
        server: &'a str,
        definition: &'a Object,
    ) -> impl Iterator<Item = (&'a Declarer, &'a Arc<Object>)> {
        self.releases
            .iter()
            .filter(move |release| release.server == server)
            .filter_map(|release| {
                let mut files = release.crd_files.objects().iter();
                Some((
                    release,
                    files.find(|file| file.is_crd() && file.id.name == definition.id.name)?,
                ))
            })
    }

    /// The definitions that the run's other releases write in a cluster.
    pub(super) fn definitions(&self, server: &str, asker: &ReleaseId) -> Vec<Arc<Object>> {
        let is_other = |release: &&Declarer| {
            release.server == server && release.may_be_written && !release.id.has_same_name(asker)
        };
        let manifests = self
            .releases
            .iter()
            .filter(is_other)
            .flat_map(|release| release.wanted.iter().chain([&release.crd_files]));
        manifests
            .flat_map(|manifest| manifest.objects())
            .filter(|object| object.is_crd())
            .cloned()
            .collect()
    }

    /// Whether this release, which is not the asker, will have the object after this run.
    pub(super) fn wants(&self, release: &ReleaseId, query: Query<'_>) -> bool {
        self.wanting(query)
            .iter()
            .any(|(other, _)| other.id.has_same_name(release))
    }

    /// The other releases that have stored the object, and drop it in this run.
    pub(super) fn dropping(&self, query: Query<'_>) -> Vec<&Declarer> {
        let having = self
            .mentions(query)
            .into_iter()
            .map(|mention| &self.releases[mention.release]);
        having
            .filter(|release| !self.wants(&release.id, query))
            .collect()
    }

    fn mentions(&self, query: Query<'_>) -> Vec<&Mention> {
        let id = &query.object.id;

        let is_match = |mention: &&Mention| {
            let (release, other) = (&self.releases[mention.release], &mention.object.id);
            release.server == query.server
                && !release.id.has_same_name(query.asker)
                && (&other.group, &other.kind) == (&id.group, &id.kind)
                && (!query.is_namespaced || other.namespace == id.namespace)
        };
        let named = self.mentions.get_or_init(|| self.index()).get(&id.name);
        named.into_iter().flatten().filter(is_match).collect()
    }

    fn index(&self) -> HashMap<String, Vec<Mention>> {
        let mut by_name: HashMap<String, Vec<Mention>> = HashMap::new();
        for (index, release) in self.releases.iter().enumerate() {
            let latest = release.latest.iter().filter(|latest| latest.is_installed());
            let stored = latest.flat_map(|latest| [&latest.manifest, &latest.base().manifest]);
            let manifests = stored
                .map(|manifest| (manifest, release.wanted.is_none()))
                .chain(release.wanted.as_deref().map(|manifest| (manifest, true)));
            for (manifest, is_wanted) in manifests {
                for object in manifest.objects().iter().filter(|object| !object.is_hook()) {
                    by_name
                        .entry(object.id.name.clone())
                        .or_default()
                        .push(Mention {
                            release: index,
                            object: Arc::clone(object),
                            is_wanted,
                        });
                }
            }
        }
        by_name
    }
}
