//! Undo journals: what a rewrite replaced, where that is kept, and putting it back. docs/undo.md has the formats.

mod journal;
mod journals;
mod restore;
mod shelf;
mod side_files;
mod sweep;

pub use journal::Run;
pub use journals::Journals;
pub use restore::{Ending, restore};
pub use shelf::Shelf;
pub use side_files::SideFile;
