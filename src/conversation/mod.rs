//! What an agent would send, in no agent's vocabulary.

mod slot;

pub use slot::{Depth, Fill, Id, Media, Shape, Side, Slot};
