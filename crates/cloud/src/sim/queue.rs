//! The one SQS queue of the account, which goes by any name.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::QueueMessage;

/// How long a received message is hidden before it comes again.
const VISIBILITY: Duration = Duration::from_secs(30);
const MOST_AT_ONCE: usize = 10;

#[derive(Default)]
pub(super) struct Queue {
    /// By number, each body and from when it is visible.
    messages: BTreeMap<u64, (String, Duration)>,
    sent: u64,
}

impl Queue {
    pub(super) fn send(&mut self, body: String) {
        self.sent += 1;
        self.messages.insert(self.sent, (body, Duration::ZERO));
    }

    pub(super) fn receive(&mut self, now: Duration) -> Vec<QueueMessage> {
        let visible = self
            .messages
            .iter_mut()
            .filter(|(_, (_, from))| *from <= now);
        let received = visible.take(MOST_AT_ONCE).map(|(number, (body, from))| {
            *from = now + VISIBILITY;
            QueueMessage {
                body: body.clone(),
                receipt: number.to_string(),
            }
        });
        received.collect()
    }

    pub(super) fn has_visible(&self, now: Duration) -> bool {
        self.messages.values().any(|(_, from)| *from <= now)
    }

    pub(super) fn delete(&mut self, receipt: &str) {
        self.messages
            .retain(|number, _| number.to_string() != receipt);
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }
}
