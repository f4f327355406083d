//! Copies a session's side files, such as saved tool output, from a working copy back to a shared store.
//!
//! `walk` lists the working copy, and uses `classify` to leave out the files that the store handles itself. `carry`
//! compares the rest with the store, and copies missing files through `staged`. `metadata` reads the `.meta.json` files
//! for the caller.
//!
//! `tree` accesses both sides through open folders and never follows a link, so replacing a folder with a link during a
//! run cannot redirect a read or a write.

mod carry;
mod classify;
mod metadata;
mod staged;
mod tree;
mod walk;

pub use carry::{CarryReport, carry_back};
pub use metadata::{MetadataFile, metadata_files};
