//! Writes that the API server validates and admits, and then does not store.

use http::Method;
use http::header::WARNING;
use serde_json::{Value, json};

use crate::requests::{JSON, build};
use crate::{Client, Error, ErrorKind, Patch, Timers, path};

/// A write, with its body. It may hold secrets, so it has no `Debug`.
pub enum Write {
    /// To the path of a collection.
    Create(Value),
    /// To the path of an object.
    Replace(Value),
    /// To the path of an object.
    Patch(Patch, Value),
    /// To the path of an object.
    Delete,
}

/// The answer to a dry run that passed.
pub struct DryRun {
    /// The object as it would be stored, after defaults and mutating admission.
    pub object: Value,
    /// The server's warnings, such as that it drops an unknown field.
    pub warnings: Vec<String>,
}

impl Client {
    /// Sends a write as a dry run. `path` has no query.
    ///
    /// A 500 is not tried again: it is how the server refuses an apply that does not fit the schema, and
    /// how it reports a webhook that is down.
    pub async fn dry_run(
        &self,
        path: &str,
        query: &[(&str, &str)],
        write: &Write,
    ) -> Result<DryRun, Error> {
        let path = path::with_query(path, &[query, &[("dryRun", "All")]].concat());
        // The server ignores the query of a deletion that has a body.
        let options = json!({"dryRun": ["All"], "propagationPolicy": "Background"});
        let request = || match write {
            Write::Create(body) => build(Method::POST, &path, JSON, Some(body)),
            Write::Replace(body) => build(Method::PUT, &path, JSON, Some(body)),
            Write::Patch(kind, body) => {
                build(Method::PATCH, &path, kind.content_type(), Some(body))
            }
            Write::Delete => build(Method::DELETE, &path, JSON, Some(&options)),
        };
        let response = match self.once(Timers::default().silence).send(request()?).await {
            Err(error) if matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Unreachable) => {
                self.with_brief_retries().send(request()?).await
            }
            answer => answer,
        }?;
        let warnings = response.headers().get_all(WARNING).iter();
        Ok(DryRun {
            object: serde_json::from_slice(response.body()).unwrap_or_default(),
            warnings: warnings
                .filter_map(|header| {
                    serde_json::from_str(header.to_str().ok()?.strip_prefix("299 - ")?).ok()
                })
                .collect(),
        })
    }
}
