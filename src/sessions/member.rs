//! Lists the files that belong to a session, and the operations that have changed each one. `history` and `undo` share
//! this.

use super::backends::Located;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::undo::{MoveRecord, Operation, Route, is_same_place};

/// One of the files that an operation on a session can have changed.
pub struct SessionMember<'a> {
    pub located: Located<'a>,
    /// Set if the file is another session's transcript, which the fork with this id inherits from.
    pub fork_id: Option<String>,
    pub is_own: bool,
}

impl<'a> SessionMember<'a> {
    /// Returns the session's own transcript, then the files that it inherits from, then its subagents' transcripts.
    pub fn list(own: &Located<'a>, with_subagents: bool, job: &JobContext) -> Result<Vec<Self>> {
        let relatives = own.backend.relatives(&own.file, with_subagents, job)?;
        let mut members = vec![Self { located: own.clone(), fork_id: None, is_own: true }];
        for (path, _) in &relatives.ancestors {
            members.push(Self { located: own.relative(path)?, fork_id: Some(own.file.id.clone()), is_own: false });
        }
        for path in &relatives.subagents {
            members.push(Self { located: own.relative(path)?, fork_id: None, is_own: false });
        }
        Ok(members)
    }

    /// Returns whether undoing this session may revert `operation`. A fork must leave its parent's own repairs alone.
    pub fn may_undo(&self, operation: Operation) -> bool {
        self.fork_id.as_ref().is_none_or(|id| operation.is_of(id))
    }

    /// Returns the operations whose changes are in this file, including those that only another session may undo.
    /// Operations that the user has reverted by hand are left out.
    pub fn applied_operations(&self, job: &JobContext) -> Result<Vec<Operation>> {
        let file = &self.located.file;
        let mut operations = file.journals.operations(job)?;
        if !operations.is_empty() {
            let input = Input::open(&file.path, job)?;
            if !input.is_compressed() {
                let last = file.journals.last(input.source())?.map(|last| last.operation.number);
                operations.retain(|operation| Some(operation.number) <= last);
            }
        }
        Ok(operations)
    }

    /// Returns the last reveal that moved this file, including one that was interrupted.
    pub fn last_moves(&self, records: &[MoveRecord]) -> Result<Option<(MoveRecord, Route)>> {
        let file = &self.located.file;
        let last = MoveRecord::last_of(records, &file.id, &file.path)?;
        Ok(last.filter(|(_, route)| is_same_place(&route.destination, &file.path) || !route.is_complete()))
    }

    /// Returns a `map_err` function that adds this file's path to an error, unless it is the session's own transcript.
    pub fn in_file(&self) -> impl Fn(Error) -> Error {
        |error| if self.is_own { error } else { error.about(&self.located.file.path) }
    }
}
