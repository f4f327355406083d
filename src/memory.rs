//! Keeps the host alive under a cap on memory.
//!
//! A failed allocation aborts a Rust process, and so the Node process around it. So before work takes an amount that
//! its input decides, it asks here whether that much can be had with some to spare. If not, it unwinds to `guard`,
//! which reports `ENOMEM`. Unwinding, rather than a `Result`, lets the JSON walker ask too: there, a failure that
//! came back as "no value" would be taken for a torn line.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::error::{Error, Result};

/// What must be left for the host, and for the small allocations that are made without asking.
const HEADROOM: usize = 64 << 20;
/// Less than this is covered by the headroom.
const WORTH_ASKING: usize = 2 << 20;

/// What a finding comes to, with its words, its fixes and its place in a report.
const KEPT_PER_FINDING: usize = 1 << 10;
const FINDINGS_PER_CHECK: usize = 1 << 13;

thread_local! {
    /// How many findings the work on this thread has made.
    static FINDINGS: Cell<usize> = const { Cell::new(0) };
}

struct Exhausted;

/// Call before allocating `bytes`.
#[inline]
pub fn require(bytes: usize) {
    if bytes >= WORTH_ASKING {
        probe(bytes);
    }
}

/// Call every few megabytes, in work that grows by many small allocations.
pub fn require_headroom() {
    probe(0);
}

/// Call for each finding. Two bytes of input can cause one, so their number says more than the input's size does.
pub fn count_finding() {
    let count = FINDINGS.get() + 1;
    FINDINGS.set(count);
    if count.is_multiple_of(FINDINGS_PER_CHECK) {
        probe(count * KEPT_PER_FINDING);
    }
}

#[cold]
fn probe(bytes: usize) {
    if !is_available(bytes) {
        tracing::debug!(bytes, "the memory cannot be had");
        resume_unwind(Box::new(Exhausted));
    }
}

/// Whether `bytes` can be had with some to spare. The pages are never touched, so this costs two system calls whatever
/// the size.
pub fn is_available(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_reserved = trial.try_reserve_exact(bytes.saturating_add(HEADROOM)).is_ok();
    std::hint::black_box(&mut trial);
    is_reserved
}

/// `Vec::reserve`, asking first.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        require((items.len() + more).max(items.capacity() * 2) * size_of::<T>());
        items.reserve(more);
    }
}

/// Runs `work`. A lack of memory, or a panic, becomes an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    FINDINGS.set(0);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        if panic.is::<Exhausted>() {
            return Err(Error::OutOfMemory);
        }
        let message =
            panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Err(Error::Internal(message.unwrap_or("panic").to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_any_machine_has_is_an_error() {
        let result = guard(|| {
            require(1 << 60);
            Ok(())
        });
        assert!(matches!(result, Err(Error::OutOfMemory)));
    }

    #[test]
    fn a_panic_is_an_error() {
        assert!(matches!(guard(|| -> Result<()> { panic!("bug") }), Err(Error::Internal(message)) if message == "bug"));
    }
}
