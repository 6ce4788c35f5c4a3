//! Reads the manifests that the command line names.

use std::path::{Path, PathBuf};

use std::sync::Arc;

use davit_gocompat::text;
use davit_helmfile::Position;
use serde_json::Value;

use super::object::{self, Object, Origin};
use crate::{Error, describe};

pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    text::read(path).map_err(|cause| Error::new(describe(&cause)))
}

/// The objects of a file or folder, each with its place, as `davit plan` reads them.
pub fn read_objects(path: &Path) -> Result<Vec<(Position, Value)>, Error> {
    let placed = |object: Object| match object.origin {
        Origin::File(position) => Some((position, Arc::unwrap_or_clone(object.body))),
        Origin::Cluster | Origin::Release { .. } => None,
    };
    Ok(objects(path, "default")?
        .into_iter()
        .filter_map(placed)
        .collect())
}

/// The objects of a file, or of every YAML and JSON file below a folder, in the order of their names.
pub(super) fn objects(path: &Path, namespace: &str) -> Result<Vec<Object>, Error> {
    if !path.is_dir() {
        return object::parse(&read_text(path)?, path, namespace);
    }
    let mut files = Vec::new();
    list(path, &mut Vec::new(), &mut files).map_err(|cause| Error::new(describe(&cause)))?;
    let mut objects = Vec::new();
    for file in &files {
        let text = read_text(file)?;
        // A folder may hold other files too, such as a list of subnets.
        let mut content = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        if content.any(|line| line.contains("apiVersion")) {
            objects.extend(object::parse(&text, file, namespace)?);
        } else {
            tracing::warn!(
                "{} holds no Kubernetes object, and is left out",
                file.display()
            );
        }
    }
    if files.is_empty() {
        return Err(Error::new(format!(
            "{} holds no .yaml, .yml or .json file",
            path.display()
        )));
    }
    Ok(objects)
}

/// `seen` ends a loop of symbolic links.
fn list(folder: &Path, seen: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let real = fs_err::canonicalize(folder)?;
    if seen.contains(&real) {
        return Ok(());
    }
    seen.push(real);
    let entries = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    let hidden = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    for path in paths.into_iter().filter(|path| !hidden(path)) {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            list(&path, seen, files)?;
        } else if ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension == *known)
        {
            files.push(path);
        }
    }
    Ok(())
}
