//! Reads the files that the command line names. `-` is standard input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::text;
use davit_helmfile::Position;
use davit_sources::Layout;
use serde_json::Value;

use super::object::{Origin, SourcedObject};
use super::{chunks, parse};
use crate::{Error, describe};

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a file.
pub(super) fn name(path: &Path) -> &Path {
    if is_stdin(path) {
        Path::new("<stdin>")
    } else {
        path
    }
}

pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    let read = if is_stdin(path) {
        text::read_from(std::io::stdin(), name(path))
    } else {
        text::read(path)
    };
    read.map_err(|cause| Error::new(describe(&cause)))
}

/// The objects of a file or folder, each with its place, as `davit plan` reads them.
pub fn read_objects(path: &Path) -> Result<Vec<(Position, Value)>, Error> {
    let placed = |object: SourcedObject| match object.origin {
        Origin::File(position) => Some((position, Arc::unwrap_or_clone(object.body))),
        Origin::Cluster | Origin::Release { .. } => None,
    };
    Ok(objects(path, "default")?
        .into_iter()
        .filter_map(placed)
        .collect())
}

/// The objects of a file, or of every YAML and JSON file below a folder, in the order of their names.
pub(super) fn objects(path: &Path, namespace: &str) -> Result<Vec<SourcedObject>, Error> {
    if is_stdin(path) || !path.is_dir() {
        return parse::objects(&read_text(path)?, name(path), namespace);
    }
    if Layout::of(path) == Layout::Kustomization {
        tracing::warn!(
            "the kustomization in {} is not built, and its files are read as they are; pipe `kustomize build` to `-` instead",
            path.display()
        );
    }
    let mut files = Vec::new();
    list(path, &mut HashSet::new(), &mut files).map_err(|cause| Error::new(describe(&cause)))?;
    let mut objects = Vec::new();
    for file in &files {
        let text = read_text(file)?;
        // A folder may hold other files too, such as a list of subnets.
        let mut content = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        if content.any(|line| line.contains("apiVersion")) {
            objects.extend(parse::objects(&text, file, namespace)?);
        } else {
            tracing::warn!(
                "{} holds no Kubernetes object, and is left out",
                file.display()
            );
        }
    }
    if objects.is_empty() {
        return Err(Error::new(format!(
            "{} holds no .yaml, .yml or .json file with a Kubernetes object",
            path.display()
        )));
    }
    Ok(objects)
}

/// Calls `take` with each object of a cluster's snapshot. A file is read piece by piece, so it may be
/// far larger than the memory.
pub(super) fn for_each_object(
    path: &Path,
    namespace: &str,
    mut take: impl FnMut(SourcedObject) -> Result<(), Error>,
) -> Result<(), Error> {
    if !is_stdin(path) && path.is_dir() {
        return objects(path, namespace)?.into_iter().try_for_each(take);
    }
    let mut is_blank = true;
    let take_piece = |text: &str, offset| {
        let objects = parse::piece(text, offset, name(path), namespace)?;
        is_blank &= objects.is_none();
        objects.into_iter().flatten().try_for_each(&mut take)
    };
    if is_stdin(path) {
        chunks::read(std::io::stdin(), name(path), take_piece)?;
    } else {
        let file = std::fs::File::open(path)
            .map_err(|cause| Error::new(format!("cannot read {}: {cause}", path.display())))?;
        chunks::read(file, path, take_piece)?;
    }
    if is_blank {
        Err(parse::blank(name(path)))
    } else {
        Ok(())
    }
}

/// With `seen`, a folder or a file counts once however many symbolic links lead to it.
fn list(
    folder: &Path,
    seen: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> std::io::Result<()> {
    if !seen.insert(fs_err::canonicalize(folder)?) {
        return Ok(());
    }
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
            && seen.insert(fs_err::canonicalize(&path)?)
        {
            files.push(path);
        }
    }
    Ok(())
}
