//! Finds which side files are still named: by their session, by a copy or a fork of it, or by another side file.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::Bound::{Included, Unbounded};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use memchr::memmem;
use tracing::debug;

use super::side_files::{PREFIX, names_in};
use crate::error::{Error, Result};
use crate::jsonl::{Original, Source, quote};
use crate::os;
use crate::watch::Watch;

/// More than the name of any file.
const LONGEST_NAME: usize = 256;

/// Side files for which no mention has been found so far.
pub struct Unnamed(BTreeSet<Vec<u8>>);

impl Unnamed {
    pub fn new(names: Vec<String>) -> Self {
        Self(names.into_iter().map(String::into_bytes).collect())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name.as_bytes());
    }

    pub fn into_names(self) -> impl Iterator<Item = String> {
        self.0.into_iter().filter_map(|name| String::from_utf8(name).ok())
    }

    /// Strikes out, and returns, each name that follows `lead` somewhere in `text`.
    pub fn strike_named_in(&mut self, text: Source, lead: &str) -> Result<Vec<String>> {
        let mut struck = Vec::new();
        if self.0.is_empty() {
            return Ok(struck);
        }
        let needle = [lead, PREFIX].concat();
        let finder = memmem::Finder::new(&needle);
        let mut window = Vec::new();
        text.stream(0..text.len, |bytes| {
            // A mention can lie across two reads.
            window.drain(..window.len().saturating_sub(lead.len() + LONGEST_NAME));
            window.extend(bytes);
            for at in finder.find_iter(&window) {
                let rest = &window[at + lead.len()..];
                if let Some(name) = self.0.range::<[u8], _>((Unbounded, Included(rest))).next_back().cloned()
                    && rest.starts_with(&name)
                {
                    self.0.remove(&name);
                    struck.extend(String::from_utf8(name));
                }
            }
            Ok(())
        })?;
        Ok(struck)
    }

    /// Strikes out those that anything names. `folder` is their folder, and `own` is a transcript of their session.
    pub fn strike_all_named(&mut self, folder: &Path, own: Option<&Path>, watch: &Watch) -> Result<()> {
        let Some(session) = folder.parent() else { return Ok(()) };
        // The session's own notes count whatever folder they give, since the session may have moved.
        for path in transcripts_of(session)?.iter().map(PathBuf::as_path).chain(own) {
            self.strike_named_by(path, "", watch)?;
        }
        let lead = path_in_a_note(folder);
        for path in possible_copies(session)? {
            self.strike_named_by(&path, &lead, watch)?;
        }
        // The file that holds dropped turns names their pictures.
        let mut kept = names_in(folder)?;
        kept.retain(|name| !self.0.contains(name.as_bytes()));
        while let Some(name) = kept.pop()
            && !self.0.is_empty()
        {
            let path = folder.join(name);
            if path.extension().is_some_and(|ending| ending == "txt") {
                let file = Original::open(&path).map_err(Error::about(&path))?;
                kept.extend(self.strike_named_in(file.source(watch), "")?);
            }
        }
        Ok(())
    }

    fn strike_named_by(&mut self, path: &Path, lead: &str, watch: &Watch) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let Some(file) = open_if_transcript(path, watch)? else { return Ok(()) };
        let count = self.strike_named_in(file.source(watch), lead).map_err(Error::about(path))?.len();
        if count > 0 {
            debug!(by = %path.display(), count, "side files stay, since they are still named");
        }
        Ok(())
    }
}

/// `None` unless `path` is a file that may be read, and that by its name or its first byte could be a transcript.
pub fn open_if_transcript(path: &Path, watch: &Watch) -> Result<Option<Original>> {
    if !path.is_file() {
        return Ok(None);
    }
    let file = match Original::open(path) {
        Err(error) if os::is_forbidden(&error) || os::is_missing(&error) => return Ok(None),
        file => file.map_err(Error::about(path))?,
    };
    let source = file.source(watch);
    let is_named_so = path.file_name().is_some_and(|name| name.to_string_lossy().contains(".jsonl"));
    if is_named_so || source.read(0..source.len.min(1))? == b"{" { Ok(Some(file)) } else { Ok(None) }
}

/// The transcripts of the session whose folder is `session`.
fn transcripts_of(session: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = os::descendants(session)?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
    paths.push(session.with_added_extension("jsonl"));
    Ok(paths)
}

/// The session's neighbours, and the session of the same name in each other project.
fn possible_copies(session: &Path) -> Result<Vec<PathBuf>> {
    let (Some(project), Some(name)) = (session.parent(), session.file_name()) else { return Ok(Vec::new()) };
    let mut paths: Vec<_> = os::children(project)?.iter().map(std::fs::DirEntry::path).collect();
    if let Some(projects) = project.parent()
        && projects.ends_with("projects")
    {
        for other in os::children(projects)? {
            match transcripts_of(&other.path().join(name)) {
                Err(error) if os::is_forbidden(&error) => {}
                transcripts => paths.extend(transcripts?),
            }
        }
    }
    Ok(paths)
}

/// The end of `folder` as a note spells it: project, session and folder, which tell it from another session's.
fn path_in_a_note(folder: &Path) -> String {
    let mut names: Vec<&OsStr> = folder.iter().rev().take(3).collect();
    names.reverse();
    let json = quote(&format!("{}{MAIN_SEPARATOR}", names.iter().collect::<PathBuf>().display()));
    json[1..json.len() - 1].to_owned()
}
