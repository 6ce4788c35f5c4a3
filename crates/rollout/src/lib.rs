//! Stored releases, the diff, the needs graph with its executor, and locks.
