//! YAML as helm and as helmfile read and write it.
