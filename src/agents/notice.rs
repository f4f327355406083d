//! Defines notices, which explain why a client would not list or open a session. A repair does not fix these problems.

#[derive(Debug)]
#[cfg_attr(not(test), napi_derive::napi(object))]
pub struct Notice {
    pub kind: NoticeKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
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
}
