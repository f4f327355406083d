//! Rewrites call ids and tool names so that Anthropic, OpenAI and Gemini all accept them. Valid ones are left
//! unchanged.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::jsonl::is_plain_word;

/// This is the limit of OpenAI's Chat Completions API, which is the lowest among the providers.
pub const LONGEST_ID: usize = 40;
pub const LONGEST_NAME: usize = 64;

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

pub fn is_valid_id(id: &str) -> bool {
    id.len() <= LONGEST_ID && is_plain_word(id.as_bytes())
}

/// Returns whether every provider accepts `name`. Gemini requires a letter or an underscore first.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && name.starts_with(opens_name) && is_plain_word(name.as_bytes())
}

fn opens_name(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_'
}

/// Replaces each disallowed character with `_`. If `text` is too long or not ASCII, a hash is appended to keep it
/// distinct.
fn sanitize(text: &str, longest: usize) -> String {
    let mut word: String = text.chars().take(longest).map(|one| if is_allowed(one) { one } else { '_' }).collect();
    if !text.is_ascii() || text.len() > longest {
        let hash = format!("_{:08x}", xxh3_64(text.as_bytes()) as u32);
        word.truncate(longest - hash.len());
        word += &hash;
    }
    word
}

pub fn fix_name(name: &mut String) {
    if !is_valid_name(name) {
        *name = sanitize(&format!("{}{name}", if name.starts_with(opens_name) { "" } else { "_" }), LONGEST_NAME);
    }
}

/// Gives each call in a conversation a valid and unique id.
pub struct CallIds<'a> {
    original: HashSet<&'a str>,
    /// The original ids that no call has been given yet.
    unused: HashSet<&'a str>,
    made: HashSet<String>,
    /// This counter never resets, so finding a free id stays fast however often one id is repeated.
    suffix: usize,
}

impl<'a> CallIds<'a> {
    pub fn new(original: impl Iterator<Item = &'a str>) -> Self {
        let original: HashSet<_> = original.filter(|id| is_valid_id(id)).collect();
        Self { unused: original.clone(), original, made: HashSet::default(), suffix: 1 }
    }

    /// Keeps `id` if it is valid and not yet in use, and otherwise replaces it with a similar id that is.
    pub fn make_unique(&mut self, id: &mut String) {
        if self.unused.remove(id.as_str()) {
            return;
        }
        let stem = sanitize(id, LONGEST_ID);
        id.clone_from(&stem);
        while self.original.contains(id.as_str()) || !self.made.insert(id.clone()) {
            self.suffix += 1;
            let suffix = format!("_{}", self.suffix);
            *id = format!("{}{suffix}", &stem[..stem.len().min(LONGEST_ID - suffix.len())]);
        }
    }
}
