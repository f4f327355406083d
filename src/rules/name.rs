//! The public names of the rules, which appear in reports and in the `skip` option. Several rules can share a name.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuleName {
    TornLine,
    JoinedLines,
    NulBytes,
    FinalNewline,
    MissingParent,
    ParentCycle,
    StrandedTurns,
    SessionHeader,
    InvalidUtf8,
    OrdinalOrder,
    LastOrdinal,
    MultiAgentVersion,
    OrphanResult,
    DuplicateResult,
    DuplicateToolId,
    IllegalToolId,
    UnansweredCall,
    ResultOrder,
    SharedMessageId,
    ServerToolPair,
    SearchAction,
    ToolName,
    ToolInput,
    ToolOutput,
    ErrorResult,
    ToolReference,
    ItemId,
    ImageData,
    ImageType,
    Base64,
    ImageSize,
    ImageCount,
    RequestSize,
    InvalidPdf,
    ErrorMarker,
    TooLong,
    ThinkingSignature,
    ThinkingRefused,
    CompactionRefused,
    ThinkingParted,
    UnencryptedPart,
    ThinkingStale,
    CitationStale,
    CallerStale,
    MissingContent,
    EmptyText,
    BlankMessage,
    Prefill,
    CacheControl,
    LoneSurrogate,
    UnknownBlock,
    SystemPlace,
    SyntheticReply,
    LastResort,
}

impl fmt::Display for RuleName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl FromStr for RuleName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        // serde's error message is reused because it lists all the valid names.
        let unknown =
            |error: serde::de::value::Error| Error::UnknownRule(error.to_string().replacen("variant", "rule", 1));
        Self::deserialize(name.into_deserializer()).map_err(unknown)
    }
}
