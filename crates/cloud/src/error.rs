//! AWS error codes, classified once by what the caller should do about them.

/// What an error code means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Refused for its rate; nothing happened. Repeat it later.
    Throttled,
    /// A timeout, a broken connection or a fault of the service: the call may have taken effect.
    OutcomeUnknown,
    /// That type is sold out in that zone, for that capacity type.
    InsufficientCapacity,
    /// That type is not offered in that zone.
    Unsupported,
    /// The subnet has no address left. Other subnets are not concerned.
    SubnetFull,
    /// An account quota. Other zones will not help.
    QuotaExceeded,
    /// The account lacks the service-linked role for spot instances.
    SpotRoleMissing,
    /// The launch template was deleted, or is not visible yet.
    LaunchTemplateNotFound,
    /// EC2 does not know the instance profile, often because IAM lags.
    InstanceProfileNotVisible,
    /// The client token was used before, with other parameters.
    TokenMismatch,
    /// No such resource. For a new instance this is no proof of absence.
    NotFound,
    /// A resource of that name exists.
    AlreadyExists,
    /// Credentials are missing, expired or not allowed to make the call.
    Unauthorized,
    /// Any other refusal: the request or the account must change.
    Rejected,
}

impl ErrorKind {
    /// Classifies an AWS error code. The message only tells apart the uses of `InvalidParameterValue`.
    pub fn of(code: &str, message: &str) -> Self {
        match code {
            "RequestLimitExceeded"
            | "RequestResourceCountExceeded"
            | "Throttling"
            | "ThrottlingException"
            | "TooManyRequestsException" => Self::Throttled,
            "InternalError"
            | "InternalFailure"
            | "InternalServerError"
            | "ServerException"
            | "ServiceFailure"
            | "ServiceUnavailable"
            | "Unavailable"
            | "RequestTimeout"
            | "IdempotentCallInProgress"
            | "ConcurrentTagAccess" => Self::OutcomeUnknown,
            "InsufficientInstanceCapacity"
            | "InsufficientCapacity"
            | "UnfulfillableCapacity"
            | "ReservationCapacityExceeded"
            | "SpotMaxPriceTooLow" => Self::InsufficientCapacity,
            "Unsupported" => Self::Unsupported,
            "InsufficientFreeAddressesInSubnet" | "InsufficientCidrBlocks" => Self::SubnetFull,
            "VcpuLimitExceeded"
            | "InstanceLimitExceeded"
            | "MaxSpotInstanceCountExceeded"
            | "MaxFleetCountExceeded" => Self::QuotaExceeded,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Self::SpotRoleMissing,
            "InvalidLaunchTemplateName.NotFoundException" | "InvalidLaunchTemplateId.NotFound" => {
                Self::LaunchTemplateNotFound
            }
            "InvalidParameterValue" if mentions_instance_profile(message) => {
                Self::InstanceProfileNotVisible
            }
            "IdempotentParameterMismatch" => Self::TokenMismatch,
            "InvalidInstanceID.NotFound"
            | "NoSuchEntity"
            | "ParameterNotFound"
            | "ResourceNotFoundException" => Self::NotFound,
            "InvalidLaunchTemplateName.AlreadyExistsException" | "EntityAlreadyExists" => {
                Self::AlreadyExists
            }
            "UnauthorizedOperation"
            | "AuthFailure"
            | "AccessDenied"
            | "AccessDeniedException"
            | "ExpiredToken"
            | "ExpiredTokenException"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException" => Self::Unauthorized,
            _ => Self::Rejected,
        }
    }
}

fn mentions_instance_profile(message: &str) -> bool {
    message
        .to_ascii_lowercase()
        .replace(' ', "")
        .contains("instanceprofile")
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action} failed: {code}: {message}")]
pub struct CloudError {
    /// The API action, such as `CreateFleet`.
    pub action: &'static str,
    /// What to do about it.
    pub kind: ErrorKind,
    /// AWS's error code, or `NoReply`.
    pub code: String,
    /// AWS's message, or the cause of the silence.
    pub message: String,
}

impl CloudError {
    /// An error reply, classified by its code.
    pub fn reply(
        action: &'static str,
        code: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let (code, message) = (code.into(), message.into());
        Self {
            action,
            kind: ErrorKind::of(&code, &message),
            code,
            message,
        }
    }

    /// A call that got no usable reply, and so may have taken effect.
    pub fn no_reply(action: &'static str, cause: impl Into<String>) -> Self {
        Self {
            action,
            kind: ErrorKind::OutcomeUnknown,
            code: "NoReply".into(),
            message: cause.into(),
        }
    }

    /// Whether the same request, with the same client token, should be sent again.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Throttled | ErrorKind::OutcomeUnknown)
    }
}
