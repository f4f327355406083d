//! Carries a session's side files from a working copy back to a shared store.
//!
//! Both trees are reached through open folders that refuse links, so a link swapped in meanwhile leads nowhere.

mod carry;
mod classify;
mod metadata;
mod staged;
mod tree;
mod walk;

pub use carry::carry_back;
pub use metadata::metadata_files;
pub use walk::Artifact;
