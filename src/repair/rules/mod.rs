//! The rules, in the order in which they run. A rule looks at the plan, reports what it finds, and mends it there.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

mod chain;
mod document;
mod file;
mod image;
mod marker;
mod pairing;
mod request;
mod server_tool;
mod text;
mod thinking;
mod tool_call;

use super::plan::Plan;
use super::{Limits, Mode, Options};
use crate::agents::claude::Shape;
use crate::error::{Error, Result};

pub struct Rule {
    pub name: &'static str,
    pub run: fn(&mut Plan) -> Result<()>,
    in_scrub: bool,
}

const fn rule(name: &'static str, run: fn(&mut Plan) -> Result<()>) -> Rule {
    Rule { name, run, in_scrub: false }
}

const fn scrub_rule(name: &'static str, run: fn(&mut Plan) -> Result<()>) -> Rule {
    Rule { name, run, in_scrub: true }
}

/// What is removed comes before what is mended, so that nothing is mended only to be removed.
static RULES: &[Rule] = &[
    rule("torn-line", file::torn_line),
    rule("joined-lines", file::joined_lines),
    rule("nul-bytes", file::nul_bytes),
    rule("final-newline", file::final_newline),
    rule("missing-parent", chain::missing_parent),
    rule("parent-cycle", chain::parent_cycle),
    rule("orphan-result", pairing::orphan_result),
    rule("duplicate-result", pairing::duplicate_result),
    rule("duplicate-tool-id", pairing::duplicate_id),
    rule("illegal-tool-id", pairing::illegal_id),
    rule("unanswered-call", pairing::unanswered_call),
    rule("result-order", pairing::result_order),
    rule("server-tool-pair", server_tool::broken_pair),
    rule("tool-name", tool_call::name),
    rule("tool-input", tool_call::input),
    rule("error-result", tool_call::error_result),
    rule("tool-reference", tool_call::stale_reference),
    scrub_rule("image-data", image::data),
    rule("invalid-pdf", document::invalid_pdf),
    rule("image-count", request::image_count),
    scrub_rule("image-size", image::size),
    rule("request-size", request::request_size),
    rule("base64", image::encoding),
    scrub_rule("image-type", image::media_type),
    rule("error-marker", marker::stale_marker),
    rule("synthetic-reply", marker::synthetic_reply),
    rule("thinking-signature", thinking::unsigned),
    rule("thinking-refused", thinking::refused),
    scrub_rule("cache-control", text::cache_control),
    rule("missing-content", text::missing_content),
    rule("empty-text", text::empty),
    rule("blank-message", text::blank_message),
    rule("lone-surrogate", text::lone_surrogate),
    // Last, since it answers to every edit above.
    rule("thinking-stale", thinking::stale),
];

pub fn select(options: &Options) -> Result<Vec<&'static Rule>> {
    if let Some(unknown) = options.skip.iter().find(|&name| RULES.iter().all(|rule| rule.name != name)) {
        return Err(Error::UnknownRule(unknown.clone()));
    }
    let is_wanted = |rule: &&Rule| {
        (rule.in_scrub || options.mode != Mode::Scrub) && options.skip.iter().all(|name| name != rule.name)
    };
    Ok(RULES.iter().filter(is_wanted).collect())
}

/// Whether one of the scrub's rules would fire on a block.
pub fn concerns_scrub(shape: &Shape, limits: &Limits) -> bool {
    text::is_cached_blank(shape)
        || image::inline(shape).is_some_and(|image| {
            image::is_broken(image) || image::is_mislabelled(image) || image::is_over(image, limits, 0)
        })
}
