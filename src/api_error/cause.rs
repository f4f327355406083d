//! What caused an error.

use std::fmt;

use serde::Serialize;

use crate::limits::Limit;

/// Marks store a cause by its name in kebab case, so renaming one changes a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Over(Limit),
    /// A picture's label or encoding, which can be checked without decoding it.
    BadImage,
    UndecodableImage,
    /// A picture, for a reason that is not known here.
    RejectedImage,
    /// The model takes no pictures at all.
    NoImages,
    InvalidPdf,
    LockedPdf,
    LongPdf,
    /// Thinking whose signature or encryption is invalid.
    InvalidSignature,
    MissingSignature,
    /// Another provider wants its thinking sent back, so removing any would make matters worse.
    MissingThinking,
    /// Thinking without the item that came with it, or the other way round.
    PartedThinking,
    /// A part of another agent's message is labelled as encrypted, but is plain text.
    Unencrypted,
    UnansweredCall,
    /// A result with no call, or a second result for one call.
    StrayResult,
    ResultWithoutId,
    CallId,
    ItemId,
    ToolName,
    ToolInput,
    ErrorResult,
    ServerTool,
    Citation,
    /// A call names as its caller a call that is not there.
    Caller,
    ToolReference,
    UnknownBlock,
    SystemPlace,
    EmptyContent,
    /// The request ends in an assistant message.
    Prefill,
    TrailingWhitespace,
    Surrogate,
    SyntheticReplyId,
    /// The client will not open the file.
    DamagedFile,
    /// The request as a whole, with no reason given.
    BadRequest,
    /// The server hung up, as it does in an outage and also on a request that is too large.
    Disconnected,
    /// The API rejected the request with a message that is not known here, so the history may be at fault.
    Unknown,
    /// The request failed, but nothing shows that the API rejected it. A dropped stream is an example.
    Unconfirmed,
    /// The error points at a setting, the model or billing.
    Elsewhere,
    /// The status or the error's kind shows that the server was down, or that the account has a problem.
    Outage,
}

impl Cause {
    pub fn is_about_pdf(self) -> bool {
        matches!(self, Self::InvalidPdf | Self::LockedPdf | Self::LongPdf)
    }

    pub fn is_about_image(self) -> bool {
        use Limit::{ImageBase64, ImageSide, SideOver20Images};
        matches!(self, Self::BadImage | Self::UndecodableImage | Self::RejectedImage | Self::NoImages)
            || matches!(self, Self::Over(ImageBase64 | ImageSide | SideOver20Images))
    }

    pub fn is_about_media(self) -> bool {
        self.is_about_pdf() || self.is_about_image() || matches!(self, Self::Over(Limit::Images | Limit::RequestBytes))
    }

    /// Whether the message says what is wrong with the history.
    pub fn is_known(self) -> bool {
        self.may_be_in_history() && !matches!(self, Self::BadRequest | Self::Unknown)
    }

    /// Whether the last resort may remove content because of such an error.
    pub fn may_be_in_history(self) -> bool {
        !matches!(self, Self::Disconnected | Self::Unconfirmed | Self::Elsewhere | Self::Outage)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Self::Over(limit) = self {
            out.write_str("over-")?;
            return limit.serialize(out);
        }
        self.serialize(out)
    }
}
