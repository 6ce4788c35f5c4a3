//! Child processes: the adapter to helm, signals and masking.
