//! The download cache.
//!
//! # Guarantees
//!
//! An entry is written under `incoming/` and renamed into place when whole, so any number of
//! processes can share the cache, and one that dies leaves no half entry. A file is
//! named after its SHA-256 and checked against it on every use; a damaged one counts as absent.
//!
//! A run that uses the cache holds a shared lock on its folder, and [`Cache::clear`] removes files and
//! trees only under the exclusive one. So a path that was handed out stays until the run ends.
//!
//! A run that finds all it needs in the cache works even if it cannot write there.
//!
//! | folder | holds |
//! | --- | --- |
//! | `files` | chart archives, repository indexes and remote files, by digest |
//! | `notes` | what a name, such as a chart's version or a URL, last stood for |
//! | `trees` | git checkouts and unpacked archives |

use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// The folder that holds this layout. Another layout would get another name.
const LAYOUT: &str = "downloads-v1";

/// Anything in `incoming/` that is older than this belongs to a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// How long [`Cache::clear`] waits for other runs to end.
const CLEAR_WAIT: Duration = Duration::from_secs(3);

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(bytes))
}

pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What a name last stood for.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub(crate) struct Note {
    /// A file's SHA-256, or a commit.
    pub(crate) digest: String,
    /// A chart's version, a response's entity tag, or the full name of a git ref.
    pub(crate) label: String,
}

/// The cache folder, which is created on the first write.
#[derive(Debug)]
pub struct Cache {
    home: PathBuf,
    swept: Once,
    /// The open folder, which holds the lock.
    lock: OnceLock<fs::File>,
}

impl Cache {
    pub(crate) fn new(home: PathBuf) -> Self {
        Self {
            home,
            swept: Once::new(),
            lock: OnceLock::new(),
        }
    }

    /// The folder, which need not exist.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The names of davit's entries in the folder. Whatever else is there is left alone.
    pub fn entries(&self) -> Vec<String> {
        let present = self.home.join(LAYOUT).is_dir();
        present.then(|| LAYOUT.to_owned()).into_iter().collect()
    }

    /// Removes every download, and returns whether that was done.
    ///
    /// While another run uses the cache, only the notes are removed. Every name is then looked up
    /// again, as it would be in an empty cache, but the space is not freed.
    pub fn clear(&self) -> Result<bool> {
        let root = self.home.join(LAYOUT);
        let Some(lock) = self.hold().filter(|_| root.exists()) else {
            return Ok(true);
        };
        let deadline = Instant::now() + CLEAR_WAIT;
        while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            if Instant::now() > deadline {
                return self.forget_notes().map(|()| false);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let removed = Self::remove(&root);
        let _ = lock.lock_shared();
        removed.map(|()| true)
    }

    fn forget_notes(&self) -> Result<()> {
        let notes = self.home.join(LAYOUT).join("notes");
        for entry in fs::read_dir(notes).into_iter().flatten().flatten() {
            match fs::remove_file(entry.path()) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                    return Err(Error::file("remove", &entry.path())(cause));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the shared lock, once the folder exists. On a file system without locks it does without.
    fn hold(&self) -> Option<&fs::File> {
        if self.lock.get().is_none() {
            let folder = fs::File::open(&self.home).ok()?;
            let _ = folder.lock_shared();
            let _ = self.lock.set(folder);
        }
        self.lock.get()
    }

    fn remove(root: &Path) -> Result<()> {
        // A removal that is cut short must not leave half a tree under its proper name. Nothing is
        // created for that, since the disk may be full.
        let (trees, bin) = (root.join("trees"), root.join("incoming"));
        if trees.exists() {
            let _ = fs::remove_dir_all(&bin);
            fs::rename(&trees, &bin).map_err(Error::file("remove", &trees))?;
        }
        fs::remove_dir_all(root).map_err(Error::file("remove", root))
    }

    fn place(&self, kind: &str, name: &str) -> PathBuf {
        self.hold();
        self.home.join(LAYOUT).join(kind).join(name)
    }

    /// The path and content of the file with this digest, if it is there and sound.
    pub(crate) fn file(&self, digest: &str, name: &str) -> Option<(PathBuf, Vec<u8>)> {
        if !is_sha256(digest) {
            return None;
        }
        let path = self.place("files", digest).join(name);
        let bytes = fs::read(&path).ok()?;
        (sha256(&bytes) == digest).then_some((path, bytes))
    }

    /// Stores `bytes`, whose SHA-256 is `digest`, under a plain file name.
    pub(crate) fn put_file(&self, digest: &str, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        if let Some((path, _)) = self.file(digest, name) {
            return Ok(path);
        }
        let path = self.place("files", digest).join(name);
        self.write(&path, bytes)?;
        Ok(path)
    }

    /// Drops a file that nothing refers to by path.
    pub(crate) fn forget_file(&self, digest: &str, name: &str) {
        if is_sha256(digest) {
            let folder = self.place("files", digest);
            let _ = fs::remove_file(folder.join(name)).and_then(|()| fs::remove_dir(&folder));
        }
    }

    pub(crate) fn note(&self, key: &str) -> Option<Note> {
        serde_json::from_slice(&fs::read(self.place("notes", &sha256(key))).ok()?).ok()
    }

    /// Whether `file` was written after the note.
    pub(crate) fn note_predates(&self, key: &str, file: &Path) -> bool {
        let modified = |path: &Path| fs::metadata(path).and_then(|meta| meta.modified()).ok();
        modified(&self.place("notes", &sha256(key))) < modified(file)
    }

    pub(crate) fn put_note(&self, key: &str, note: &Note) -> Result<()> {
        let path = self.place("notes", &sha256(key));
        let json = serde_json::to_vec(note).map_err(|cause| Error::in_file(&path, cause))?;
        // An equal note is written too, since its age counts. That may fail without harm.
        match self.write(&path, &json) {
            Err(_) if self.note(key).as_ref() == Some(note) => Ok(()),
            written => written,
        }
    }

    pub(crate) fn tree(&self, key: &str) -> Option<PathBuf> {
        Some(self.place("trees", &sha256(key))).filter(|path| path.is_dir())
    }

    /// Moves a whole tree from an [`Self::incoming_folder`] into place. The first to arrive stays.
    pub(crate) fn put_tree(&self, key: &str, tree: &Path) -> Result<PathBuf> {
        let path = self.place("trees", &sha256(key));
        create_private(path.parent().unwrap_or(&self.home))?;
        match fs::rename(tree, &path) {
            Err(cause) if !path.is_dir() => Err(Error::file("write", &path)(cause)),
            _ => Ok(path),
        }
    }

    /// A folder on the cache's file system that is removed when dropped.
    pub(crate) fn incoming_folder(&self) -> Result<tempfile::TempDir> {
        let incoming = self.incoming()?;
        tempfile::tempdir_in(&incoming).map_err(Error::file("write to", &incoming))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let incoming = self.incoming()?;
        create_private(path.parent().unwrap_or(&self.home))?;
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&incoming)?;
            file.write_all(bytes)?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(Error::file("write", path))
    }

    fn incoming(&self) -> Result<PathBuf> {
        let incoming = self.home.join(LAYOUT).join("incoming");
        create_private(&self.home)?;
        self.hold();
        create_private(&incoming)?;
        self.swept.call_once(|| sweep(&incoming));
        Ok(incoming)
    }
}

fn create_private(folder: &Path) -> Result<()> {
    let created = fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder);
    created.map_err(|cause| Error::File {
        action: "create",
        path: folder.to_owned(),
        cause: format!("{cause}; set DAVIT_CACHE_HOME to a folder that can be written"),
    })
}

fn sweep(incoming: &Path) {
    for entry in fs::read_dir(incoming).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|meta| meta.modified()).ok();
        if age.and_then(|time| time.elapsed().ok()) > Some(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}
