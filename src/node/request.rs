//! Everything that JavaScript can ask for, and the core function that does it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::batch::Batches;
use crate::agents::claude;
use crate::error::{Error, Result};
use crate::import::{self, Input, Undetected};
use crate::watch::Watch;
use crate::{artifacts, repair};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Locate {
        config_dir: PathBuf,
        session_id: String,
    },
    Sessions {
        config_dir: PathBuf,
    },
    Subagents {
        sessions: Vec<PathBuf>,
    },
    Repair {
        path: PathBuf,
        options: repair::Options,
    },
    Heal {
        options: repair::Options,
    },
    Undo {
        path: PathBuf,
    },
    LastRun {
        path: PathBuf,
    },
    Detect,
    /// Of the call's text where there is no path.
    Import {
        path: Option<PathBuf>,
        options: import::Options,
    },
    List {
        query: import::Query,
    },
    CarryBack {
        root: PathBuf,
        store_home: PathBuf,
    },
    MetadataFiles {
        root: PathBuf,
    },
}

pub struct Answer {
    pub json: Box<RawValue>,
    pub batches: Option<Batches>,
}

fn answer(value: impl Serialize) -> Result<Answer> {
    let json = to_raw_value(&value).map_err(std::io::Error::other)?;
    Ok(Answer { json, batches: None })
}

impl Request {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| Error::Internal(error.to_string()))
    }

    /// `text` is what the caller has written to the call.
    pub fn execute(self, text: Vec<u8>, watch: &Watch) -> Result<Answer> {
        match self {
            Self::Locate { config_dir, session_id } => answer(claude::locate(&config_dir, &session_id, watch)?),
            Self::Sessions { config_dir } => answer(claude::sessions(&config_dir, watch)?),
            Self::Subagents { sessions } => answer(claude::subagents_of(&sessions, watch)?),
            Self::Repair { path, options } => answer(repair::repair(&path, &options, watch)?),
            Self::Heal { options } => answer(repair::heal(&text, &options, watch)?),
            Self::Undo { path } => answer(repair::undo(&path, watch)?),
            Self::LastRun { path } => answer(repair::last_run(&path, watch)?),
            Self::Detect => answer(match import::detect(&Input::text(&text, watch))? {
                Ok(format) => format,
                Err(Undetected::Empty | Undetected::TooFewRecords) => "undecided",
                Err(_) => "unknown",
            }),
            Self::Import { path, options } => {
                let input = path.map_or_else(|| Ok(Input::text(&text, watch)), |path| Input::open(&path, watch))?;
                let mut imported = import::import(&input, &options)?;
                drop(input);
                drop(text);
                let batches = Some(watch.compute(|| Batches::pack(std::mem::take(&mut imported.messages)))?);
                Ok(Answer { batches, ..answer(imported)? })
            }
            Self::List { query } => answer(import::list(&query, watch)?),
            Self::CarryBack { root, store_home } => answer(artifacts::carry_back(&root, &store_home, watch)?),
            Self::MetadataFiles { root } => answer(artifacts::metadata_files(&root, watch)?),
        }
    }
}
