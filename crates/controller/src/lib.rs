//! The AWS side of `davit-controller`.

mod aws;

pub use aws::Aws;
