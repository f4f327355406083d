//! The files that one conversation is read from. Only a fork has more than one.

use std::path::{Path, PathBuf};

use crate::agents::keeper::{Ancestor, Keeper};
use crate::error::{Error, Result};
use crate::jsonl::{Original, Source};
use crate::watch::Watch;

pub struct Chain<'a> {
    pub keeper: &'a dyn Keeper,
    own: PathBuf,
    ancestors: Vec<Ancestor>,
}

pub struct Opened {
    pub original: Original,
    /// What a compressed file holds.
    pub expanded: Option<Vec<u8>>,
    /// Where the inherited part ends.
    end: Option<u64>,
}

impl<'a> Chain<'a> {
    pub fn of(path: &Path, keeper: &'a dyn Keeper, watch: &Watch) -> Result<Self> {
        Ok(Self { keeper, own: path.to_owned(), ancestors: keeper.ancestors(path, watch)? })
    }

    /// File 0 is the conversation's own. Those that it inherits from follow, newest first.
    pub fn path(&self, index: usize) -> &Path {
        if index == 0 { &self.own } else { &self.ancestors[index - 1].path }
    }

    pub fn len(&self) -> usize {
        1 + self.ancestors.len()
    }

    /// For `map_err`: adds the path of file `index` to an error, unless that is the conversation's own file.
    pub fn in_file(&self, index: usize) -> impl Fn(Error) -> Error {
        move |error| if index == 0 { error } else { Error::about(self.path(index))(error) }
    }

    pub fn open(&self, watch: &Watch) -> Result<Vec<Opened>> {
        let open = |path: &Path, end| {
            Ok(Opened { expanded: self.keeper.expand(path, watch)?, original: Original::open(path)?, end })
        };
        let mut files = vec![open(&self.own, None)?];
        for Ancestor { path, end } in &self.ancestors {
            files.push(open(path, Some(*end)).map_err(Error::about(path))?);
        }
        Ok(files)
    }
}

impl Opened {
    fn source<'a>(&'a self, watch: &'a Watch) -> Result<Source<'a>> {
        let whole = match &self.expanded {
            Some(text) => Source::memory(text, watch),
            None => self.original.settled(watch)?,
        };
        let Some(end) = self.end else { return Ok(whole) };
        // Cut at a line's start, so that an offset which has shifted does not make a sound record look torn.
        let inherited = whole.prefix(end.min(whole.len));
        Ok(inherited.prefix(inherited.last_line_start()?))
    }
}

pub fn sources<'a>(files: &'a [Opened], watch: &'a Watch) -> Result<Vec<Source<'a>>> {
    files.iter().map(|file| file.source(watch)).collect()
}
