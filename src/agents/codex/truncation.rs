//! Reproduces how Codex shortens long tool outputs. Codex saves an output in full, and removes its middle each time it
//! loads the thread.
//!
//! An output's budget is the one saved with it, or else the one that `tool_output_token_limit` in config.toml or the
//! last turn sets, or else 12,000 tokens.

use crate::jsonl::Value;

/// Codex estimates tokens at this many bytes each.
const BYTES_PER_TOKEN: usize = 4;

/// Adds 20% to a limit, as Codex does to allow for the header lines that it puts before an output.
const fn with_header(limit: usize) -> usize {
    limit.saturating_mul(6).div_ceil(5)
}

/// The amount of text that Codex sends of one tool output.
#[derive(Clone, Copy)]
pub enum Budget {
    Tokens(usize),
    Bytes(usize),
}

impl Budget {
    /// The budget of every model in Codex's own catalogue.
    pub const DEFAULT: Self = Self::from_tokens(10_000);

    /// Returns the budget for a configured limit of this many tokens.
    pub const fn from_tokens(limit: usize) -> Self {
        Self::Tokens(with_header(limit))
    }

    /// Reads the budget that newer clients save in the `metadata` of each output's record.
    pub fn from_record(record: Value) -> Option<Self> {
        record.get("metadata").get("fallback_token_limit_override").number().map(Self::Tokens)
    }

    /// Reads the budget from the model's truncation policy, which older clients save in each `turn_context`.
    pub fn from_turn(context: Value) -> Option<Self> {
        let [mode, limit] = context.get("truncation_policy").pick(["mode", "limit"]);
        let limit = limit.number()?;
        Some(if mode.is("bytes") { Self::Bytes(with_header(limit)) } else { Self::from_tokens(limit) })
    }

    pub const fn bytes(self) -> usize {
        match self {
            Self::Tokens(tokens) => tokens.saturating_mul(BYTES_PER_TOKEN),
            Self::Bytes(bytes) => bytes,
        }
    }

    /// Subtracts `text` from the budget. If the text does not fit, returns the shortened text that Codex sends instead.
    pub fn spend(&mut self, text: &str) -> Option<String> {
        let budget = *self;
        *self = match budget {
            Self::Tokens(left) => Self::Tokens(left.saturating_sub(text.len().div_ceil(BYTES_PER_TOKEN))),
            Self::Bytes(left) => Self::Bytes(left.saturating_sub(text.len())),
        };
        let excess = text.len().checked_sub(budget.bytes()).filter(|&excess| excess > 0)?;
        let head_end = text.floor_char_boundary(budget.bytes() / 2);
        let tail_start = text.ceil_char_boundary(budget.bytes() / 2 + excess);
        let removed = match budget {
            Self::Tokens(_) => format!("{} tokens", excess.div_ceil(BYTES_PER_TOKEN)),
            Self::Bytes(_) => format!("{} chars", text[head_end..tail_start].chars().count()),
        };
        Some(format!("{}…{removed} truncated…{}", &text[..head_end], &text[tail_start..]))
    }
}
