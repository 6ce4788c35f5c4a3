//! How far this process has come with one claim's launch.
//!
//! ```text
//! Idle -> Admitted -> Confirmed -> Calling -> Unconfirmed -> Admitted, once the request is withdrawn
//!                         ^-----------------------/
//! ```
//!
//! The request itself is stored on the claim, and nothing here outlives the process. A request that
//! this process does not know is treated as if it had been sent just now, with an unknown outcome. So
//! losing this state can delay a launch, but cannot give a claim a second instance.

use davit_api::Reservation;
use jiff::Timestamp;

#[derive(Clone, Debug, Default)]
enum LaunchState {
    /// This process knows of no request.
    #[default]
    Idle,
    /// The ledger holds these addresses while the request is being stored on the claim.
    Admitted(Reservation),
    /// A write by this process has shown that the request is current, which permits one call.
    Confirmed(KnownRequest),
    /// `CreateFleet` was called. Until a reply is recorded, it may have launched an instance.
    Calling,
    /// The request may not be sent before another write has confirmed it.
    Unconfirmed(KnownRequest),
}

#[derive(Clone, Debug)]
struct KnownRequest {
    client_token: String,
    /// When a call last had an unknown outcome. `None` if no call has launched anything.
    in_doubt_since: Option<Timestamp>,
}

/// The failed attempts of one launch.
#[derive(Clone, Copy, Debug)]
struct Failures {
    first: Timestamp,
    count: u32,
    retry_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LaunchProgress {
    state: LaunchState,
    has_called_ec2: bool,
    failures: Option<Failures>,
}

impl LaunchProgress {
    /// Holds addresses for a request that is about to be stored.
    pub(crate) fn admit(&mut self, addresses: Reservation) {
        self.state = LaunchState::Admitted(addresses);
    }

    /// Gives back the addresses of [`admit`](Self::admit), if they are still held here.
    pub(crate) fn release_addresses(&mut self) {
        if matches!(self.state, LaunchState::Admitted(_)) {
            self.state = LaunchState::Idle;
        }
    }

    /// This process has stored a new request. The claim holds its addresses from now on.
    pub(crate) fn request_stored(&mut self, client_token: &str) {
        self.state = LaunchState::Confirmed(KnownRequest::new(client_token, None));
    }

    /// A write by this process has shown that a request which was stored earlier is still current.
    pub(crate) fn request_confirmed(&mut self, client_token: &str, now: Timestamp) {
        let in_doubt_since = self.in_doubt_since(client_token, now);
        self.state = LaunchState::Confirmed(KnownRequest::new(client_token, in_doubt_since));
    }

    /// Uses up the permission to call `CreateFleet`.
    pub(crate) fn call_started(&mut self) {
        self.state = LaunchState::Calling;
        self.has_called_ec2 = true;
    }

    /// The call brought no instance. `in_doubt_since` is set if it, or an earlier call, may have
    /// launched one all the same.
    pub(crate) fn call_failed(&mut self, client_token: &str, in_doubt_since: Option<Timestamp>) {
        self.state = LaunchState::Unconfirmed(KnownRequest::new(client_token, in_doubt_since));
    }

    /// Since when it is unknown whether the request has launched an instance. For a request that
    /// this process has not followed from the start, that time begins with the first such question.
    pub(crate) fn in_doubt_since(
        &mut self,
        client_token: &str,
        now: Timestamp,
    ) -> Option<Timestamp> {
        match &self.state {
            LaunchState::Confirmed(known) | LaunchState::Unconfirmed(known)
                if known.client_token == client_token =>
            {
                known.in_doubt_since
            }
            _ => {
                self.state = LaunchState::Unconfirmed(KnownRequest::new(client_token, Some(now)));
                Some(now)
            }
        }
    }

    /// Counts a failed attempt, and returns when the first one failed.
    pub(crate) fn attempt_failed(&mut self, now: Timestamp, retry_at: Timestamp) -> Timestamp {
        let first = self.failures.map_or(now, |failures| failures.first);
        let count = self.failed_attempts() + 1;
        self.failures = Some(Failures {
            first,
            count,
            retry_at,
        });
        first
    }

    pub(crate) fn failed_attempts(&self) -> u32 {
        self.failures.map_or(0, |failures| failures.count)
    }

    pub(crate) fn retry_at(&self) -> Option<Timestamp> {
        self.failures.map(|failures| failures.retry_at)
    }

    /// The addresses that are held for this launch, and that its claim may not show yet.
    pub(crate) fn admitted(&self) -> Option<&Reservation> {
        match &self.state {
            LaunchState::Admitted(addresses) => Some(addresses),
            _ => None,
        }
    }

    pub(crate) fn may_send(&self, client_token: &str) -> bool {
        matches!(&self.state, LaunchState::Confirmed(known) if known.client_token == client_token)
    }

    /// Whether this process has sent any request for the claim.
    pub(crate) fn has_called_ec2(&self) -> bool {
        self.has_called_ec2
    }
}

impl KnownRequest {
    fn new(client_token: &str, in_doubt_since: Option<Timestamp>) -> Self {
        Self {
            client_token: client_token.to_owned(),
            in_doubt_since,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn each_call_needs_a_write_of_its_own_for_that_very_request() {
        let mut progress = LaunchProgress::default();
        progress.request_stored("a");
        assert!(progress.may_send("a") && !progress.may_send("b"));
        progress.call_started();
        assert!(!progress.may_send("a"));
        progress.call_failed("a", None);
        assert!(!progress.may_send("a"));
        progress.request_confirmed("a", at(1));
        assert!(progress.may_send("a"));
        assert_eq!(progress.in_doubt_since("a", at(2)), None);
    }

    #[test]
    fn a_call_without_a_recorded_reply_is_in_doubt_from_the_first_look() {
        let mut progress = LaunchProgress::default();
        progress.request_stored("a");
        progress.call_started();
        progress.request_confirmed("a", at(5));
        assert_eq!(progress.in_doubt_since("a", at(9)), Some(at(5)));
    }

    #[test]
    fn admitted_addresses_pass_to_the_claim_though_the_reply_to_the_write_was_lost() {
        let mut progress = LaunchProgress::default();
        progress.admit(Reservation::default());
        assert!(progress.admitted().is_some());
        progress.request_confirmed("a", at(1));
        assert!(progress.admitted().is_none());
    }
}
