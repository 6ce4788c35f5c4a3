//! `davit explain`: where the values of the selected releases come from.

use davit_helmfile::{Release, State};

use crate::render::{Explained, Prepared, UnusedValue};
use crate::{Error, Project};

/// What was found for one release.
pub struct OfRelease<T> {
    /// Its name.
    pub name: String,
    /// The namespace that it goes to.
    pub namespace: String,
    /// What was found, in the order of the keys.
    pub found: Vec<T>,
}

impl Project {
    /// Every value of each selected release, with the places that set it.
    pub fn explain(&self) -> Result<Vec<OfRelease<Explained>>, Error> {
        self.for_each_prepared(|state, release, prepared| {
            self.renderer().explain(state, release, prepared)
        })
    }

    /// The values of each selected release that no template reads.
    pub fn unused_values(&self) -> Result<Vec<OfRelease<UnusedValue>>, Error> {
        self.for_each_prepared(|state, release, prepared| {
            self.renderer().unused_values(state, release, prepared)
        })
    }

    fn for_each_prepared<T: Send>(
        &self,
        find: impl Fn(&State, &Release, &Prepared) -> Result<Vec<T>, Error> + Sync,
    ) -> Result<Vec<OfRelease<T>>, Error> {
        self.prefetch_helm_version();
        let mut all = Vec::new();
        self.for_each_batch(&self.load_selected()?, |batch| {
            let found = self.in_parallel(batch, |&(state, release)| {
                let prepared = self.renderer().prepare_offline(state, release, None)?;
                Ok(OfRelease {
                    name: release.id.name.clone(),
                    namespace: self.clusters().namespace_of(release),
                    found: find(state, release, &prepared)?,
                })
            });
            self.report_warnings();
            all.extend(Error::collect(found)?);
            Ok(())
        })?;
        Ok(all)
    }
}
