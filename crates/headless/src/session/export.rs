//! A session as one Markdown document.

use std::collections::HashMap;

use planck_agent::{Role, TranscriptMessage};
use planck_config::Error;
use planck_store::MessageQuery;

use super::Session;

impl Session {
    /// Every agent's messages in the order in which they were stored, as Markdown. Reasoning is
    /// left out.
    pub async fn export(&self) -> Result<String, Error> {
        let info = self.info().await?;
        let state = self.state().await?;
        let agents = state.agents.iter().chain(&state.departed);
        let names: HashMap<_, _> = agents.map(|agent| (&agent.id, plain(&agent.name))).collect();
        let mut document = format!(
            "# {}\n\nTeam {}, started {}, cost ${:.4}.\n",
            plain(&info.name),
            plain(&info.team),
            info.created_at,
            state.cost
        );
        let mut query = MessageQuery { after: Some(0), ..MessageQuery::default() };
        loop {
            let page = self.messages(&query).await?;
            let Some(last) = page.last() else { return Ok(document) };
            query.after = Some(last.id);
            for message in page.iter().map(|stored| &stored.message) {
                let agent = names.get(&message.agent_id).unwrap_or(&message.agent_id);
                for block in blocks(message, agent).iter().filter(|block| !block.is_empty()) {
                    document.extend(["\n", block, "\n"]);
                }
            }
        }
    }
}

fn blocks(message: &TranscriptMessage, agent: &str) -> Vec<String> {
    let (text, name) = (message.text.trim_end(), message.name.as_deref().map(plain));
    let mut blocks = match message.role {
        Role::User => {
            vec![format!("## {} to {agent}", name.as_deref().unwrap_or("User")), quoted(text)]
        }
        Role::Assistant => vec![format!("## {agent}"), with_fences_closed(text)],
        Role::Tool => {
            let outcome = if message.error { "Failure" } else { "Result" };
            vec![
                format!("{outcome} of {} for {agent}:", name.unwrap_or_default()),
                fenced("", text),
            ]
        }
        _ => vec![
            format!("{} for {agent}:", if message.error { "Error" } else { "Notice" }),
            quoted(text),
        ],
    };
    blocks
        .extend(message.attachments.iter().map(|file| format!("Attached: {}", plain(&file.name))));
    for call in &message.tool_calls {
        blocks.extend([
            format!("Calls {}:", plain(&call.name)),
            fenced("json", &format!("{:#}", call.args)),
        ]);
    }
    blocks
}

/// On one line, and with no character that Markdown would act on.
fn plain(name: &str) -> String {
    let line = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let escape = |c: char| "\\`*_[]<>#&~|".contains(c).then_some('\\').into_iter().chain([c]);
    line.chars().flat_map(escape).collect()
}

fn quoted(text: &str) -> String {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

/// In a fence that nothing in `text` can close.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// A reply that was cut off inside a code block would take in the rest of the document.
fn with_fences_closed(text: &str) -> String {
    let mut open: Option<&str> = None;
    for line in text.lines() {
        let Some(mark) = ['`', '~'].into_iter().find(|mark| line.trim_start().starts_with(*mark))
        else {
            continue;
        };
        let (fence, rest) =
            line.split_at(line.len() - line.trim_start().trim_start_matches(mark).len());
        open = match open {
            None if fence.trim().len() >= 3 && !rest.contains('`') => Some(fence),
            Some(opening) if fence.trim().starts_with(opening.trim()) && rest.trim().is_empty() => {
                None
            }
            unchanged => unchanged,
        };
    }
    open.map_or_else(|| text.to_owned(), |fence| format!("{text}\n{fence}"))
}
