//! Finds exact duplicates among image payloads while reading as few of them as possible, because reading is slow.

use foldhash::HashMap;

/// Gives access to payloads by index, whether they are in the JavaScript heap or in a file.
pub trait Payloads {
    type Error;
    fn length(&self, index: usize) -> Result<usize, Self::Error>;
    /// Hashes the whole payload. The hash only narrows the search, and `are_equal` confirms a match.
    fn digest(&self, index: usize) -> Result<u64, Self::Error>;
    fn are_equal(&self, first: usize, second: usize) -> Result<bool, Self::Error>;
}

/// Returns the index of the first copy of each of `count` payloads. A payload that is not a duplicate gets its own
/// index.
///
/// Different images nearly always differ in length, so the first payload of each length is compared directly and never
/// hashed. Other payloads of that length are looked up by digest, which keeps the time linear even when many
/// screenshots have the same length.
pub fn first_copies<P: Payloads>(payloads: &P, count: usize) -> Result<Vec<usize>, P::Error> {
    let mut by_length = HashMap::default();
    let mut by_digest: HashMap<u64, Vec<usize>> = HashMap::default();
    let first_copy = |index| {
        let first = *by_length.entry(payloads.length(index)?).or_insert(index);
        if first == index || payloads.are_equal(first, index)? {
            return Ok(first);
        }
        let candidates = by_digest.entry(payloads.digest(index)?).or_default();
        for &candidate in &*candidates {
            if payloads.are_equal(candidate, index)? {
                return Ok(candidate);
            }
        }
        candidates.push(index);
        Ok(index)
    };
    (0..count).map(first_copy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Colliding(&'static [&'static str]);

    impl Payloads for Colliding {
        type Error = ();
        fn length(&self, index: usize) -> Result<usize, ()> {
            Ok(self.0[index].len())
        }
        fn digest(&self, _: usize) -> Result<u64, ()> {
            Ok(0)
        }
        fn are_equal(&self, first: usize, second: usize) -> Result<bool, ()> {
            Ok(self.0[first] == self.0[second])
        }
    }

    #[test]
    fn stays_exact_when_every_digest_collides() {
        let payloads = Colliding(&["aa", "ab", "ac", "b", "ac", "aa", "ab"]);
        assert_eq!(first_copies(&payloads, 7), Ok(vec![0, 1, 2, 3, 2, 0, 1]));
    }
}
