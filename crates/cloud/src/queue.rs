//! Messages of SQS.

/// A message that was received, and comes again unless it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueMessage {
    /// Its text.
    pub body: String,
    /// What deletes it.
    pub receipt: String,
}
