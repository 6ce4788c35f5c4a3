//! Reads a chart's folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::{bytes, text};

use super::ignore::Rules;
use super::{Budget, LoadError, read_content};
use crate::File;

/// How deep folders may nest. A link that leads in a circle ends here, if not before.
const MAX_FOLDER_DEPTH: usize = 64;

pub(super) fn read(root: &Path, budget: &mut Budget) -> Result<Vec<File>, LoadError> {
    if !root.join("Chart.yaml").exists() {
        return Err(LoadError::NotAChart { path: root.into() });
    }
    let rules = ignore_rules(root)?;
    let mut walk = Walk {
        root,
        rules,
        budget,
        files: Vec::new(),
    };
    walk.folder(root, "", 0)?;
    Ok(walk.files)
}

/// helm does not decode this file. Doing so here would leave out files that helm installs.
fn ignore_rules(root: &Path) -> Result<Rules, LoadError> {
    let path = root.join(".helmignore");
    let mut content = Arc::default();
    if path.is_file() {
        let bytes =
            text::read_bytes(&path).map_err(|error| LoadError::invalid(root.into(), error))?;
        content = read_content(&bytes[..], bytes.len() as u64).map_err(LoadError::read(&path))?;
    }
    let text = bytes::to_text(&content);
    if let Some(index) = text
        .lines()
        .position(|line| line.trim().contains(['\0', '\r']))
    {
        tracing::warn!(
            "{}:{}: helm matches no file with this line; save it as UTF-8, with LF or CRLF line ends",
            path.display(),
            index + 1
        );
    }
    Rules::parse(&text).map_err(|problem| LoadError::invalid(path, problem))
}

struct Walk<'a> {
    root: &'a Path,
    rules: Rules,
    budget: &'a mut Budget,
    files: Vec<File>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str, depth: usize) -> Result<(), LoadError> {
        if depth > MAX_FOLDER_DEPTH {
            let limit = format!("{MAX_FOLDER_DEPTH} levels of folders");
            return Err(LoadError::Limit {
                path: folder.into(),
                limit,
            });
        }
        let listed = fs::read_dir(folder).and_then(|entries| {
            let described = entries
                .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
            described.collect::<io::Result<Vec<_>>>()
        });
        let mut entries = listed.map_err(LoadError::read(folder))?;
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (file_name, own_kind) in entries {
            let path = folder.join(&file_name);
            let name = [prefix, &file_name.to_string_lossy()].concat();
            let kind = if own_kind.is_symlink() {
                fs::metadata(&path).map(|target| target.file_type())
            } else {
                Ok(own_kind)
            };
            if self
                .rules
                .ignore(&name, kind.as_ref().is_ok_and(fs::FileType::is_dir))
            {
                continue;
            }
            // What is no link lies inside the chart, which was allowed.
            if (own_kind.is_symlink() || file_name == ".git")
                && !davit_gocompat::confine::allows(&path)
            {
                continue;
            }
            let kind = kind.map_err(LoadError::read(&path))?;
            if own_kind.is_symlink() {
                self.check_link(&path, folder)?;
            }
            if kind.is_dir() {
                self.budget.spend(0, || path.clone())?;
                self.folder(&path, &(name + "/"), depth + 1)?;
            } else if kind.is_file() {
                self.file(path, name)?;
            } else {
                return Err(LoadError::invalid(
                    path,
                    "a chart cannot hold devices, pipes or sockets",
                ));
            }
        }
        Ok(())
    }

    /// Links are followed, as by helm, and like helm this says when one leaves the chart.
    fn check_link(&self, link: &Path, folder: &Path) -> Result<(), LoadError> {
        let resolve = |path: &Path| fs::canonicalize(path).map_err(LoadError::read(path));
        let target = resolve(link)?;
        if resolve(folder)?.starts_with(&target) {
            return Err(LoadError::invalid(
                link.into(),
                "this link leads to a folder that holds it",
            ));
        }
        if !target.starts_with(resolve(self.root)?) {
            tracing::warn!(
                "{} links to {}, which becomes part of the chart",
                link.display(),
                target.display()
            );
        }
        Ok(())
    }

    fn file(&mut self, path: PathBuf, name: String) -> Result<(), LoadError> {
        let file = fs::File::open(&path).map_err(LoadError::read(&path))?;
        let size = file.metadata().map_err(LoadError::read(&path))?.len();
        self.budget.spend(size, || path.clone())?;
        let content = read_content(file, size).map_err(LoadError::read(&path))?;
        self.files.push(File::new(name, content));
        Ok(())
    }
}
