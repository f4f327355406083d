//! Shares the process's free memory among the jobs, so that none of them can end the host.
//!
//! A failed allocation aborts a Rust process, and so the Node process around it. Therefore a job calls [`claim`] where
//! input enters it: when it takes in a large line or image, and as its lines, items or findings add up. A claim covers
//! all that the job later makes of that input, and lasts until the job ends. It is granted only if it fits beside the
//! claims of all other jobs.
//!
//! A refused claim unwinds to [`guard`], which reports `ENOMEM`. A `Result` would not do, because the JSON walker claims
//! too, and a failure that came back from there as "no value" would be taken for a torn line.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::error::{Error, Result};
use crate::fs;

/// What must be left for the host, and for the small allocations that are made without a claim.
const HEADROOM: usize = 64 << 20;
/// Less than this is covered by the headroom.
const SMALLEST_CLAIM: usize = 2 << 20;

/// What a finding comes to, with its text, its fixes and its place in a report.
const KEPT_PER_FINDING: usize = 1 << 10;
const FINDINGS_PER_CLAIM: usize = 1 << 13;

/// The memory of the machine, or of the container if that has less.
pub static PHYSICAL_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX / 2);
static ALL_CLAIMS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The largest claim of the work on this thread.
    static OWN_CLAIM: Cell<usize> = const { Cell::new(0) };
    static FINDINGS: Cell<usize> = const { Cell::new(0) };
}

struct Refused;

/// Call this before work that can need `bytes` more.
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
        refuse(bytes);
    }
    OWN_CLAIM.set(own.max(bytes));
}

/// Call this every few megabytes, in work that grows by many small allocations.
pub fn check_headroom() {
    if !fits(0) {
        refuse(0);
    }
}

fn fits(bytes: usize) -> bool {
    fs::can_allocate(bytes.saturating_add(HEADROOM), PHYSICAL_LIMIT.load(SeqCst))
}

fn refuse(bytes: usize) {
    tracing::debug!(bytes, "there is not enough memory");
    resume_unwind(Box::new(Refused));
}

/// Two bytes of input can cause a finding, so their number says more than the input's size does.
pub fn count_finding() {
    let count = FINDINGS.get() + 1;
    FINDINGS.set(count);
    if count.is_multiple_of(FINDINGS_PER_CLAIM) {
        claim(count * KEPT_PER_FINDING);
    }
}

/// `Vec::reserve`, with a claim, for a buffer that takes in input.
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

/// Runs `work` in a `scope`. A refused claim, or a panic, becomes an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    FINDINGS.set(0);
    catch_unwind(AssertUnwindSafe(|| scope(work))).unwrap_or_else(|panic| {
        if panic.is::<Refused>() {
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
