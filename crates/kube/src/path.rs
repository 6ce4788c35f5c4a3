//! The paths under which the API server keeps objects.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Makes a name safe as one segment of a path.
pub fn segment(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// `/api/v1`, or `/apis/GROUP/VERSION`.
pub fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// A resource's objects in one namespace. With an empty namespace, those of the whole cluster.
pub fn collection(api_version: &str, plural: &str, namespace: &str) -> String {
    let (root, plural) = (root(api_version), segment(plural));
    match namespace {
        "" => format!("{root}/{plural}"),
        _ => format!("{root}/namespaces/{}/{plural}", segment(namespace)),
    }
}

/// The [`collection`] of a Rust type.
pub fn all<K: kube::Resource<DynamicType = ()>>(namespace: &str) -> String {
    collection(&K::api_version(&()), &K::plural(&()), namespace)
}

/// One object of a Rust type. The namespace is empty for a kind that has none.
pub fn named<K: kube::Resource<DynamicType = ()>>(namespace: &str, name: &str) -> String {
    format!("{}/{}", all::<K>(namespace), segment(name))
}

/// Adds a query to a path that has none.
pub fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    let mut serializer = form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", serializer.extend_pairs(query).finish())
}
