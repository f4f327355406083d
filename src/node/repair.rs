//! Converts the rules' options and findings between their JavaScript and Rust forms.

use napi_derive::napi;

use super::job::Job;
use crate::limits::Limit;
use crate::repair::{self, ErrorOrigin, Mode};
use crate::rules::RuleName;

#[napi(object)]
#[expect(clippy::struct_field_names, reason = "the names are the public ones")]
pub struct Limits {
    pub max_image_base64: Option<i64>,
    pub max_image_side: Option<i64>,
    #[napi(js_name = "maxSideOver20Images")]
    pub max_side_over_20_images: Option<i64>,
    pub max_images: Option<i64>,
    pub max_request_bytes: Option<i64>,
    pub max_tokens: Option<i64>,
}

#[napi(object)]
pub struct RuleOptions {
    pub limits: Limits,
    /// The names of the rules to skip. JavaScript has already validated them with `checkRuleNames`.
    pub skip: Vec<String>,
    /// The API's error as the host caught it.
    pub error: Option<String>,
    pub error_origin: ErrorOrigin,
    /// Replaces an image that is too large to decode with a placeholder, instead of failing the repair.
    pub stubs_huge_images: bool,
    pub last_resort: bool,
}

impl RuleOptions {
    pub fn with_mode(self, mode: Mode) -> repair::RuleSettings {
        let given = [
            (Limit::ImageBase64, self.limits.max_image_base64),
            (Limit::ImageSide, self.limits.max_image_side),
            (Limit::SideOver20Images, self.limits.max_side_over_20_images),
            (Limit::Images, self.limits.max_images),
            (Limit::RequestBytes, self.limits.max_request_bytes),
            (Limit::Tokens, self.limits.max_tokens),
        ];
        let limits = given.into_iter().filter_map(|(limit, value)| Some((limit, value?.unsigned_abs()))).collect();
        repair::RuleSettings {
            mode,
            limits,
            skip: self.skip.iter().filter_map(|name| name.parse().ok()).collect(),
            error: self.error,
            error_origin: self.error_origin,
            stubs_huge_images: self.stubs_huge_images,
            is_last_resort: self.last_resort,
            is_for_scrub: false,
        }
    }
}

#[napi(object, object_from_js = false)]
pub struct Finding {
    #[napi(ts_type = "import('../index.js').RuleName")]
    pub rule: String,
    pub line: u32,
    pub uuid: Option<String>,
    pub detail: String,
    pub turn: Option<u32>,
    pub tool: Option<String>,
    pub file: Option<String>,
}

impl From<repair::Reported> for Finding {
    fn from(repair::Reported { rule, line, uuid, detail, context, .. }: repair::Reported) -> Self {
        Self { rule: rule.to_string(), line, uuid, detail, turn: context.turn, tool: context.tool, file: context.file }
    }
}

/// Throws if any of `names` is not the name of a rule.
#[napi(catch_unwind)]
pub fn check_rule_names(job: &Job, names: Vec<String>) -> napi::Result<()> {
    job.run_here(|_| names.iter().try_for_each(|name| name.parse::<RuleName>().map(drop)))
}
