//! Tells an agent the date, the system, the state of the checkout, and what its commands may do.

use std::env::consts::{ARCH, OS};
use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use planck_agent::Permission;
use planck_config::{Config, SandboxMode, work_tree_root};
use planck_protocol::git::{self, GitError, ReadStatus, Status, Uncommitted};
use serde_json::Value;

use super::TeamServices;
use crate::text::truncate;

const MAX_STATUS_BYTES: usize = 400;
const MAX_LIST_CHARS: usize = 300;
/// A prompt goes without the checkout's state rather than wait longer for a workbench.
const PATIENCE: Duration = Duration::from_secs(10);

const GIT_RULES: &str = "Commit or push only when asked. Changes that you did not make are the \
    user's: unless asked, never reset --hard, clean, restore, stash, amend, force-push or skip hooks.";
const NO_SANDBOX: &str =
    "Commands have no sandbox: they can change any of the user's files, so keep to the workspace.";

/// For the system prompt of an agent with these tools. `root` names its clone, if it has one.
pub(super) async fn describe(
    services: &TeamServices,
    tools: &[&str],
    root: Option<&str>,
) -> String {
    let (config, has_shell) = (services.project.config(), tools.contains(&"bash"));
    let is_repository = work_tree_root(&services.project.workspace).is_some();
    let mut lines = vec![format!("Today is {}. System: {OS} {ARCH}.", today())];
    lines.extend(has_shell.then(|| sandbox(&config)));
    lines.extend((has_shell || tools.contains(&"web_fetch")).then(|| network(&config)));
    lines.extend(services.vault.instructions(tools));
    if is_repository {
        lines.extend(has_shell.then(|| GIT_RULES.to_owned()));
        lines.extend(status(services, root).await.map(checkout));
    } else if has_shell {
        lines.push("The workspace is not a git repository.".to_owned());
    }
    lines.join("\n")
}

/// A notice if the day has changed, since a system prompt keeps the date that it started with.
/// `known` records the last date that the agent was told.
pub(super) fn date_notice(known: &mut Value) -> Option<String> {
    let today = today();
    let notice = (known["date"] != today).then(|| format!("Today is {today}."));
    known["date"] = today.into();
    notice
}

fn today() -> String {
    Timestamp::now().to_zoned_datetime(TimeZone::system()).strftime("%A %Y-%m-%d").to_string()
}

fn sandbox(config: &Config) -> String {
    if config.sandbox.mode == SandboxMode::Off {
        return NO_SANDBOX.to_owned();
    }
    let places = ["the workspace", "$TMPDIR", "a $HOME of their own"].map(str::to_owned);
    format!(
        "Commands may write only to {}. Secrets show as placeholders: leave them.",
        list(&[&places[..], &config.sandbox.writable].concat())
    )
}

fn network(config: &Config) -> String {
    let reach = match (config.credentials.denies_unmatched(), config.allow_hosts()) {
        (false, []) => "public hosts".to_owned(),
        (false, hosts) => format!("public hosts and {}", list(hosts)),
        (true, []) => "only hosts with credentials".to_owned(),
        (true, hosts) => format!("only hosts with credentials, and {}", list(hosts)),
    };
    format!("An HTTP proxy reaches {reach}; there is no SSH. Report a refusal, do not evade it.")
}

fn list(items: &[String]) -> String {
    truncate(&items.join(", "), MAX_LIST_CHARS)
}

fn checkout(Status { branch, changes }: Status) -> String {
    let mut text = match branch {
        Some(name) => {
            format!("At the start, git was on branch {}", truncate(&name, MAX_LIST_CHARS))
        }
        None => "At the start, git's HEAD was detached".to_owned(),
    };
    match changes {
        None => text.push('.'),
        Some(Uncommitted { lines, more: 0 }) if lines.is_empty() => text += ", with no changes.",
        Some(Uncommitted { lines, more }) => {
            text += ", with these changes:";
            text.extend(lines.iter().flat_map(|line| ["\n", line]));
            if more > 0 {
                let _ = write!(text, "\n({more} more)");
            }
        }
    }
    text
}

/// Git obeys files that agents can write, so it runs in the workbench.
async fn status(services: &TeamServices, root: Option<&str>) -> Option<Status> {
    let main = services.workbench.clone()?;
    let (workbench, permissions) = (main.at(root).ok()?, services.permissions.clone());
    // A task of its own, so that giving up on it leaves no workbench half started.
    let asked = tokio::spawn(async move {
        // Comparing files can run the repository's filters. With no sandbox, those are commands
        // that nobody has approved.
        let may_compare = main.clones_shared_because().await.is_none()
            || permissions.of("bash").await == Permission::Allow;
        let operation = ReadStatus { max_bytes: may_compare.then_some(MAX_STATUS_BYTES) }.into();
        let request = git::Request { repository: ".".into(), timeout: PATIENCE, operation };
        workbench.ask::<Result<Status, GitError>>(git::TOOL, request).await.ok()?.ok()
    });
    tokio::time::timeout(PATIENCE, asked).await.ok()?.ok()?
}
