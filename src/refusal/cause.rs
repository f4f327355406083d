//! What an error says was refused.

use crate::limits::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Over(Limit),
    /// A picture's label or encoding, which can be checked without decoding it.
    BadImage,
    UndecodableImage,
    /// A picture, for a reason that is not known here.
    RefusedImage,
    /// The model takes no pictures at all.
    NoImages,
    InvalidPdf,
    LockedPdf,
    LongPdf,
    /// Thinking whose signature or encryption is invalid.
    Thinking,
    UnsignedThinking,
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
    ToolReference,
    UnknownBlock,
    SystemPlace,
    EmptyContent,
    Surrogate,
    SyntheticReplyId,
    /// The client will not open the file.
    DamagedFile,
    /// The request as a whole, with no reason given.
    BadRequest,
    /// The server hung up, as it does in an outage and also on a request that is too large.
    Disconnected,
    /// Words that are not known here, and so may be about the conversation.
    Unknown,
    /// An outage, or trouble with billing, a login or a setting. No edit of the conversation would help.
    Unrelated,
}

impl Cause {
    pub fn is_about_pdf(self) -> bool {
        matches!(self, Self::InvalidPdf | Self::LockedPdf | Self::LongPdf)
    }

    pub fn is_about_picture(self) -> bool {
        use Limit::{ImageBase64, ImageSide, SideOver20Images};
        matches!(self, Self::BadImage | Self::UndecodableImage | Self::RefusedImage | Self::NoImages)
            || matches!(self, Self::Over(ImageBase64 | ImageSide | SideOver20Images))
    }

    pub fn is_about_media(self) -> bool {
        self.is_about_pdf()
            || self.is_about_picture()
            || matches!(self, Self::Over(Limit::Images | Limit::RequestBytes))
    }

    /// Whether the session is stuck unless a rule answers it.
    pub fn blames_conversation(self) -> bool {
        !matches!(self, Self::Unrelated | Self::Disconnected)
    }
}
