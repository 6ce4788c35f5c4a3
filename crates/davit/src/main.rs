//! Deploys a helmfile, and the nodes it needs.

fn main() {}
