//! The rules that all agents share. A rule changes nothing: it returns findings, each with its fixes. Each agent lists
//! the shared rules that apply to it, in order, together with its own rules.
//!
//! Loss needs proof. A fix that loses nothing needs no error. A fix that takes content from the model needs either
//! content that every endpoint refuses, or a current refusal.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod document;
mod fix;
mod ids;
mod image;
mod marker;
mod pairing;
mod request;
mod server_tool;
mod text;
mod thinking;
mod too_long;
mod tool_call;

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use foldhash::HashSet;

pub use fix::{BlockChange, Finding, Fix, PartChange, RecordChange, Site};
pub use marker::is_cause_gone;

use crate::conversation::{Cause, Conversation, Id, Limit, Limits, Pairs, Shape, Side};
use crate::error::Result;

pub type Findings = Result<Vec<Finding>>;

/// What a rule has to go by.
pub struct Case<'a> {
    pub conversation: &'a Conversation<'a>,
    /// The API's limits, overridden by the caller's, and lowered to any that a refusal names.
    pub limits: Limits,
    /// Pictures may be decoded, to convert or downscale them. If not, a bad picture is replaced with a note.
    pub may_decode: bool,
    /// A picture that is too large to decode is replaced with a note, instead of stopping the repair.
    pub stubs_huge_images: bool,
    /// The folder for side files, from which the model can read removed content back.
    pub side_folder: Option<&'a Path>,
    pub progress: &'a Progress,
    pub(crate) pairs: OnceCell<Pairs<'a>>,
}

/// What the repair so far has done and learnt.
#[derive(Default)]
pub struct Progress {
    /// The records whose thinking an edit has invalidated.
    pub stale: HashSet<usize>,
    /// The records in which a picture, or a document, has been edited.
    pub edited_pictures: HashSet<usize>,
    pub edited_documents: HashSet<usize>,
    /// The hashes of the pictures known to decode, which is too costly to find out twice.
    decodable: RefCell<HashSet<u128>>,
    /// The calls that have been given an answer, each with its record.
    answered_calls: RefCell<HashSet<(usize, Id)>>,
}

impl<'a> Case<'a> {
    /// The client's calls and their results.
    fn pairs(&self) -> &Pairs<'a> {
        self.pairs.get_or_init(|| Pairs::new(self.conversation, Side::Client))
    }

    /// Whether to mend what the API refuses but other providers accept. Behind another provider, that takes a current
    /// error with this `cause`.
    pub fn is_strict_about(&self, cause: Cause) -> bool {
        let mut current = self.conversation.refusals.iter().filter(|refusal| refusal.is_current);
        !self.conversation.is_foreign || current.any(|refusal| refusal.cause == cause)
    }
}

/// A rule as an agent lists it. `T` is that agent's transcript.
pub struct Rule<T> {
    pub name: &'static str,
    /// The refusals that a finding of this rule answers.
    pub answers: &'static [Cause],
    pub check: Check<T>,
}

pub enum Check<T> {
    Shared(fn(&Case) -> Findings),
    Own(fn(&T, &Case) -> Findings),
}

impl<T> Rule<T> {
    const fn shared(name: &'static str, answers: &'static [Cause], check: fn(&Case) -> Findings) -> Self {
        Self { name, answers, check: Check::Shared(check) }
    }

    pub const fn own(name: &'static str, answers: &'static [Cause], check: fn(&T, &Case) -> Findings) -> Self {
        Self { name, answers, check: Check::Own(check) }
    }
}

const PDF: &[Cause] = &[Cause::InvalidPdf, Cause::LockedPdf, Cause::LongPdf];
const PICTURE: &[Cause] = &[Cause::BadImage, Cause::UndecodableImage, Cause::RefusedImage];
const PICTURE_SIZE: &[Cause] = &[
    Cause::Over(Limit::ImageBase64),
    Cause::Over(Limit::ImageSide),
    Cause::Over(Limit::SideOver20Images),
    Cause::BadImage,
    Cause::RefusedImage,
    Cause::UndecodableImage,
];
const PAIRING: &[Cause] = &[Cause::StrayResult, Cause::UnansweredCall, Cause::CallId];
const EMPTY: &[Cause] = &[Cause::EmptyContent];

#[rustfmt::skip]
impl<T> Rule<T> {
    pub const ORPHAN_RESULT: Self = Self::shared("orphan-result", PAIRING, pairing::orphan_result);
    pub const DUPLICATE_RESULT: Self = Self::shared("duplicate-result", PAIRING, pairing::duplicate_result);
    pub const DUPLICATE_TOOL_ID: Self = Self::shared("duplicate-tool-id", PAIRING, ids::duplicate);
    pub const ILLEGAL_TOOL_ID: Self = Self::shared("illegal-tool-id", &[Cause::CallId], ids::illegal);
    pub const UNANSWERED_CALL: Self = Self::shared("unanswered-call", &[Cause::UnansweredCall], pairing::unanswered);
    pub const RESULT_ORDER: Self = Self::shared("result-order", &[Cause::UnansweredCall], pairing::result_order);
    pub const SERVER_TOOL_PAIR: Self = Self::shared("server-tool-pair", &[Cause::ServerTool, Cause::UnansweredCall], server_tool::broken_pair);
    pub const TOOL_NAME: Self = Self::shared("tool-name", &[Cause::ToolName, Cause::Over(Limit::ToolName)], tool_call::name);
    pub const TOOL_INPUT: Self = Self::shared("tool-input", &[Cause::ToolInput, Cause::Over(Limit::ToolInput)], tool_call::input);
    pub const TOOL_OUTPUT: Self = Self::shared("tool-output", &[Cause::Over(Limit::ToolOutput)], tool_call::output);
    pub const ERROR_RESULT: Self = Self::shared("error-result", &[Cause::ErrorResult], tool_call::error_result);
    pub const TOOL_REFERENCE: Self = Self::shared("tool-reference", &[Cause::ToolReference], tool_call::stale_reference);
    pub const UNKNOWN_BLOCK: Self = Self::shared("unknown-block", &[Cause::UnknownBlock], text::unknown_block);
    pub const IMAGE_DATA: Self = Self::shared("image-data", PICTURE, image::data);
    pub const INVALID_PDF: Self = Self::shared("invalid-pdf", &[Cause::InvalidPdf], document::broken);
    pub const REFUSED_PDF: Self = Self::shared("invalid-pdf", PDF, document::refused);
    pub const IMAGE_COUNT: Self = Self::shared("image-count", &[Cause::Over(Limit::Images)], request::image_count);
    pub const IMAGE_SIZE: Self = Self::shared("image-size", PICTURE_SIZE, image::size);
    pub const REQUEST_SIZE: Self = Self::shared("request-size", &[Cause::Over(Limit::RequestBytes), Cause::BadRequest, Cause::Disconnected], request::size);
    pub const BASE64: Self = Self::shared("base64", &[Cause::BadImage, Cause::RefusedImage, Cause::InvalidPdf], image::encoding);
    pub const IMAGE_TYPE: Self = Self::shared("image-type", PICTURE, image::media_type);
    pub const ERROR_MARKER: Self = Self::shared("error-marker", &[], marker::stale_marker);
    pub const THINKING_SIGNATURE: Self = Self::shared("thinking-signature", &[Cause::Thinking, Cause::UnsignedThinking], thinking::unsigned);
    pub const THINKING_REFUSED: Self = Self::shared("thinking-refused", &[Cause::Thinking], thinking::refused);
    pub const CACHE_CONTROL: Self = Self::shared("cache-control", EMPTY, text::cache_control);
    pub const MISSING_CONTENT: Self = Self::shared("missing-content", EMPTY, text::missing_content);
    pub const EMPTY_TEXT: Self = Self::shared("empty-text", EMPTY, text::empty);
    pub const BLANK_MESSAGE: Self = Self::shared("blank-message", EMPTY, text::blank_message);
    pub const LONE_SURROGATE: Self = Self::shared("lone-surrogate", &[Cause::Surrogate], text::lone_surrogate);
    pub const TOO_LONG: Self = Self::shared("too-long", &[Cause::Over(Limit::Tokens)], too_long::shorten);
    /// Must be listed last, since any other rule's edit can make thinking stale.
    pub const THINKING_STALE: Self = Self::shared("thinking-stale", &[], thinking::stale);
}

/// Whether one of the scrub's rules would fire on a block.
pub fn concerns_scrub(shape: &Shape, limits: &Limits) -> bool {
    text::is_cached_blank(shape)
        || shape
            .inline_image()
            .is_some_and(|image| image.is_broken() || image.is_mislabelled() || image::is_over(image, limits, 0))
}
