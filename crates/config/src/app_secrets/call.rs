//! Checks files with secrets before and after each call to the workbench.

use std::path::Path;
use std::sync::Arc;

use planck_agent::ToolOutput;
use planck_ai::Content;
use planck_vault::{Format, PLACEHOLDER};
use serde_json::Value;

use super::AppSecrets;
use super::scanner::SearchDepth;
use crate::Config;

pub struct PendingCall<'a> {
    secrets: &'a AppSecrets,
    config: Arc<Config>,
    /// A call that names a `.env` file may read or create one that the last search did not find.
    depth: SearchDepth,
    /// The call is a `write` or `edit` of a `.env` file.
    is_edit: bool,
}

impl AppSecrets {
    /// Refuses a `write` that would lose a secret. A relative path starts from `root`, if set.
    pub async fn before_call(
        &self,
        config: Arc<Config>,
        arguments: &Value,
        root: Option<&str>,
    ) -> Result<PendingCall<'_>, String> {
        let [command, path, content] =
            ["command", "path", "content"].map(|it| arguments[it].as_str());
        let names_dotenv = command.is_some_and(mentions_dotenv)
            || path.is_some_and(|path| Format::of(path.as_ref()) == Some(Format::Dotenv));
        let depth = if names_dotenv { SearchDepth::Tree } else { SearchDepth::Known };
        self.update(depth, config.clone()).await;
        let mut scanner = self.scanner.lock().await;
        if let Some((raw_path, content)) = path.zip(content)
            && let Ok(real) = root.map_or(&*self.root, Path::new).join(raw_path).canonicalize()
            && let Some(why) = scanner.why_write_refused(&real, content)
        {
            return Err(format!(
                "Not written: {why}. Use edit on the other lines of `{raw_path}`."
            ));
        }
        scanner.record_agent_text(arguments);
        let is_edit = names_dotenv && (content.is_some() || arguments["new_string"].is_string());
        let depth = if names_dotenv { SearchDepth::TreeAfterCall } else { depth };
        Ok(PendingCall { secrets: self, config, depth, is_edit })
    }
}

/// True for `.env.local` or `prod.env`, but not for code such as `process.env`.
fn mentions_dotenv(command: &str) -> bool {
    let is_code = |(before, after): (&str, &str)| {
        ["process", "import.meta", ")"].iter().any(|it| before.ends_with(it))
            || after.starts_with(".environ")
    };
    command.match_indices(".env").any(|(at, _)| !is_code(command.split_at(at)))
}

impl PendingCall<'_> {
    /// Applies the call's edits of covers to the real files, and reports refused edits in `output`.
    pub async fn after_call(self, mut output: ToolOutput) -> ToolOutput {
        self.secrets.update(self.depth, self.config).await;
        let refusals = std::mem::take(&mut self.secrets.scanner.lock().await.refusals);
        if !refusals.is_empty() && self.is_edit {
            return ToolOutput::error(refusals.join("\n"));
        }
        let shows_one =
            |part: &Content| matches!(part, Content::Text(it) if it.contains(PLACEHOLDER));
        let explanation = output.content.iter().any(shows_one).then(|| {
            format!(
                "[{PLACEHOLDER}NAME stands for a secret that commands and tools do not get. The \
                 real file has the value: leave the placeholder as it is. If a program needs it, \
                 the user can add a credential rule, or name the file in `readable_paths`.]"
            )
        });
        output.content.extend(refusals.into_iter().chain(explanation).map(Content::Text));
        output
    }
}
