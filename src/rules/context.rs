//! What a rule has to go by.

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::RuleName;
use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Media, Pairs, Side};
use crate::error::Result;
use crate::image::{self, MAX_PIXELS};
use crate::limits::Limits;

pub struct RuleContext<'a> {
    pub conversation: &'a Conversation<'a>,
    /// The API's limits, or those that an error names, or the caller's.
    pub limits: Limits,
    pub decoder: &'a Decoder,
    /// Pictures may be converted or downscaled. If not, a bad picture is replaced with a note.
    pub may_rescale: bool,
    /// Nobody has asked for this repair, so it saves even what no endpoint would take.
    pub is_scrub: bool,
    /// A picture that is too large to decode is replaced with a note, instead of stopping the repair.
    pub stubs_huge_images: bool,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    pub progress: &'a Progress,
    pub pairs: OnceCell<Pairs<'a>>,
}

/// What the repair has done so far. Only the engine writes to it.
#[derive(Default)]
pub struct Progress {
    /// The records whose thinking an edit has invalidated.
    pub stale: HashSet<usize>,
    /// The records at or after a search result or a document that is gone.
    pub after_lost_source: HashSet<usize>,
    /// The records in which a picture, or a document, has been edited.
    pub edited_images: HashSet<usize>,
    pub edited_documents: HashSet<usize>,
    /// Each rule with each record in which it has had a finding.
    pub tried: HashSet<(RuleName, usize)>,
    /// The causes that the rules which have fired can fix.
    pub fixed: HashSet<Cause>,
    /// How many times each rule has fired.
    pub runs: HashMap<RuleName, u32>,
}

impl<'a> RuleContext<'a> {
    /// The client's calls and their results.
    pub fn pairs(&self) -> &Pairs<'a> {
        self.pairs.get_or_init(|| Pairs::new(self.conversation, Side::Client))
    }

    /// Whether to mend what the API refuses but other providers accept. Behind another provider, that takes an active
    /// error with this `cause`.
    pub fn is_strict_about(&self, cause: Cause) -> bool {
        let is_strict = !self.conversation.is_foreign || self.conversation.has_active_error(cause);
        if !is_strict {
            tracing::trace!(?cause, "a rule waits for an error, since the provider is another");
        }
        is_strict
    }
}

/// Tells whether pictures decode, which is too costly to find out twice.
#[derive(Default)]
pub struct Decoder {
    /// The hashes of those that do.
    sound: RefCell<HashSet<u128>>,
}

impl Decoder {
    /// A picture that is too large to decode is assumed to be sound.
    pub fn decodes(&self, conversation: &Conversation, block: Block, image: &Media) -> Result<bool> {
        if image.size.is_some_and(|size| size.pixels() > MAX_PIXELS) {
            return Ok(true);
        }
        let bytes = conversation.decode(block, image)?;
        let (hash, mut sound) = (xxh3_128(&bytes), self.sound.borrow_mut());
        if !sound.contains(&hash) && conversation.job().compute(|| image::decodes(&bytes)) {
            sound.insert(hash);
        }
        Ok(sound.contains(&hash))
    }
}
