//! Changes to teams, skills, commands and agents that an agent has written, and that wait for a
//! person.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use planck_agent::Caller;
use planck_vault::is_dotenv;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::editable::EditableFile;
use crate::{Error, TeamDefinition, Workspace, files, private, sha256_hex};

const MAX_WAITING: usize = 100;
const MAX_BYTES: usize = 100_000;

/// A file that an agent would like to have in `.planck`, `.claude` or `.agents`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Proposal {
    /// Changes with its content, so that accepting it accepts just what was shown.
    pub id: String,
    /// Relative to the workspace.
    pub path: String,
    /// The name of the agent that wrote it.
    pub agent: String,
    /// That agent's session.
    pub session: String,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// The change, as a unified diff.
    pub diff: String,
}

/// A stored format. There is at most one proposal for each path.
#[derive(Serialize, Deserialize)]
struct Stored {
    path: String,
    /// What the file held; empty if there was none.
    before: String,
    after: String,
    agent: String,
    session: String,
    created_at: String,
    /// It is a skill from `write_skill`, whose versions are kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_learned: bool,
}

impl Stored {
    fn id(&self) -> String {
        sha256_hex(serde_json::json!([self.path, self.before, self.after]).to_string().as_bytes())
            [..16]
            .to_owned()
    }

    fn into_proposal(self) -> Proposal {
        let (id, Self { path, before, after, agent, session, created_at, .. }) = (self.id(), self);
        let from = if before.is_empty() { "/dev/null" } else { &path };
        let diff =
            TextDiff::from_lines(&before, &after).unified_diff().header(from, &path).to_string();
        Proposal { id, path, agent, session, created_at, diff }
    }
}

impl Workspace {
    /// What agents have proposed, oldest first.
    pub fn proposals(&self) -> Vec<Proposal> {
        self.stored_proposals().into_iter().map(Stored::into_proposal).collect()
    }

    /// Writes a proposal's file, unless that has changed since.
    pub fn accept_proposal(&self, id: &str) -> Result<(), Error> {
        // Take the locks in the same order as `write_skill`.
        let _lock = (self.lock_skills()?, self.lock_proposals()?);
        let proposal = self.proposal(id)?;
        let file = self.proposed_file(&self.root().join(&proposal.path))?;
        if file.text() != proposal.before {
            return Err(Error::InUse(format!(
                "{} has changed since this was proposed; reject it, and have it proposed anew",
                proposal.path
            )));
        }
        let folder = proposal.path.split('/').next().unwrap_or_default();
        let makes_folder = !self.root().join(folder).exists();
        match proposal.path.rsplit('/').nth(1).filter(|_| proposal.is_learned) {
            Some(skill) => self.save_learned_skill(skill, &proposal.after)?,
            None => file.save(&proposal.after)?,
        }
        if makes_folder {
            self.release(folder)?;
        }
        self.forget(&proposal)
    }

    /// Drops a proposal.
    pub fn reject_proposal(&self, id: &str) -> Result<(), Error> {
        let _lock = self.lock_proposals()?;
        self.forget(&self.proposal(id)?)
    }

    /// Whether an agent's write to this absolute path is a proposal.
    #[doc(hidden)]
    pub fn takes_proposal(&self, target: &Path) -> bool {
        let folders = self.project_folders();
        let inside = folders.iter().find_map(|folder| target.strip_prefix(folder).ok());
        let names = Vec::from_iter(inside.into_iter().flatten());
        let is_library = match names.first().and_then(|name| name.to_str()) {
            Some("teams") => names.len() > 2 && target.starts_with(self.planck_dir()),
            Some("skills") => names.len() > 2,
            Some("commands" | "agents") => {
                names.len() > 2 || target.extension() == Some("md".as_ref())
            }
            _ => false,
        };
        is_library && !names.iter().any(|name| is_dotenv(name) || *name == ".git")
    }

    /// Saves a proposal and returns its id. `change` gets the last proposed text, or else the
    /// file's.
    #[doc(hidden)]
    pub fn propose(
        &self,
        target: &Path,
        caller: &Caller,
        is_learned: bool,
        change: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<String, String> {
        let _lock = self.lock_proposals().map_err(|error| error.to_string())?;
        let path =
            target.strip_prefix(self.root()).unwrap_or(target).to_string_lossy().into_owned();
        let before = self.proposed_file(target).map_err(|error| error.to_string())?.text();
        let waiting = self.stored_proposals();
        let earlier = waiting.iter().find(|proposal| proposal.path == path);
        let base = earlier.filter(|earlier| earlier.before == before).map(|earlier| &earlier.after);
        let after = change(base.unwrap_or(&before))?;
        if after.len() > MAX_BYTES {
            return Err("a proposed file has at most 100 KB".into());
        } else if earlier.is_none() && waiting.len() >= MAX_WAITING {
            return Err(format!("{MAX_WAITING} proposals are waiting already"));
        } else if path.chars().chain(after.chars()).any(is_invisible) || path.contains(['\n', '\t'])
        {
            return Err(
                "it has control or invisible characters, which a person could not review".into()
            );
        } else if after == before && earlier.is_none() {
            return Err("the file says just that already".into());
        } else if target.ends_with("TEAM.json") {
            TeamDefinition::check(path.as_ref(), &after).map_err(|error| error.message)?;
        }
        let (agent, session) = (caller.name.clone(), caller.session.clone());
        let stored = Stored {
            path,
            before,
            after,
            agent,
            session,
            created_at: format!("{:.0}", jiff::Timestamp::now()),
            is_learned,
        };
        let json = serde_json::to_string(&stored).map_err(|error| error.to_string())?;
        private::save(&self.proposal_file(&stored), &json).map_err(|error| error.to_string())?;
        Ok(stored.id())
    }

    /// Refuses links, through which a person would approve one path and change another.
    fn proposed_file(&self, target: &Path) -> Result<EditableFile, Error> {
        files::refuse_links(self.root(), target).map_err(Error::Invalid)?;
        EditableFile::open(self, target)
    }

    fn proposal(&self, id: &str) -> Result<Stored, Error> {
        let found = self.stored_proposals().into_iter().find(|proposal| proposal.id() == id);
        found.ok_or_else(|| {
            Error::NotFound(format!("no proposal `{id}` is waiting; it may have been replaced"))
        })
    }

    fn stored_proposals(&self) -> Vec<Stored> {
        let entries =
            fs::read_dir(self.state_dir().join("proposals")).into_iter().flatten().flatten();
        let files = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("json".as_ref()));
        let mut stored: Vec<Stored> =
            files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect();
        stored.sort_by(|a, b| (&a.created_at, &a.path).cmp(&(&b.created_at, &b.path)));
        stored
    }

    fn forget(&self, proposal: &Stored) -> Result<(), Error> {
        match fs::remove_file(self.proposal_file(proposal)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::Storage(error.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn proposal_file(&self, proposal: &Stored) -> PathBuf {
        self.state_dir()
            .join(format!("proposals/{}.json", &sha256_hex(proposal.path.as_bytes())[..16]))
    }

    fn lock_proposals(&self) -> Result<fs::File, Error> {
        private::lock(&self.state_dir().join("locks/proposals"))
    }
}

/// Characters that models read but people cannot see. Joiners are allowed, as emoji and several
/// scripts need them.
fn is_invisible(c: char) -> bool {
    c.is_control() && !"\n\t".contains(c)
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}')
}
