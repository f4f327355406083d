//! Copies a JavaScript string into Rust. V8 hands over UTF-16 much faster than it encodes UTF-8, so the encoding is
//! done here.

use crate::memory;

#[derive(Default)]
pub struct Text {
    utf8: Vec<u8>,
    scratch: Vec<u8>,
}

impl Text {
    /// Appends `slice`, which must not end in the middle of a surrogate pair. A lone surrogate becomes U+FFFD.
    pub fn push(&mut self, slice: &[u16], total: usize) {
        if self.utf8.is_empty() {
            memory::reserve(&mut self.utf8, total + total / 16);
        }
        if self.scratch.len() < slice.len() * 3 {
            self.scratch.resize(slice.len() * 3, 0);
        }
        let len = encoding_rs::mem::convert_utf16_to_utf8(slice, &mut self.scratch);
        memory::reserve(&mut self.utf8, len);
        self.utf8.extend_from_slice(&self.scratch[..len]);
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).utf8
    }
}
