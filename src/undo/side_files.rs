//! Files that a repair writes beside a transcript, and that its undo takes back.
//!
//! A session's transcripts share one folder of them, and a copy of a transcript names the original's. So a side file
//! goes only once nothing names it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tracing::debug;
use xxhash_rust::xxh3::xxh3_128;

use super::mentions::Unnamed;
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Original, Source};
use crate::os::{self, Provisional};
use crate::watch::Watch;

/// How the name of every side file starts. The client keeps files of its own in the same folder.
pub const PREFIX: &str = "threadmend-";
const GIT_PATTERNS: &str = "/threadmend-*\n/.gitignore\n";

pub struct SideFile {
    /// `PREFIX`, then a hash of the content and an ending.
    pub name: String,
    pub content: Vec<u8>,
}

/// A side file that is up for removal.
pub struct Listed {
    name: String,
    /// If the file no longer has this hash, someone has changed it, and it stays.
    hash: Option<u128>,
}

impl Listed {
    /// Reads what `list` wrote.
    pub fn parse(list: &[u8]) -> Vec<Self> {
        let parse_line = |line: &str| {
            let (hash, name) = line.split_once(' ')?;
            Some(Self { name: name.to_owned(), hash: Some(u128::from_str_radix(hash, 16).ok()?) })
        };
        String::from_utf8_lossy(list).lines().filter_map(parse_line).collect()
    }

    pub fn whatever_it_holds(self) -> Self {
        Self { hash: None, ..self }
    }

    fn has_been_changed(&self, folder: &Path, watch: &Watch) -> Result<bool> {
        let Some(hash) = self.hash else { return Ok(false) };
        let found = Fingerprint::of(Original::open(&folder.join(&self.name))?.source(watch))?;
        Ok(found.len > 0 && found.hash != hash)
    }
}

/// The folder of side files of the session whose own transcript is at `session`.
pub fn folder_of(session: &Path) -> PathBuf {
    let folder = if session.extension().is_some_and(|ending| ending == "jsonl") {
        session.with_extension("")
    } else {
        session.with_added_extension("files")
    };
    folder.join("tool-results")
}

/// A line for each file: its hash in hexadecimal, a space, and its name.
pub fn list(files: &[SideFile]) -> Vec<u8> {
    files.iter().flat_map(|file| format!("{:032x} {}\n", xxh3_128(&file.content), file.name).into_bytes()).collect()
}

/// The names of the side files in `folder`, in order.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = os::children(folder)?.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with(PREFIX)).collect())
}

/// Writes those of `files` that are not there whole. They are flushed only if they are the only copy of their text:
/// a journal is flushed, and holds the same.
pub fn write(folder: &Path, files: &[SideFile], is_only_copy: bool, provisional: Provisional) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let created = provisional.folder(folder, GIT_PATTERNS)?;
    for SideFile { name, content } in files {
        let path = folder.join(name);
        let (mut file, missing) = match whole_part(&path, content, provisional.watch).map_err(Error::about(&path))? {
            Some(len) if len == content.len() => continue,
            // Another transcript may name it already, so it is no litter.
            Some(len) => (os::open_for(provisional.owner, &path).map_err(Error::at(&path))?, &content[len..]),
            None => (provisional.file(&path).map_err(Error::at(&path))?, &content[..]),
        };
        file.write_all(missing).map_err(Error::at(&path))?;
        if is_only_copy {
            os::sync_file(&file).map_err(Error::at(&path))?;
        }
        provisional.watch.step()?;
    }
    if is_only_copy {
        for changed in folder.ancestors().take(created + 1) {
            os::sync_folder(changed).map_err(Error::at(changed))?;
        }
    }
    Ok(())
}

/// How much of `content` the file at `path` holds already; a killed repair leaves only the start. `None` if the name is
/// free. A file that holds anything else is moved out of the way.
fn whole_part(path: &Path, content: &[u8], watch: &Watch) -> Result<Option<usize>> {
    if !os::exists(path)? {
        return Ok(None);
    }
    let found = Fingerprint::of(Original::open(path)?.source(watch))?;
    if found.is_start_of(Source::memory(content, watch))? {
        return Ok(Some(found.len as usize));
    }
    debug!(file = %path.display(), "a side file has been changed, so it is set aside and written again");
    fs::rename(path, path.with_added_extension("changed"))?;
    Ok(None)
}

/// Adds the side files that `transcript` names to `listed`. Of two journals that share a file, an earlier release listed
/// it only in the first.
pub fn add_named(listed: &mut Vec<Listed>, folder: &Path, transcript: Source) -> Result<()> {
    let mut others = Unnamed::new(names_in(folder)?);
    for file in listed.iter() {
        others.remove(&file.name);
    }
    listed.extend(others.strike_named_in(transcript, "")?.into_iter().map(|name| Listed { name, hash: None }));
    Ok(())
}

/// Removes those of `listed` that nobody has changed, and that no transcript names any longer. `own` is the real path
/// of the transcript that they were written for.
pub fn remove_unnamed(folder: &Path, listed: Vec<Listed>, own: Option<&Path>, watch: &Watch) -> Result<()> {
    if listed.is_empty() {
        return Ok(());
    }
    let present = names_in(folder)?;
    let mut removable = Vec::new();
    for file in listed {
        if present.binary_search(&file.name).is_ok() && !file.has_been_changed(folder, watch)? {
            removable.push(file.name);
        }
    }
    let mut unnamed = Unnamed::new(removable);
    unnamed.strike_all_named(folder, own, watch)?;
    for name in unnamed.into_names() {
        os::remove_if_present(&folder.join(name))?;
    }
    remove_folder_if_unused(folder)
}

/// Removes every side file of a deleted session, except those that a copy or a subagent still names.
pub fn remove_if_session_is_gone(folder: &Path, watch: &Watch) -> Result<()> {
    let Some(real) = os::if_present(os::real_path(folder)).map_err(Error::at(folder))? else { return Ok(()) };
    // A session that has moved can have left a link to its folder behind.
    for name in [folder, &real] {
        let session = name.parent().unwrap_or(name).with_added_extension("jsonl");
        if os::if_present(session.metadata()).map_err(Error::at(&session))?.is_some() {
            return Ok(());
        }
    }
    let all = names_in(folder)?.into_iter().map(|name| Listed { name, hash: None });
    remove_unnamed(folder, all.collect(), None, watch)
}

fn remove_folder_if_unused(folder: &Path) -> Result<()> {
    if !names_in(folder)?.is_empty() {
        return Ok(());
    }
    let ignore_file = folder.join(os::GIT_IGNORE);
    if ignore_file.metadata().is_ok_and(|found| found.is_file() && found.len() == GIT_PATTERNS.len() as u64)
        && fs::read(&ignore_file).is_ok_and(|patterns| patterns == GIT_PATTERNS.as_bytes())
    {
        os::remove_if_present(&ignore_file)?;
    }
    // The session's folder too. Where the client has files of its own, this fails, as it should.
    for empty in folder.ancestors().take(2) {
        if fs::remove_dir(empty).is_err() {
            break;
        }
    }
    Ok(())
}
