//! Keeps the workbench from what an agent must not have.

mod advice;
mod bubblewrap;
mod cell;
mod cookie;
mod folder;
mod gateway;
mod git;
#[cfg(target_os = "linux")]
mod landlock;
mod launch;
mod layout;
mod mirror;
mod network;
mod promises;
mod toolchains;
mod watch;

use std::path::PathBuf;

pub(crate) use cell::Cell;
pub(crate) use launch::{Launched, Launcher, launch};
pub(crate) use layout::written_path;
pub(crate) use mirror::is_dotenv;
pub(crate) use toolchains::{find_program, safe_path};

use crate::planck::Core;

#[derive(Clone, PartialEq)]
pub(crate) enum Mechanism {
    /// With its program.
    Bubblewrap(PathBuf),
    /// With the kernel's version of it, and why bubblewrap is not used.
    Landlock(u8, String),
    /// Only the file tools are held in, for this reason.
    Unavailable(String),
    Off,
}

impl Core {
    /// Why nothing confines commands here, though the configuration asks for it.
    pub async fn unconfined_because(&self) -> Option<String> {
        // A workbench that cannot start runs no command.
        match &self.workbench.as_ref()?.cell().await.ok()?.mechanism {
            Mechanism::Unavailable(why) => Some(format!("commands cannot be confined here: {why}")),
            _ => None,
        }
    }

    /// What an agent with these tools is told of its confinement.
    pub fn confinement_instructions(&self, tools: &[&str]) -> Option<String> {
        let config = self.library.current().config.clone();
        let hosts: Vec<_> =
            config.credentials.rules().iter().map(|rule| rule.host.clone()).collect();
        (!hosts.is_empty() && (tools.contains(&"bash") || tools.contains(&"web_fetch"))).then(
            || {
                format!(
                    "A proxy adds the user's credentials to your requests to: {}",
                    hosts.join(", ")
                )
            },
        )
    }
}
