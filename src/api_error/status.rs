//! Decides which API errors still count.
//!
//! Each agent turns its transcript into a list of events, and [`assign_statuses`] reads that list. Nothing else decides
//! the matter, so files, stores, requests and the scrub always agree.

use foldhash::{HashMap, HashSet};

use super::{ApiError, Cause, Mark};

/// Something that happened in a conversation.
pub enum Event {
    /// The model replied, so the API accepted the request.
    Reply,
    /// A prompt or a tool result was added, which starts a new request.
    UserTurn,
    /// A summary replaced the history.
    Compaction,
    ModelChange,
    Error(Box<ApiError>),
    /// A repair changed the history.
    Mark(Mark),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorStatus {
    /// No repair has handled the error yet. Only an active error allows a rule to remove valid content.
    Active,
    /// A reply, a compaction or a change of model follows the error.
    Past,
    /// A repair has handled the error's cause, and only the next request can show whether that worked.
    Handled,
    /// The error came back after a repair that an open client may not have loaded. That client still sends the old
    /// history, so the error says nothing about the repaired one.
    Repeated,
    /// The server was down, a rate limit was reached, or the account has a problem.
    Outage,
}

/// Returns the errors among `events`, oldest first, each with its status. An error that the caller passes goes last.
pub fn assign_statuses(events: Vec<Event>) -> Vec<ApiError> {
    let mut errors: Vec<ApiError> = Vec::new();
    let mut recent = RecentErrors::default();
    for event in events {
        match event {
            Event::Reply | Event::Compaction | Event::ModelChange => {
                for error in &mut errors[recent.first_error..] {
                    error.status = ErrorStatus::Past;
                }
                recent = RecentErrors { first_error: errors.len(), ..RecentErrors::default() };
            }
            Event::UserTurn => recent.start_request(),
            Event::Error(mut error) => {
                if let Some(last) = errors.last() {
                    error.inherit_cause(last);
                }
                error.status = recent.add_error(&error, errors.len());
                errors.push(*error);
            }
            Event::Mark(mark) => {
                for index in recent.add_mark(&mark) {
                    errors[index].status = ErrorStatus::Handled;
                }
            }
        }
    }
    errors
}

/// The state since the last reply, compaction or change of model. Causes are keyed by `ApiError::cause_name`.
#[derive(Default)]
struct RecentErrors {
    first_error: usize,
    /// The indexes of the errors that no mark has covered, by cause.
    unhandled: HashMap<String, Vec<usize>>,
    /// The causes that were fixed while a client had the session open.
    awaiting_reload: HashSet<String>,
    /// The causes that were fixed after the last request was sent. That request's error can still arrive: a host may
    /// pass it twice, or the client may save it after the host has passed it.
    fixed_since_request: HashSet<String>,
    is_last_error_saved: bool,
}

impl RecentErrors {
    fn start_request(&mut self) {
        self.fixed_since_request.clear();
        self.is_last_error_saved = false;
    }

    /// Records the error at `index`, and returns its status.
    fn add_error(&mut self, error: &ApiError, index: usize) -> ErrorStatus {
        let is_saved = error.saved.is_some();
        // A client saves one error for each request, so a second error shows a retry without a new prompt.
        if is_saved && self.is_last_error_saved {
            self.start_request();
        }
        self.is_last_error_saved |= is_saved;
        if error.cause == Cause::Outage {
            return ErrorStatus::Outage;
        }
        let cause = error.cause_name();
        if self.fixed_since_request.contains(&cause) {
            return ErrorStatus::Handled;
        }
        // Only a saved error can be a repeat. A caller who passes the error again confirms that the repaired history
        // was rejected too.
        let is_repeated = is_saved && self.awaiting_reload.contains(&cause);
        self.unhandled.entry(cause).or_default().push(index);
        if is_repeated { ErrorStatus::Repeated } else { ErrorStatus::Active }
    }

    /// Records a mark, and returns the indexes of the errors that it covers.
    fn add_mark(&mut self, mark: &Mark) -> Vec<usize> {
        let mut causes = mark.causes.clone();
        if mark.covers_all() {
            causes.extend(self.unhandled.keys().cloned());
        }
        let mut covered = Vec::new();
        for cause in causes {
            covered.extend(self.unhandled.remove(&cause).unwrap_or_default());
            if mark.is_client_open {
                self.awaiting_reload.insert(cause.clone());
            } else {
                self.awaiting_reload.remove(&cause);
            }
            self.fixed_since_request.insert(cause);
        }
        covered
    }
}
