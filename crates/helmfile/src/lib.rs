//! Turns helmfile state files into resolved, selected releases.
