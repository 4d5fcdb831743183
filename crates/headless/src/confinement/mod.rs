//! Keeps the workbench from what an agent must not have.

mod advice;
mod bubblewrap;
mod cell;
mod container;
mod cookie;
mod folder;
mod gateway;
mod git;
#[cfg(target_os = "linux")]
mod landlock;
mod launch;
mod layout;
mod mirror;
mod mounts;
mod network;
mod promises;
mod routes;
mod toolchains;
mod watch;

use std::path::PathBuf;

pub(crate) use cell::Cell;
pub(crate) use git::{common_folder, top_of};
pub(crate) use launch::{Launched, Launcher, attach, launch};
pub(crate) use layout::{home_of, written_path};
pub(crate) use mounts::prepare;
pub(crate) use planck_vault::is_dotenv;
pub(crate) use toolchains::{find_program, safe_path};

use self::container::Container;
use crate::planck::Core;
use crate::stack::REINSTALL;

#[derive(Clone, PartialEq)]
pub(crate) enum Mechanism {
    /// With its program.
    Bubblewrap(PathBuf),
    /// With the kernel's version of it, and why bubblewrap is not used.
    Landlock(u8, String),
    /// The stack's.
    Container(Container),
    /// Only the file tools are held in, for this reason.
    Unavailable(String),
    Off,
}

impl Mechanism {
    fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_) | Self::Container(_))
    }
}

impl Core {
    /// Why nothing confines commands here, though the configuration asks for it.
    pub async fn unconfined_because(&self) -> Option<String> {
        // A workbench that cannot start runs no command.
        let cell = self.workbench.as_ref()?.cell_of_next_call().await.ok()?;
        match &cell.mechanism {
            Mechanism::Unavailable(why) => Some(format!("commands cannot be confined here: {why}")),
            _ => cell.unguarded().first().map(|path| {
                format!("the workbench's container does not guard {}; {REINSTALL}", path.display())
            }),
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
