//! The rules' options and findings, as JavaScript has them.

use napi_derive::napi;

use super::job::Job;
use crate::repair::{self, Mode};

#[napi(object, object_to_js = false)]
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

#[napi(object, object_to_js = false)]
pub struct RuleOptions {
    pub limits: Limits,
    pub skip: Vec<String>,
    /// The API's error as the host caught it.
    pub error: Option<String>,
    /// Replaces a picture that is too large to decode, instead of refusing the repair.
    pub stubs_huge_images: bool,
}

impl RuleOptions {
    pub fn with_mode(self, mode: Mode) -> repair::Options {
        let (given, usual) = (self.limits, repair::Limits::default());
        let or = |limit: Option<i64>, usual: u64| limit.map_or(usual, i64::unsigned_abs);
        let limits = repair::Limits {
            max_image_base64: or(given.max_image_base64, usual.max_image_base64),
            max_image_side: or(given.max_image_side, usual.max_image_side),
            max_side_over_20_images: or(given.max_side_over_20_images, usual.max_side_over_20_images),
            max_images: or(given.max_images, usual.max_images),
            max_request_bytes: or(given.max_request_bytes, usual.max_request_bytes),
            ..usual
        };
        let _ = (self.error, given.max_tokens);
        repair::Options { mode, limits, skip: self.skip, stub_huge_images: self.stubs_huge_images }
    }
}

#[napi(object, object_from_js = false)]
pub struct Finding {
    #[napi(ts_type = "import('../index.js').RuleName")]
    pub rule: &'static str,
    pub line: u32,
    pub uuid: Option<String>,
    pub detail: String,
}

impl From<repair::Finding> for Finding {
    fn from(repair::Finding { rule, line, uuid, detail }: repair::Finding) -> Self {
        Self { rule, line, uuid, detail }
    }
}

#[napi(object, object_from_js = false)]
pub struct Unresolved {
    pub line: Option<u32>,
    pub message: String,
}

/// Throws unless each is a rule's name.
#[napi(catch_unwind)]
pub fn check_rule_names(job: &Job, names: Vec<String>) -> napi::Result<()> {
    job.run_here(|_| repair::check_rule_names(&names))
}
