//! The one pipeline behind `diff`, `apply`, `sync` and `destroy`.
