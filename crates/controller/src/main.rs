//! The node controller on AWS.

fn main() {}
