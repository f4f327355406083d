//! Shares the process's free memory among the jobs, so that none of them can crash the host.
//!
//! A failed allocation aborts a Rust process, and with it the Node process. A job therefore calls [`claim`] as it reads
//! input: before a large line or image, and as its lines, items or findings add up. A claim covers everything that the
//! job later builds from that input, and lasts until the job ends. It is granted only if it fits alongside the claims
//! of all other jobs.
//!
//! A denied claim unwinds to [`guard`], which reports `ENOMEM`. We unwind instead of returning a `Result` because the
//! JSON parser makes claims too. Its only failure is "no value", which callers would mistake for a torn line.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::error::{Error, Result};
use crate::fs;

/// The memory that must stay free for the host, and for small allocations that are made without a claim.
const HEADROOM: usize = 64 << 20;
/// Smaller claims are ignored, because the headroom covers them.
const SMALLEST_CLAIM: usize = 2 << 20;

/// An estimate of the most memory that a repair needs for one finding, fix or saved error, including the edits and the
/// report that follow from it.
pub const KEPT_PER_ITEM: usize = 2 << 10;
const ITEMS_PER_CLAIM: usize = 1 << 13;

/// The memory of the machine, or of the container if that has less.
pub static PHYSICAL_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX / 2);
static ALL_CLAIMS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The largest claim that the work on this thread has made.
    static OWN_CLAIM: Cell<usize> = const { Cell::new(0) };
    static ITEMS: Cell<usize> = const { Cell::new(0) };
}

/// The panic payload with which a denied claim unwinds.
struct ClaimDenied;

/// Claims memory for work that may need `bytes` more. Unwinds to `guard` if that much is not free.
#[inline]
pub fn claim(bytes: usize) {
    if bytes >= SMALLEST_CLAIM {
        claim_large(bytes);
    }
}

#[cold]
fn claim_large(bytes: usize) {
    let own = OWN_CLAIM.get();
    let with_this = |all: usize| fits((all - own).saturating_add(bytes)).then(|| all - own + own.max(bytes));
    if ALL_CLAIMS.fetch_update(SeqCst, SeqCst, with_this).is_err() {
        deny(bytes);
    }
    OWN_CLAIM.set(own.max(bytes));
}

/// Unwinds to `guard` if the headroom is no longer free. Work that makes many small allocations should call this every
/// few megabytes.
pub fn check_headroom() {
    if !fits(0) {
        deny(0);
    }
}

fn fits(bytes: usize) -> bool {
    fs::can_allocate(bytes.saturating_add(HEADROOM), PHYSICAL_LIMIT.load(SeqCst))
}

fn deny(bytes: usize) {
    tracing::debug!(bytes, "there is not enough memory");
    resume_unwind(Box::new(ClaimDenied));
}

/// Counts one finding or saved error, and claims memory as they add up. Two bytes of input can cause a finding, so the
/// size of the input does not predict how much memory they need.
pub fn count_item() {
    let count = ITEMS.get() + 1;
    ITEMS.set(count);
    if count.is_multiple_of(ITEMS_PER_CLAIM) {
        claim(count * KEPT_PER_ITEM);
    }
}

/// Works like `Vec::reserve`, but claims the memory first. Use it for a buffer that grows with the input.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        claim((items.len() + more).max(items.capacity() * 2) * size_of::<T>());
        items.reserve(more);
    }
}

/// Runs `work`, and then releases what it has claimed.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    struct Release(usize);
    impl Drop for Release {
        fn drop(&mut self) {
            ALL_CLAIMS.fetch_sub(OWN_CLAIM.replace(self.0) - self.0, SeqCst);
        }
    }
    let _release = Release(OWN_CLAIM.get());
    work()
}

/// Runs `work` in a `scope`, and turns a denied claim or a panic into an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    ITEMS.set(0);
    catch_unwind(AssertUnwindSafe(|| scope(work))).unwrap_or_else(|panic| {
        if panic.is::<ClaimDenied>() {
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
            claim(usize::MAX / 2);
            Ok(())
        });
        assert!(matches!(result, Err(Error::OutOfMemory)));
    }

    #[test]
    fn the_largest_claim_lasts_until_its_scope_ends() {
        scope(|| {
            claim(8 << 20);
            scope(|| claim(16 << 20));
            claim(4 << 20);
            assert_eq!(OWN_CLAIM.get(), 8 << 20);
        });
        assert_eq!(OWN_CLAIM.get(), 0);
    }

    #[test]
    fn a_panic_is_an_error() {
        assert!(matches!(guard(|| -> Result<()> { panic!("bug") }), Err(Error::Internal(message)) if message == "bug"));
    }
}
