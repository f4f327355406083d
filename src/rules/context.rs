//! The input of a rule: the conversation, the limits and options, and what the repair has done so far.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;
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
    /// The limits to meet: the API's defaults, adjusted by the caller's options and by limits that errors name.
    pub limits: Limits,
    pub decoder: &'a Decoder,
    /// Images may be converted or downscaled. If this is false, a bad image is replaced with a placeholder.
    pub may_rescale: bool,
    /// A scrub runs without the user asking for it, so it saves even invalid media to a side file before removing it.
    pub is_scrub: bool,
    /// An image that is too large to decode is replaced with a placeholder, instead of failing the repair.
    pub stubs_huge_images: bool,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    pub progress: &'a Progress,
    pub pairs: OnceCell<Pairs<'a>>,
}

/// A record of the repair's changes so far. Rules read it, and only the engine writes to it.
#[derive(Default)]
pub struct Progress {
    /// The records whose thinking an edit has invalidated.
    pub stale: HashSet<usize>,
    /// The records at or after a removed search result or document. Their citations may point at nothing.
    pub after_lost_source: HashSet<usize>,
    /// The records in which an image has been edited.
    pub edited_images: HashSet<usize>,
    /// The records in which a document has been edited.
    pub edited_documents: HashSet<usize>,
    /// Holds a `(rule, record)` pair for every record in which a rule has reported a finding.
    pub tried: HashSet<(RuleName, usize)>,
    /// The error causes that count as fixed, because a rule for them has reported a finding.
    pub fixed: HashSet<Cause>,
    /// The number of runs in which each rule has reported findings.
    pub runs: HashMap<RuleName, u32>,
}

/// Nearly all that a rule reads is in the conversation, so the context has its fields and methods.
impl<'a> Deref for RuleContext<'a> {
    type Target = Conversation<'a>;

    fn deref(&self) -> &Self::Target {
        self.conversation
    }
}

impl<'a> RuleContext<'a> {
    /// Returns the calls of client tools, matched with their results.
    pub fn pairs(&self) -> &Pairs<'a> {
        self.pairs.get_or_init(|| Pairs::new(self.conversation, Side::Client))
    }

    /// Returns whether to fix content that Anthropic or OpenAI rejects but other providers accept. If the session uses
    /// another provider, such content is fixed only after an active error with this `cause`.
    pub fn is_strict_about(&self, cause: Cause) -> bool {
        let is_strict = !self.conversation.is_foreign || self.conversation.has_active_error(cause);
        if !is_strict {
            tracing::trace!(?cause, "the session uses another provider, so the rule needs an active error");
        }
        is_strict
    }
}

/// Checks whether images decode, and remembers those that do, because decoding is slow.
#[derive(Default)]
pub struct Decoder {
    /// The hashes of the images that decoded.
    valid: RefCell<HashSet<u128>>,
}

impl Decoder {
    /// Returns whether the image decodes. An image that is too large to try is assumed to be valid.
    pub fn decodes(&self, conversation: &Conversation, block: Block, image: &Media) -> Result<bool> {
        if image.size.is_some_and(|size| size.pixels() > MAX_PIXELS) {
            return Ok(true);
        }
        let bytes = conversation.decode(block, image)?;
        let hash = xxh3_128(&bytes);
        let mut valid = self.valid.borrow_mut();
        if !valid.contains(&hash) && conversation.job().compute(|| image::decodes(&bytes)) {
            valid.insert(hash);
        }
        Ok(valid.contains(&hash))
    }
}
