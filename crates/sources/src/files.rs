//! A chart's files in memory, on disk and in archives.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use flate2::read::MultiGzDecoder;

use crate::yaml::{self, Fields, Node};
use crate::{Error, Result};

/// Contents by path, with `/` between the parts.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// The most that an archive may unpack to.
const UNPACKED_LIMIT: u64 = 1 << 30;
/// Deeper than this, a folder is taken to hold a link to itself.
const DEEPEST: usize = 32;

/// A chart's folder, without what its `.helmignore` names, or its archive.
pub(crate) fn read(path: &Path) -> Result<Files> {
    let files = davit_chart::read_files(path)
        .map_err(|cause| Error::invalid("cannot read the chart", cause))?;
    Ok(files
        .into_iter()
        .map(|file| (file.name.to_string(), file.data.to_vec()))
        .collect())
}

pub(crate) fn metadata(files: &Files) -> Result<Node, String> {
    let bytes = files.get("Chart.yaml").ok_or("it has no Chart.yaml")?;
    yaml::parse_bytes(bytes).map_err(|cause| format!("Chart.yaml: {cause}"))
}

/// Whether `path` is relative and stays inside the folder that it is joined to.
pub(crate) fn is_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(crate) fn write(files: &Files, folder: &Path) -> Result<()> {
    for (name, bytes) in files {
        if !is_inside(name) {
            return Err(Error::invalid(
                name,
                "a chart's file may not lie outside the chart",
            ));
        }
        let path = folder.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes));
        written.map_err(Error::file("write", &path))?;
    }
    Ok(())
}

/// Writes a file whole or not at all. A link is followed, and the file's mode is kept.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let write = || {
        let folder = real.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mode = fs::metadata(&real)
            .map_or(fs::Permissions::from_mode(0o644), |meta| meta.permissions());
        let mut file = tempfile::Builder::new()
            .permissions(mode)
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(&real)?;
        Ok(())
    };
    write().map_err(Error::file("write", path))
}

/// The files under a folder, by their paths from it, in order.
pub(crate) fn list(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut pending = vec![String::new()];
    while let Some(prefix) = pending.pop() {
        let here = folder.join(&prefix);
        if prefix.matches('/').count() > DEEPEST {
            return Err(Error::in_file(
                folder,
                format!("it nests more than {DEEPEST} folders; does a link lead back into it?"),
            ));
        }
        for entry in fs::read_dir(&here).map_err(Error::file("read", &here))? {
            let entry = entry.map_err(Error::file("read", &here))?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if !davit_gocompat::confine::allows(&entry.path()) {
                continue;
            }
            if !entry.path().is_dir() {
                names.push(name);
            } else if entry.file_name() != ".git" {
                pending.push(name + "/");
            }
        }
    }
    names.sort();
    Ok(names)
}

/// Copies a chart, or a folder of manifests, and returns the folder of the copy.
///
/// A folder becomes `target` itself. An archive is unpacked as `helm pull --untar` does it, into a
/// folder under `target` that has the chart's name, and replaces an earlier copy there.
pub fn copy_chart(source: &Path, target: &Path) -> Result<std::path::PathBuf> {
    if source.is_dir() {
        let read = |name: String| {
            let path = source.join(&name);
            Ok((name, fs::read(&path).map_err(Error::file("read", &path))?))
        };
        let earlier_copy =
            |name: &String| target.starts_with(source) && source.join(name).starts_with(target);
        let files = list(source)?
            .into_iter()
            .filter(|name| !earlier_copy(name))
            .map(read)
            .collect::<Result<Files>>()?;
        write(&files, target)?;
        return Ok(target.to_owned());
    }
    let files = read(source)?;
    let metadata = metadata(&files).map_err(|cause| Error::in_file(source, cause))?;
    let name = Path::new(metadata.text("name")).file_name();
    let folder = target.join(name.ok_or_else(|| Error::in_file(source, "the chart has no name"))?);
    if folder.join("Chart.yaml").exists() {
        fs::remove_dir_all(&folder).map_err(Error::file("replace", &folder))?;
    }
    write(&files, &folder)?;
    Ok(folder)
}

/// The same files always give the same archive.
pub(crate) fn pack(name: &str, files: &Files) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("{name}/{path}"), &**bytes)?;
    }
    archive.into_inner()?.finish()
}

/// Reads to the end, so that the checksum is verified too.
fn drain(mut rest: io::Take<impl Read>) -> io::Result<()> {
    io::copy(&mut rest, &mut io::sink())?;
    if rest.limit() == 0 {
        return Err(io::Error::other(format!(
            "it unpacks to more than the limit of {} MiB",
            UNPACKED_LIMIT >> 20
        )));
    }
    Ok(())
}

/// A tar archive's content, whichever way it is compressed.
fn open_tar(bytes: &[u8]) -> tar::Archive<io::Take<Box<dyn Read + '_>>> {
    let reader: Box<dyn Read> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::read::MultiBzDecoder::new(bytes)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(bytes, true)),
        _ => Box::new(bytes),
    };
    tar::Archive::new(reader.take(UNPACKED_LIMIT))
}

/// Checks that `bytes` are a whole tar archive.
pub(crate) fn check_tar(bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    let mut archive = open_tar(bytes);
    archive.entries()?.try_for_each(|entry| entry.map(drop))?;
    drain(archive.into_inner())
}

/// Checks that `bytes` are a whole archive with a chart in it.
pub(crate) fn version_of_archive(bytes: &[u8]) -> io::Result<String> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(bytes).take(UNPACKED_LIMIT));
    let mut metadata = Vec::new();
    for entry in archive.entries()? {
        let entry = entry?;
        if String::from_utf8_lossy(&entry.path_bytes())
            .split(['/', '\\'])
            .skip(1)
            .eq(["Chart.yaml"])
        {
            metadata.clear();
            entry.take(1 << 20).read_to_end(&mut metadata)?;
        }
    }
    drain(archive.into_inner())?;
    let metadata = yaml::parse_bytes(&metadata)
        .map_err(|cause| io::Error::other(format!("Chart.yaml: {cause}")))?;
    let version = metadata
        .optional("version")
        .ok_or_else(|| io::Error::other("it has no Chart.yaml with a version"))?;
    Ok(version.to_owned())
}

/// Unpacks a tar archive, compressed or not. Entries that would land outside `folder` are left out.
pub(crate) fn unpack(bytes: &[u8], folder: &Path) -> io::Result<()> {
    let mut archive = open_tar(bytes);
    archive.unpack(folder)?;
    drain(archive.into_inner())
}
