//! JSON Lines as bytes: reading lines, walking their JSON without decoding it, and replacing byte ranges in a draft.

mod block;
mod draft;
mod escape;
mod lines;
mod parse;
mod salvage;
mod scan;
mod splice;
mod string;
mod text;
mod value;

pub use draft::{Checkpoint, Draft, Extent, Replacements};
pub use escape::quote;
pub use lines::{Line, Lines, MAX_LINE};
pub use parse::Parser;
pub use salvage::{Fault, Salvage, salvage, salvage_also};
pub use scan::{scan, sift};
pub use splice::{Splice, Splices, apply, control_escapes};
pub use text::{is_blank, is_plain_word, trim, trim_in_place};
pub use value::{Kind, Value};

pub use crate::fs::Source;

/// A byte range within one line.
pub type Span = std::ops::Range<u32>;

pub fn slice<'a>(bytes: &'a [u8], span: &Span) -> &'a [u8] {
    &bytes[span.start as usize..span.end as usize]
}
