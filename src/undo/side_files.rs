//! Files that a repair writes beside a transcript, and that its undo takes back.

use std::fs::{self, Metadata};
use std::io::Write;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Original};
use crate::os;
use crate::watch::Watch;

pub struct SideFile {
    /// A file name made from a hash of the content, so an existing file of that name holds the same content.
    pub name: String,
    pub content: Vec<u8>,
}

/// A line for each file: its hash in hexadecimal, a space, and its name.
pub fn list(files: &[&SideFile]) -> Vec<u8> {
    files.iter().flat_map(|file| format!("{:032x} {}\n", xxh3_128(&file.content), file.name).into_bytes()).collect()
}

/// The files count as litter until the rewrite is committed. They are not flushed, since the journal is, and it holds
/// the same text.
pub fn write(folder: &Path, files: &[&SideFile], owner: &Metadata, watch: &Watch) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    for created in os::create_folders_for(owner, folder)? {
        watch.add_litter(created);
    }
    for SideFile { name, content } in files {
        let path = folder.join(name);
        let mut file = os::private().create_new(true).open(&path).map_err(Error::at(&path))?;
        watch.add_litter(path.clone());
        file.write_all(content).and_then(|()| os::hand_over(owner, &path)).map_err(Error::at(&path))?;
        watch.step()?;
    }
    Ok(())
}

/// Removes the files of `list`, except one that someone has changed since.
pub fn remove(folder: &Path, list: &[u8], watch: &Watch) -> Result<()> {
    for (hash, name) in String::from_utf8_lossy(list).lines().filter_map(|line| line.split_once(' ')) {
        let path = folder.join(name);
        if path.parent() != Some(folder) || !os::exists(&path)? {
            continue;
        }
        let found = Fingerprint::of(Original::open(&path)?.source(watch))?;
        // An empty file goes too, since a killed repair can leave one.
        if found.len == 0 || format!("{:032x}", found.hash) == hash {
            os::remove_if_present(&path)?;
        }
    }
    if !list.is_empty() {
        // Removes the folder and its parent if they are empty. If the client has files there, this fails, as it should.
        let _ = folder.ancestors().take(2).try_for_each(fs::remove_dir);
    }
    Ok(())
}
