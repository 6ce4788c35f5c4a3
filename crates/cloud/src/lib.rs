//! The EC2 calls that the controller makes, as a trait, and a simulator of them.
