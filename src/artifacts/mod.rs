//! Carries a session's side files from a working copy back to a shared store.
//!
//! Both trees are walked through directory handles that refuse links, so a link swapped in meanwhile leads nowhere.

mod carry;
mod classify;
mod metadata;
mod store;
mod walk;

pub use carry::carry_back;
pub use metadata::metadata_files;
pub use walk::Artifact;
