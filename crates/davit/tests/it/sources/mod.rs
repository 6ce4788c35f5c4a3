//! Charts and secrets from their sources.
