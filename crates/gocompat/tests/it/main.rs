//! Templates, held against the real helm 3 and helm 4 and against their limits.

mod against_helm;
mod effects;
mod errors;
mod hosts;
mod limits;
mod no_panic;
mod oracle;
mod random_against_helm;
mod secrets;
mod support;
mod yaml_against_helmfile;
