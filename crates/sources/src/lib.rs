//! Chart repositories, OCI registries, git, secrets and the download cache.
