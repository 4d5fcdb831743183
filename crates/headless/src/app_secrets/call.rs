//! What happens to files with secrets before and after a call of the workbench.

use std::path::Path;

use planck_agent::ToolOutput;
use planck_ai::Content;
use planck_vault::{Format, PLACEHOLDER};
use serde_json::Value;

use super::survey::Depth;
use crate::planck::Core;

pub(crate) struct WatchedCall<'a> {
    core: &'a Core,
    /// A call that names a `.env` file may find or make one that the last search has not seen.
    depth: Depth,
    /// It is a file tool's change of such a file.
    is_edit: bool,
}

impl Core {
    /// Refuses a `write` that would lose a secret. Its path starts from `root`, if there is one.
    pub async fn watch_secrets(
        &self,
        arguments: &Value,
        root: Option<&str>,
    ) -> Result<WatchedCall<'_>, String> {
        let [command, path, content] =
            ["command", "path", "content"].map(|it| arguments[it].as_str());
        let names_dotenv = command.is_some_and(mentions_dotenv)
            || path.is_some_and(|path| Format::of(path.as_ref()) == Some(Format::Dotenv));
        let depth = if names_dotenv { Depth::Tree } else { Depth::Known };
        self.survey(depth).await;
        let mut survey = self.library.app_secrets.survey.lock().await;
        if let Some((given, content)) = path.zip(content)
            && let Ok(real) =
                root.map_or(self.workspace.root(), Path::new).join(given).canonicalize()
            && let Some(why) = survey.objection(&real, content)
        {
            return Err(format!("Not written: {why}. Use edit on the other lines of `{given}`."));
        }
        survey.note_typed(arguments);
        let is_edit = names_dotenv && (content.is_some() || arguments["new_string"].is_string());
        let depth = if names_dotenv { Depth::TreeAfterCall } else { depth };
        Ok(WatchedCall { core: self, depth, is_edit })
    }
}

/// As in `.env.local` or `prod.env`, and not as in the usual code that reads a variable.
fn mentions_dotenv(command: &str) -> bool {
    let is_code = |(before, after): (&str, &str)| {
        ["process", "import.meta", ")"].iter().any(|it| before.ends_with(it))
            || after.starts_with(".environ")
    };
    command.match_indices(".env").any(|(at, _)| !is_code(command.split_at(at)))
}

impl WatchedCall<'_> {
    /// Takes its edits of covers to the real files, and tells the agent of those that were refused.
    pub async fn settle(self, mut output: ToolOutput) -> ToolOutput {
        self.core.survey(self.depth).await;
        let refusals =
            std::mem::take(&mut self.core.library.app_secrets.survey.lock().await.refusals);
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
