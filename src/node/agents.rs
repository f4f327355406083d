//! Exposes the list of agents and their home folders to JavaScript. An `Agent` is passed in both directions as its
//! name.

use std::collections::HashMap;

use napi::bindgen_prelude::{FromNapiValue, ToNapiValue};
use napi::sys::{napi_env, napi_value};
use napi_derive::napi;

use super::path_text;
use crate::agents::{Agent, Environment, Homes};

#[expect(unsafe_code, reason = "napi declares its conversions unsafe")]
impl ToNapiValue for Agent {
    unsafe fn to_napi_value(env: napi_env, agent: Self) -> napi::Result<napi_value> {
        // SAFETY: the caller's guarantees are passed on unchanged.
        unsafe { <&str>::to_napi_value(env, agent.name()) }
    }
}

#[expect(unsafe_code, reason = "napi declares its conversions unsafe")]
impl FromNapiValue for Agent {
    unsafe fn from_napi_value(env: napi_env, value: napi_value) -> napi::Result<Self> {
        // SAFETY: the caller's guarantees are passed on unchanged.
        let name = unsafe { String::from_napi_value(env, value) }?;
        Self::named(&name).ok_or_else(|| napi::Error::new(napi::Status::InvalidArg, "no agent has that name"))
    }
}

#[napi(object, object_from_js = false)]
pub struct AgentProfile {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    /// The name that messages use, such as "Gemini CLI".
    pub title: &'static str,
    /// The environment variables that decide where the agent keeps its sessions.
    pub variables: Vec<&'static str>,
    pub resume: Option<ResumeCommand>,
}

#[napi(object, object_from_js = false)]
pub struct ResumeCommand {
    /// The program and the arguments that come before the session's id.
    pub command: Vec<&'static str>,
    /// The environment variable that points the client at a different home folder.
    pub home_variable: &'static str,
    /// The client finds a session only from the folder that it ran in.
    pub needs_cwd: bool,
}

#[napi(catch_unwind)]
pub fn agents() -> Vec<AgentProfile> {
    let describe = |agent: Agent| {
        let profile = agent.profile();
        AgentProfile {
            format: agent,
            title: profile.title,
            variables: profile.variables.to_vec(),
            resume: profile.resume.as_ref().map(|resume| ResumeCommand {
                command: resume.command.to_vec(),
                home_variable: resume.home_variable,
                needs_cwd: resume.needs_cwd,
            }),
        }
    };
    Agent::ALL.map(describe).into()
}

#[napi(object, object_to_js = false)]
pub struct NamedFolder {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    pub path: String,
}

#[napi(object, object_to_js = false)]
pub struct Folders {
    pub named: Vec<NamedFolder>,
    pub user_home: String,
    pub variables: HashMap<String, String>,
}

impl From<Folders> for Homes {
    fn from(folders: Folders) -> Self {
        Self {
            named: folders.named.into_iter().map(|folder| (folder.format, folder.path.into())).collect(),
            environment: Environment {
                user_home: folders.user_home.into(),
                variables: folders.variables.into_iter().collect(),
            },
        }
    }
}

#[napi(catch_unwind)]
pub fn agent_home(#[napi(ts_arg_type = "import('../index.js').AgentFormat")] agent: Agent, folders: Folders) -> String {
    path_text(&Homes::from(folders).home(agent))
}
