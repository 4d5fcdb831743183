//! Who asked for something.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who sent a prompt, an answer, a decision or any other command. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Actor {
    /// A person, through the page, the HTTP API, the command line or a host program.
    Person {
        /// Absent for the owner of the workspace.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    /// An agent outside the team, such as a client of Planck's MCP server.
    Agent {
        /// What it calls itself.
        name: String,
    },
    /// A schedule that came due.
    Schedule {
        /// The schedule's name.
        name: String,
    },
    /// Planck itself, as when it reports the end of a background command.
    Harness,
}

impl Actor {
    /// The owner of the workspace.
    pub const OWNER: Self = Self::Person { name: None };
}

/// The name under which it signs on the board.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Person { name: None } => "person",
            Self::Person { name: Some(name) } | Self::Agent { name } | Self::Schedule { name } => {
                name
            }
            Self::Harness => "planck",
        })
    }
}
