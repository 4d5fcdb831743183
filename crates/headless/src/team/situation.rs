//! Tells an agent the date, the system, the state of the checkout, and what its commands may do.

use std::env::consts::{ARCH, OS};
use std::fmt::Write;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use planck_agent::Permission;
use planck_config::{Config, work_tree_root};
use planck_protocol::git::{Status, Uncommitted};
use serde_json::Value;

use super::TeamServices;
use crate::text::truncate;

const MAX_LIST_CHARS: usize = 300;
/// A prompt goes without a fact rather than wait longer for a workbench.
const PATIENCE: Duration = Duration::from_secs(10);

const GIT_RULES: &str = "Commit or push only when asked. Changes that you did not make are someone's \
    work: unless asked, never reset --hard, clean, restore, stash, amend, force-push or skip hooks.";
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
    let workbench = services.workbench.clone().filter(|_| has_shell);
    let asked = workbench.map(|it| patiently(async move { it.confines_commands().await }));
    let is_confined = OptionFuture::from(asked).await.flatten();
    let mut lines = vec![format!("Today is {}. System: {OS} {ARCH}.", today())];
    lines.extend(is_confined.map(|it| if it { sandbox(&config) } else { NO_SANDBOX.to_owned() }));
    lines.extend(network(&config, tools, is_confined == Some(true)));
    lines.extend(services.vault.instructions(tools));
    if is_repository {
        lines.extend(has_shell.then(|| GIT_RULES.to_owned()));
        // A teammate keeps this prompt when a worker calls it into a clone, so it names the place.
        let place = root.map_or("the user's checkout", |_| "your clone");
        lines.extend(status(services, root).await.map(|status| checkout(place, status)));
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
    let places = ["the workspace", "$TMPDIR", "a $HOME of their own"].map(str::to_owned);
    format!(
        "Commands may write only to {}. Secrets show as placeholders or masks: leave them.",
        list(&[&places[..], &config.sandbox.writable].concat())
    )
}

fn network(config: &Config, tools: &[&str], has_confined_shell: bool) -> Option<String> {
    let credentials = &config.credentials;
    let (route, limit) = match has_confined_shell {
        true => ("An HTTP proxy", "; there is no SSH"),
        false if tools.contains(&"bash") && credentials.needs_proxy() => ("An HTTP proxy", ""),
        false if tools.contains(&"web_fetch") => ("web_fetch", ""),
        false => return None,
    };
    let (reach, others) = match credentials.denies_unmatched() {
        true => (
            "only hosts with credentials",
            [config.allow_hosts(), credentials.mirror_hosts()].concat(),
        ),
        // agent-vault has its own list of private addresses.
        false if credentials.remote.is_some() => ("public hosts", Vec::new()),
        false => ("public hosts", config.allow_hosts().to_vec()),
    };
    let others = if others.is_empty() { String::new() } else { format!(" and {}", list(&others)) };
    Some(format!("{route} reaches {reach}{others}{limit}. Report a refusal, do not evade it."))
}

fn list(items: &[String]) -> String {
    truncate(&items.join(", "), MAX_LIST_CHARS)
}

/// It is read again after compaction, when it lists the agent's own changes too.
fn checkout(place: &str, Status { branch, changes }: Status) -> String {
    let head = branch.map_or("at a detached HEAD".to_owned(), |name| {
        format!("on branch {}", truncate(&name, MAX_LIST_CHARS))
    });
    let mut text = format!("When last checked, {place} was {head}");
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
    patiently(async move {
        let may_run_unconfined =
            !main.confines_commands().await? && permissions.of("bash").await == Permission::Allow;
        workbench.git_status(may_run_unconfined).await
    })
    .await
}

/// Asks in a task of its own, so that giving up leaves no workbench half started.
async fn patiently<T: Send + 'static>(
    question: impl Future<Output = Option<T>> + Send + 'static,
) -> Option<T> {
    tokio::time::timeout(PATIENCE, tokio::spawn(question)).await.ok()?.ok()?
}
