//! The SDK's errors as [`CloudError`]s.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::config::http::HttpResponse;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use davit_cloud::{CloudError, ErrorKind};

/// For `map_err`. Every service's SDK shares the error type.
pub(super) fn failed<E>(action: &'static str) -> impl Fn(SdkError<E, HttpResponse>) -> CloudError
where
    E: ProvideErrorMetadata + Error + 'static,
{
    move |error| match &error {
        SdkError::ServiceError(reply) => {
            let (status, details) = (reply.raw().status().as_u16(), reply.err());
            of_reply(action, status, details.code(), details.message())
        }
        _ => of_silence(action, &error),
    }
}

/// EC2 answers a dry run that would have been allowed with an error of its own.
pub(super) fn dry_run<T>(reply: Result<T, CloudError>) -> Result<(), CloudError> {
    match reply {
        Err(error) if error.code == "DryRunOperation" => Ok(()),
        reply => reply.map(drop),
    }
}

/// A reply that lacks a part without which the result would be wrong.
pub(super) fn incomplete(action: &'static str, part: &str) -> CloudError {
    CloudError::no_reply(action, format!("the reply has no valid {part}"))
}

/// A code that is not known, or none at all as from a proxy, is judged by the HTTP status.
fn of_reply(
    action: &'static str,
    status: u16,
    code: Option<&str>,
    message: Option<&str>,
) -> CloudError {
    let code = code.map_or_else(|| format!("HTTP{status}"), Into::into);
    let mut error = CloudError::reply(action, code, message.unwrap_or("the reply gives no reason"));
    if error.kind == ErrorKind::Rejected {
        error.kind = match status {
            429 => ErrorKind::Throttled,
            401 | 403 => ErrorKind::Unauthorized,
            400..=407 | 409..=499 => ErrorKind::Rejected,
            _ => ErrorKind::OutcomeUnknown,
        };
    }
    error
}

fn of_silence(action: &'static str, error: &(dyn Error + 'static)) -> CloudError {
    let chain = || std::iter::successors(Some(error), |&error| error.source());
    let cause = chain()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ");
    let mut error = CloudError::no_reply(action, cause);
    if chain().any(<dyn Error>::is::<CredentialsError>) {
        (error.kind, error.code) = (ErrorKind::Unauthorized, "NoCredentials".into());
    }
    error
}
