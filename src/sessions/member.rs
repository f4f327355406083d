//! The files of a session, as the history and the undo see them.

use super::backends::Located;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::undo::{MoveRecord, Operation, Route, is_same_place};

/// One of the files that an operation on a session can have changed.
pub struct Member<'a> {
    pub located: Located<'a>,
    /// Set if the file is another session's transcript, which the fork with this id inherits from.
    pub fork_id: Option<String>,
    pub is_own: bool,
}

impl<'a> Member<'a> {
    pub fn all_of(own: &Located<'a>, with_subagents: bool, job: &JobContext) -> Result<Vec<Self>> {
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

    /// A fork's undo must leave its parent's own repairs alone.
    pub fn may_undo(&self, operation: Operation) -> bool {
        self.fork_id.as_ref().is_none_or(|id| operation.is_of(id))
    }

    /// The operations whose changes are in this file, whoever may undo them. Those reverted by hand are left out.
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

    /// The last reveal that has moved this file, or has begun to.
    pub fn last_moves(&self, records: &[MoveRecord]) -> Result<Option<(MoveRecord, Route)>> {
        let file = &self.located.file;
        let last = MoveRecord::last_of(records, &file.id, &file.path)?;
        Ok(last.filter(|(_, route)| is_same_place(&route.destination, &file.path) || !route.is_complete()))
    }

    /// For `map_err`: adds this file's path to an error, unless it is the session's own.
    pub fn in_file(&self) -> impl Fn(Error) -> Error {
        |error| if self.is_own { error } else { Error::about(&self.located.file.path)(error) }
    }
}
