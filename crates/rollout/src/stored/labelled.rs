//! Finds records by their labels, without reading what they hold.

use davit_kube::{Error, Metadata};
use futures::future::join_all;

use super::store::Store;
use crate::ReleaseId;
use crate::labels::Labels;

/// A record, of which only the labels were read.
#[derive(Clone, Debug)]
pub struct Labelled {
    /// Its release.
    pub release: ReleaseId,
    /// Its revision.
    pub number: u32,
    /// All its labels.
    pub labels: Labels,
}

/// What a search of a cluster has found.
#[derive(Default)]
pub struct Found {
    /// The records that match.
    pub records: Vec<Labelled>,
    /// If the user may not list the whole cluster: the namespaces that were searched instead.
    pub only_in: Option<Vec<String>>,
}

impl Store {
    /// The records in the cluster of the kube context `context` that match a label selector. It is one
    /// request, or one for each of `namespaces` if that is forbidden.
    pub async fn search(
        &self,
        context: Option<&str>,
        selector: &str,
        namespaces: &[&str],
    ) -> Result<Found, Error> {
        let selector = format!("owner=helm,{selector}");
        let list = async |namespace: Option<&str>| {
            self.client
                .list_metadata(&self.driver.path(namespace), &selector)
                .await
        };
        let (mut listed, mut only_in) = (Vec::new(), None);
        match list(None).await {
            Err(error) if error.is_forbidden() => {
                let lists =
                    join_all(namespaces.iter().map(|namespace| list(Some(namespace)))).await;
                let searched = only_in.insert(Vec::new());
                for (namespace, list) in namespaces.iter().zip(lists) {
                    if !list.as_ref().is_err_and(Error::is_forbidden) {
                        listed.extend(list?);
                        searched.push((*namespace).to_owned());
                    }
                }
            }
            whole => listed = whole?,
        }
        let labelled = |Metadata { namespace, labels }| {
            let labels: Labels = labels;
            let release = ReleaseId::new(
                context.map(str::to_owned),
                namespace,
                labels.get("name")?.clone(),
            )
            .ok()?;
            let number = labels.get("version")?.parse().ok()?;
            Some(Labelled {
                release,
                number,
                labels,
            })
        };
        Ok(Found {
            records: listed.into_iter().filter_map(labelled).collect(),
            only_in,
        })
    }
}
