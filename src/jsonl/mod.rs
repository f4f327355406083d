//! Reads and edits JSON Lines as raw bytes, so that everything outside an edit stays exactly as the client wrote it.
//!
//! `lines` splits a stream into lines, and `scan` does so on several cores. `parse` validates a line and indexes it,
//! with SIMD code from `block`, `string` and `escape`. The result is a `Value`, which is a byte range that is decoded
//! only on request. `salvage` recovers records from a line that does not parse.
//!
//! `splice` expresses edits as replacements of byte ranges, and a `Draft` collects them until they are written.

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
pub use escape::{control_escapes, quote};
pub use lines::{Line, Lines, MAX_LINE};
pub use parse::Parser;
pub use salvage::{Fault, Salvage, salvage, salvage_also};
pub use scan::{scan, scan_without_claims};
pub use splice::{Splice, Splices, apply};
pub use text::{is_blank, is_plain_word, trim, trim_in_place};
pub use value::{Kind, Value};

pub use crate::fs::Source;

/// A byte range within one line.
pub type Span = std::ops::Range<u32>;

pub fn slice<'a>(bytes: &'a [u8], span: &Span) -> &'a [u8] {
    &bytes[span.start as usize..span.end as usize]
}

/// Converts a span of the record that starts at `offset` to a byte range of its file.
pub fn in_file(offset: u64, span: &Span) -> std::ops::Range<u64> {
    offset + u64::from(span.start)..offset + u64::from(span.end)
}
