//! The limits that an API puts on a request. They differ by endpoint and change over time, so an option or a saved
//! error can override each one.

use serde::Serialize;

/// A kind of limit. Marks in transcripts store these names as part of a `Cause`, so they must not be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// The base64 characters in one image.
    ImageBase64,
    /// The pixels on an image's longest side.
    ImageSide,
    /// The pixels on an image's longest side, in a request with more than 20 images.
    SideOver20Images,
    /// The images and documents in a request.
    Images,
    RequestBytes,
    /// The characters in a tool's name.
    ToolName,
    /// The characters in a tool call's input, if the input is one string.
    ToolInput,
    /// The characters in a tool's output, if the output is one string.
    ToolOutput,
    /// The model's context window.
    Tokens,
}

/// The limits that a caller sets.
pub type GivenLimits = Vec<(Limit, u64)>;

/// A value for each `Limit`. `u64::MAX` means that there is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Limits([u64; 9]);

impl Limits {
    pub const NONE: Self = Self([u64::MAX; 9]);

    pub const fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0[limit as usize] = value;
        self
    }

    pub fn with_all(self, given: &[(Limit, u64)]) -> Self {
        given.iter().fold(self, |limits, &(limit, value)| limits.with(limit, value))
    }

    pub fn at_most(self, limit: Limit, value: u64) -> Self {
        self.with(limit, value.min(self[limit]))
    }

    /// Returns the longest side, in pixels, that is allowed in a request with `images` images.
    pub fn side(&self, images: usize) -> u32 {
        let crowded = if images > 20 { self[Limit::SideOver20Images] } else { u64::MAX };
        u32::try_from(self[Limit::ImageSide].min(crowded)).unwrap_or(u32::MAX)
    }
}

impl std::ops::Index<Limit> for Limits {
    type Output = u64;

    fn index(&self, limit: Limit) -> &u64 {
        &self.0[limit as usize]
    }
}
