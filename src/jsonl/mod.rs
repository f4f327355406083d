//! JSON Lines as bytes: reading lines, walking their JSON without decoding it, and replacing byte ranges on disk.

mod block;
mod draft;
mod escape;
mod fingerprint;
mod lines;
mod lock;
mod original;
mod parse;
mod rewrite;
mod salvage;
mod scan;
mod source;
mod splice;
mod string;
mod text;
mod value;

pub use draft::{Checkpoint, Draft, Extent, Replacements};
pub use escape::quote;
pub use fingerprint::Fingerprint;
pub use lines::{Line, Lines, MAX_LINE};
pub use lock::Lock;
pub use original::Original;
pub use parse::Parser;
pub use rewrite::Rewrite;
pub use salvage::{Fault, Salvage, salvage, salvage_also};
pub use scan::{scan, sift};
pub use source::Source;
pub use splice::{Splice, Splices, apply, control_escapes};
pub use text::{is_blank, is_plain_word, trim, trim_in_place};
pub use value::{Kind, Value};

/// A byte range within one line.
pub type Span = std::ops::Range<u32>;

pub fn slice<'a>(bytes: &'a [u8], span: &Span) -> &'a [u8] {
    &bytes[span.start as usize..span.end as usize]
}
