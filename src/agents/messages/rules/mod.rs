//! Lists the rules for the Messages API, which apply both to Claude Code transcripts and to requests in memory.
//!
//! `pairing`, `duplicate_id`, `result` and `server_tool` check tool calls and results. `document` checks PDFs, and
//! `text` checks for empty content. `stale` cleans up what the other fixes invalidate. The remaining rules are shared
//! with Codex, and are in `crate::rules`.

mod document;
mod duplicate_id;
mod pairing;
mod result;
mod server_tool;
mod stale;
mod text;

use crate::conversation::Shape;
use crate::limits::Limits;
use crate::rules::{Rule, ids, image, request, surrogate, thinking, too_long, tool_call, unknown_block};

/// The rules in the order in which they run. Rules that remove content come before rules that edit it, so that no block
/// is edited only to be removed.
pub static ALL: &[Rule] = &[
    pairing::ORPHAN_RESULT,
    pairing::DUPLICATE_RESULT,
    duplicate_id::RULE,
    ids::ILLEGAL,
    pairing::UNANSWERED_CALL,
    pairing::RESULT_ORDER,
    server_tool::RULE,
    tool_call::NAME,
    tool_call::INPUT,
    result::ERROR_RESULT,
    result::TOOL_REFERENCE,
    unknown_block::RULE,
    unknown_block::MEDIA,
    image::DATA,
    document::BROKEN,
    document::REJECTED,
    request::IMAGE_COUNT,
    image::SIZE,
    request::SIZE,
    image::ENCODING,
    image::MEDIA_TYPE,
    thinking::UNSIGNED,
    thinking::REFUSED,
    text::CACHE_CONTROL,
    text::MISSING_CONTENT,
    text::EMPTY,
    text::BLANK_MESSAGE,
    surrogate::RULE,
    too_long::RULE,
    stale::CALLERS,
    stale::CITATIONS,
    stale::THINKING,
];

/// The rules that a scrub runs. They check one block at a time.
pub static SCRUB: &[Rule] =
    &[image::DATA, image::SIZE, image::ENCODING, image::MEDIA_TYPE, text::CACHE_CONTROL, stale::THINKING];

/// Returns whether one of the scrub's rules would fire on a block.
pub fn concerns_scrub(shape: &Shape, limits: &Limits) -> bool {
    let Some(image) = shape.inline_image() else { return text::is_cached_blank(shape) };
    image.is_broken() || !image.is_strict || image.is_mislabelled() || image::is_over(image, limits, 0)
}
