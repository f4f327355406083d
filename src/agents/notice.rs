//! Defines notices, which explain why a client would not list or open a session. A repair does not fix these problems.

#[derive(Debug)]
pub struct Notice {
    pub kind: NoticeKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    StartedBySdk,
    Team,
    Nested,
    Sidechain,
    Background,
    FolderGone,
    OtherFolder,
    SameName,
    Title,
    TooDeep,
    Link,
    FileName,
    ProviderGone,
    NoProvider,
    OtherProvider,
    OtherModel,
    Archived,
    MissingParent,
    NoPrompt,
}

impl NoticeKind {
    pub fn because(self, detail: impl Into<String>) -> Notice {
        Notice { kind: self, detail: detail.into() }
    }

    /// Returns the kind's name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::StartedBySdk => "started-by-sdk",
            Self::Team => "team",
            Self::Nested => "nested",
            Self::Sidechain => "sidechain",
            Self::Background => "background",
            Self::FolderGone => "folder-gone",
            Self::OtherFolder => "other-folder",
            Self::SameName => "same-name",
            Self::Title => "title",
            Self::TooDeep => "too-deep",
            Self::Link => "link",
            Self::FileName => "file-name",
            Self::ProviderGone => "provider-gone",
            Self::NoProvider => "no-provider",
            Self::OtherProvider => "other-provider",
            Self::OtherModel => "other-model",
            Self::Archived => "archived",
            Self::MissingParent => "missing-parent",
            Self::NoPrompt => "no-prompt",
        }
    }
}
