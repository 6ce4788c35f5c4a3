//! User data from a machine pool's bootstrap Secret.

use davit_api::NodeClaim;
use davit_api::names::annotation;

use super::MAX_BYTES;
use crate::cluster::{ClusterError, Key};
use crate::context::Context;

/// `None` for a claim that names no Secret. It is read for each launch, since the tokens in it
/// expire. The error never shows any of it.
pub(crate) async fn bootstrap_data(
    context: &Context,
    claim: &NodeClaim,
) -> Result<Option<String>, String> {
    let named = (claim.machine_pool()).zip(claim.annotation(annotation::BOOTSTRAP_SECRET));
    let Some(secret) = named.map(|((namespace, _), name)| Key::new(namespace, name)) else {
        return Ok(None);
    };
    let problem = match context.cluster.bootstrap_data(&secret).await {
        Err(ClusterError::NotFound) => "does not exist".into(),
        Err(error) => format!("cannot be read: {error}"),
        Ok(data) if data.is_empty() => "has no key `value`".into(),
        Ok(data) if data.len() > MAX_BYTES => {
            format!("has {} bytes, and EC2 takes {MAX_BYTES}", data.len())
        }
        Ok(data) => match String::from_utf8(data) {
            Ok(text) => return Ok(Some(text)),
            Err(_) => "is not text".into(),
        },
    };
    Err(format!("the bootstrap Secret {secret} {problem}"))
}
