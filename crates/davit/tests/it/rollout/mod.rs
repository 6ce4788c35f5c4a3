//! Diffs and rollouts, on a real control plane.
