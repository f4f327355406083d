//! Exposes the list of agents and their home folders to JavaScript.

use napi_derive::napi;

use super::path_text;
use crate::agents::{Agent, Homes};

#[napi(object, object_from_js = false)]
pub struct AgentProfile {
    pub format: Agent,
    /// The name that messages use, such as "Gemini CLI".
    pub title: &'static str,
    /// The environment variables that decide where the agent keeps its sessions.
    pub variables: Vec<&'static str>,
}

#[napi(catch_unwind)]
pub fn agents() -> Vec<AgentProfile> {
    let describe =
        |format: Agent| AgentProfile { format, title: format.title(), variables: format.profile().variables.to_vec() };
    Agent::ALL.map(describe).into()
}

#[napi(catch_unwind)]
pub fn agent_home(agent: Agent, homes: Homes) -> String {
    path_text(&homes.home(agent))
}
