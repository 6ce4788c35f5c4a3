//! Checkouts, through the user's own git so that its credentials and settings hold.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_exec::Command;

use super::CacheUse;
use super::address::GitSource;
use crate::cache::Note;
use crate::credentials::without_credentials;
use crate::{Error, Result, Sources};

/// Set when davit runs in a git hook, and meant for another repository.
const FOREIGN_VARIABLES: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
];

/// What git says, in lower case, when the network is at fault.
const NETWORK_FAULTS: [&str; 10] = [
    "could not resolve host",
    "failed to connect",
    "unable to connect",
    "connection refused",
    "connection reset",
    "timed out",
    "network is unreachable",
    "early eof",
    "rpc failed",
    "returned error: 5",
];
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(300))
    .with_max_times(2)
    .with_jitter();

/// A repository in a private temporary folder, since its configuration may hold a password.
struct Repository<'a> {
    source: &'a GitSource,
    folder: PathBuf,
    git: Command,
}

impl Sources {
    pub(super) fn checkout(&self, source: &GitSource, cache_use: CacheUse) -> Result<PathBuf> {
        let key = format!("git {} {}", source.url, source.reference);
        let tree_key = |commit: &str| format!("git {} {commit}", source.url);
        let note = self
            .cache
            .note(&key)
            .filter(|_| cache_use != CacheUse::Never)
            .unwrap_or_default();
        let cached = self.cache.tree(&tree_key(&note.digest));
        let is_fixed = note.label.is_empty() || note.label.starts_with("refs/tags/");
        if let Some(tree) = cached
            .clone()
            .filter(|_| is_fixed || cache_use == CacheUse::Always)
        {
            return Ok(tree);
        }
        let clone = Repository::new(self, source)?;
        let mut note = match (clone.look_up(), cached) {
            (Err(error @ Error::Download { .. }), Some(tree)) => {
                tracing::warn!(
                    "{error}; using the commit {} from an earlier run",
                    note.digest
                );
                return Ok(tree);
            }
            (note, _) => note?,
        };
        let tree = match self.cache.tree(&tree_key(&note.digest)) {
            Some(tree) => tree,
            None => {
                note.digest = clone.check_out(&note)?;
                let incoming = self.cache.incoming_folder()?;
                let tree = incoming.path().join("tree");
                copy_without_history(&clone.folder, &tree).map_err(Error::file("write", &tree))?;
                self.cache.put_tree(&tree_key(&note.digest), &tree)?
            }
        };
        self.cache.put_note(&key, &note)?;
        Ok(tree)
    }
}

impl<'a> Repository<'a> {
    fn new(sources: &Sources, source: &'a GitSource) -> Result<Self> {
        let folder = sources.scratch_dir("git")?;
        let git = sources.command("git", &folder).env("LC_ALL", "C");
        let mut git = FOREIGN_VARIABLES.into_iter().fold(git, Command::env_remove);
        if !source.ssh_key.is_empty() {
            let invalid =
                |_| Error::invalid(without_credentials(&source.url), "its sshkey is not base64");
            let key = sources.scratch_file(
                "ssh-key",
                &STANDARD.decode(&source.ssh_key).map_err(invalid)?,
            )?;
            let ssh = sources.env.get("GIT_SSH_COMMAND").unwrap_or("ssh");
            git = git
                .env("DAVIT_SSH_KEY", key)
                .env("GIT_SSH_COMMAND", format!("{ssh} -i \"$DAVIT_SSH_KEY\""));
        }
        let clone = Self {
            source,
            folder,
            git,
        };
        clone.run(&["init", "--quiet"])?;
        // Written to the file, so that no password is on a command line.
        let config = clone.folder.join(".git/config");
        let url = source
            .url
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        let append = fs::File::options().append(true).open(&config);
        let written =
            append.and_then(|mut file| writeln!(file, "[remote \"origin\"]\n\turl = \"{url}\""));
        written.map_err(Error::file("write", &config))?;
        Ok(clone)
    }

    /// The commit and the full name of the ref. The name is empty when the ref is a commit.
    fn look_up(&self) -> Result<Note> {
        let wanted = Some(&*self.source.reference)
            .filter(|name| !name.is_empty())
            .unwrap_or("HEAD");
        let listing = self.run(&["ls-remote", "origin", wanted, &format!("{wanted}^{{}}")])?;
        let commit_of = |name: &str| {
            let mut rows = listing.lines().filter_map(|line| line.split_once('\t'));
            rows.find_map(|(commit, other)| (other == name).then(|| commit.to_owned()))
        };
        for prefix in ["", "refs/", "refs/tags/", "refs/heads/"] {
            let label = format!("{prefix}{wanted}");
            if let Some(digest) = commit_of(&format!("{label}^{{}}")).or_else(|| commit_of(&label))
            {
                return Ok(Note { digest, label });
            }
        }
        if wanted.len() < 4 || !wanted.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(self.no_such_ref());
        }
        Ok(Note {
            digest: wanted.to_owned(),
            label: String::new(),
        })
    }

    /// Returns the commit that was checked out, which is newer if a branch has just moved.
    fn check_out(&self, note: &Note) -> Result<String> {
        let name = if note.label.is_empty() {
            &note.digest
        } else {
            &note.label
        };
        let mut commit = "FETCH_HEAD";
        // A short commit id needs the history, and some servers give nothing less than all of it.
        if let Err(error) = self.run(&["fetch", "--quiet", "--depth=1", "origin", name]) {
            if matches!(error, Error::Download { .. }) {
                return Err(error);
            }
            self.run(&[
                "fetch",
                "--quiet",
                "--tags",
                "origin",
                "+refs/heads/*:refs/remotes/origin/*",
            ])?;
            commit = &note.digest;
        }
        let found = self.run(&["rev-parse", "--verify", &format!("{commit}^{{commit}}")]);
        let commit = found.map_err(|_| self.no_such_ref())?.trim().to_owned();
        self.run(&["checkout", "--quiet", "--detach", &commit])?;
        if self.folder.join(".gitmodules").exists() {
            self.run(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
        }
        Ok(commit)
    }

    fn no_such_ref(&self) -> Error {
        Error::NoSuchRef {
            repository: without_credentials(&self.source.url),
            reference: self.source.reference.clone(),
        }
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        let url = without_credentials(&self.source.url);
        let classify = |error: davit_exec::Error| {
            let cause = error.to_string().replace(&self.source.url, &url);
            let said = cause.to_lowercase();
            if NETWORK_FAULTS.iter().any(|phrase| said.contains(phrase)) {
                let url = url.clone();
                Error::Download { url, cause }
            } else {
                Error::program(format!("fetch {url}"))(cause)
            }
        };
        let attempt = || self.git.clone().args(args).run().map_err(classify);
        let output = attempt.retry(BACKOFF).when(Error::is_unreachable).call()?;
        Ok(output.into_text())
    }
}

fn copy_without_history(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if entry.file_name() == ".git" {
            continue;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_dir() {
            copy_without_history(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
