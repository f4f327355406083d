//! The causes that an API error can have. Each rule lists the causes that it can fix.

use std::fmt;

use serde::Serialize;

use crate::limits::Limit;

/// The cause of an API error. Marks store a cause by its name in kebab case, so renaming one changes a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Over(Limit),
    /// An image has a fault that can be found without decoding it, such as a wrong media type or invalid base64.
    BadImage,
    UndecodableImage,
    /// The API rejected an image for a reason that threadmend does not recognise.
    RejectedImage,
    /// The model does not support images.
    NoImages,
    InvalidPdf,
    LockedPdf,
    LongPdf,
    /// A thinking block has an invalid signature or invalid encrypted content.
    InvalidSignature,
    MissingSignature,
    /// Another provider wants its thinking sent back, so removing any would make matters worse.
    MissingThinking,
    /// A reasoning item lacks the item that must follow it, or that item lacks its reasoning.
    PartedThinking,
    /// A part of another agent's message is labelled as encrypted, but is plain text.
    Unencrypted,
    UnansweredCall,
    /// A tool result has no call, or is a second result for one call.
    StrayResult,
    ResultWithoutId,
    CallId,
    ItemId,
    ToolName,
    ToolInput,
    ErrorResult,
    ServerTool,
    Citation,
    /// A tool call's `caller` field names a call that is missing.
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
    /// The API rejected the request and gave no reason.
    BadRequest,
    /// The server hung up, as it does in an outage and also on a request that is too large.
    Disconnected,
    /// The API rejected the request with a message that threadmend does not recognise, so the history may be at fault.
    Unknown,
    /// The request failed, but nothing shows that the API rejected it. A dropped stream is an example.
    Unconfirmed,
    /// The error is about a setting, the model or billing, not about the history.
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

    /// Returns whether the error message says what is wrong with the history.
    pub fn is_known(self) -> bool {
        self.may_be_in_history() && !matches!(self, Self::BadRequest | Self::Unknown)
    }

    /// Returns whether the history may have caused the error. Only then may the last resort remove content.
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
