//! Models how Codex rebuilds a thread's history from its rollout: each item is appended, a compaction replaces the
//! items, and a rollback removes the last turns. Import and repair both use `ReplayedHistory`, each with its own entry
//! type.

use std::ops::Deref;

pub struct ReplayedHistory<T> {
    entries: Vec<T>,
    /// The number of leading entries that are known not to be prompts. A rollback does not test them again.
    promptless: usize,
    /// The number of leading entries that are prompts left by `keep_only_prompts`.
    kept_prompts: usize,
}

impl<T> ReplayedHistory<T> {
    pub fn push(&mut self, entry: T) {
        self.entries.push(entry);
    }

    /// Removes the entries from index `len` on, and returns them.
    pub fn split_off(&mut self, len: usize) -> Vec<T> {
        self.promptless = self.promptless.min(len);
        self.kept_prompts = self.kept_prompts.min(len);
        self.entries.split_off(len)
    }

    /// Removes the last `turns` prompts and everything after them. Returns the number of entries removed.
    pub fn roll_back(&mut self, turns: usize, mut is_prompt: impl FnMut(&T) -> bool) -> usize {
        let mut left = turns;
        let mut kept = self.entries.len();
        for index in (self.promptless..self.entries.len()).rev() {
            if left == 0 {
                break;
            }
            if is_prompt(&self.entries[index]) {
                left -= 1;
                kept = index;
            }
        }
        if left > 0 {
            self.promptless = kept;
        }
        self.split_off(kept).len()
    }

    /// Removes all entries except prompts, and returns the number removed. Codex does this for the oldest kind of
    /// compaction, which lists no items: it keeps the text of the earlier prompts and adds the summary.
    pub fn keep_only_prompts(&mut self, is_prompt: impl FnMut(&T) -> bool) -> usize {
        let before = self.entries.len();
        let later = self.split_off(self.kept_prompts);
        self.entries.extend(later.into_iter().filter(is_prompt));
        self.kept_prompts = self.entries.len();
        before - self.entries.len()
    }

    /// Returns the number of leading entries that `keep_only_prompts` left. Codex sends only their text.
    pub fn kept_prompts(&self) -> usize {
        self.kept_prompts
    }
}

impl<T> Default for ReplayedHistory<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), promptless: 0, kept_prompts: 0 }
    }
}

impl<T> Extend<T> for ReplayedHistory<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, entries: I) {
        self.entries.extend(entries);
    }
}

impl<T> Deref for ReplayedHistory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}
