//! What an API takes. Limits differ by endpoint and move over time, so an option or a saved error can set each.

use serde::Serialize;

/// Marks store these names, as they do those of `Cause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// Base64 characters in one picture.
    ImageBase64,
    ImageSide,
    SideOver20Images,
    /// Pictures and documents in a request.
    Images,
    RequestBytes,
    /// Characters in a tool's name.
    ToolName,
    /// Characters in a call's input, if that is one string. `ToolOutput` is the same for a result.
    ToolInput,
    ToolOutput,
    /// The model's context window.
    Tokens,
}

/// The limits that a caller sets.
pub type GivenLimits = Vec<(Limit, u64)>;

#[derive(Clone, Copy, Debug)]
pub struct Limits([u64; 9]);

impl Limits {
    pub const NONE: Self = Self([u64::MAX; 9]);

    #[must_use]
    pub const fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0[limit as usize] = value;
        self
    }

    #[must_use]
    pub fn with_all(self, given: &[(Limit, u64)]) -> Self {
        given.iter().fold(self, |limits, &(limit, value)| limits.with(limit, value))
    }

    #[must_use]
    pub fn at_most(self, limit: Limit, value: u64) -> Self {
        self.with(limit, value.min(self[limit]))
    }

    /// The longest side allowed in a request of `images` pictures.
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
