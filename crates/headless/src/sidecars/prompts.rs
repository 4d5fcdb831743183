//! The servers' prompts, which a person types as `/SERVER:PROMPT ARGUMENTS`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use planck_ai::{Content, Image};
use planck_config::{BUNDLED, Error};
use planck_sandbox::mcp;
use rmcp::model::{
    CallToolResult, ClientRequest, CompletionContext, GetPromptRequest, GetPromptRequestParams,
    Role, ServerResult,
};
use serde_json::Value;
use tokio::time::timeout;

use super::Sidecars;
use super::catalog::ListedPrompt;
use super::client::Job;
use super::connection::CallError;
use super::handle::SidecarHandle;
use super::supervisor::Sidecar;
use crate::text::truncate;

/// A person waits for these while typing.
const TYPING_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DESCRIPTION_CHARS: usize = 200;
const MAX_COMPLETIONS: usize = 100;

/// A value for the argument that is being typed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArgumentCompletion {
    /// What replaces the last word.
    pub text: String,
    /// The argument's name.
    pub argument: String,
}

impl Sidecars {
    /// The name and description of each prompt, of the servers that start soon enough.
    pub async fn prompt_commands(&self) -> Vec<(String, String)> {
        let mut servers = self.configured();
        servers.retain(|sidecar| sidecar.name != BUNDLED);
        let _ = timeout(TYPING_TIMEOUT, join_all(servers.iter().map(Sidecar::ready))).await;
        let commands = servers.iter().flat_map(|sidecar| {
            sidecar.prompts().into_iter().map(|prompt| {
                let about = prompt.description.as_ref().or(prompt.title.as_ref());
                let about = truncate(about.map_or("", |text| text.trim()), MAX_DESCRIPTION_CHARS);
                let description =
                    format!("{} ({})", about.replace('\n', " "), usage(sidecar, &prompt));
                (command(sidecar, &prompt), sidecar.config.secrets.mask(description.trim()))
            })
        });
        commands.collect()
    }

    /// The text and images that `typed` stands for. None if it names no server.
    pub async fn expand_prompt(
        self: &Arc<Self>,
        typed: &str,
    ) -> Result<Option<(String, Vec<Image>)>, Error> {
        let (name, rest) = split_word(typed.trim());
        let Some(sidecar) = self.server_named_in(name) else { return Ok(None) };
        let failure = |fault| SidecarHandle::new(self, &sidecar.name).failure(fault);
        let job = &Job::new(sidecar.config.timeout, None);
        sidecar.ask_until(&job.deadline, true, |_| async { Ok(()) }).await.map_err(failure)?;
        let prompt = find(&sidecar, name).await.ok_or_else(|| {
            Error::Invalid(format!("there is no `{name:.200}`; /help lists the commands"))
        })?;
        let (given, rest) = parse(&prompt, rest);
        let mut required = prompt.arguments().iter().filter(|it| it.required == Some(true));
        if let Some(missing) = required.find(|it| !given.contains_key(&it.name)) {
            let (missing, usage) = (&missing.name, usage(&sidecar, &prompt));
            return Err(Error::Invalid(format!("`{missing}` is missing; type {usage}")));
        }
        let given = given.into_iter().map(|(name, value)| (name, Value::from(value))).collect();
        let params = GetPromptRequestParams::new(&prompt.name).with_arguments(given);
        let request = &ClientRequest::GetPromptRequest(GetPromptRequest::new(params));
        let answer = sidecar.ask_until(&job.deadline, true, |connection| async move {
            connection.request(request.clone(), job).await
        });
        let (text, images) = render(answer.await.map_err(failure)?).map_err(failure)?;
        Ok(Some((
            format!("{}\n\n{rest}", sidecar.config.secrets.mask(&text)).trim().into(),
            images,
        )))
    }

    /// What the server suggests for the last word of `typed`.
    pub async fn complete_argument(&self, typed: &str) -> Option<Vec<ArgumentCompletion>> {
        let (before, word) = typed.rsplit_once(char::is_whitespace)?;
        let (name, earlier) = split_word(before.trim());
        let sidecar = self.server_named_in(name)?;
        let prompt = &timeout(TYPING_TIMEOUT, find(&sidecar, name)).await.ok()??;
        let (given, _) = &parse(prompt, earlier);
        let (argument, start) = next_argument(prompt, given, word)?;
        let values = sidecar.ask(TYPING_TIMEOUT, false, |connection| async move {
            let context = Some(CompletionContext::with_arguments(given.clone()));
            let peer = &connection.peer;
            connection
                .answer(peer.complete_prompt_argument(&prompt.name, argument, start, context))
                .await
        });
        let values = values.await.ok()?.values.into_iter().take(MAX_COMPLETIONS);
        let label = &word[..word.len() - start.len()];
        let completion = |value: String| {
            let quote = if value.contains(char::is_whitespace) { "\"" } else { "" };
            let text = sidecar.config.secrets.mask(&format!("{label}{quote}{value}{quote}"));
            ArgumentCompletion { text, argument: argument.to_owned() }
        };
        Some(values.map(completion).collect())
    }

    fn server_named_in(&self, word: &str) -> Option<Arc<Sidecar>> {
        let name = word.strip_prefix('/').filter(|name| name.contains(':'))?;
        let is_named = |it: &Arc<Sidecar>| name.starts_with(&format!("{}:", one_word(&it.name)));
        self.configured().into_iter().filter(is_named).max_by_key(|it| it.name.len())
    }
}

async fn find(sidecar: &Arc<Sidecar>, word: &str) -> Option<ListedPrompt> {
    sidecar.ready().await;
    sidecar.prompts().into_iter().find(|prompt| command(sidecar, prompt) == word[1..])
}

fn one_word(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || c.is_control(), "-")
}

fn command(sidecar: &Sidecar, prompt: &ListedPrompt) -> String {
    one_word(&format!("{}:{}", sidecar.name, prompt.name))
}

fn usage(sidecar: &Sidecar, prompt: &ListedPrompt) -> String {
    let arguments = prompt.arguments().iter().map(|argument| match argument.required {
        Some(true) => format!(" {}", argument.name),
        _ => format!(" [{}]", argument.name),
    });
    format!("/{}{}", command(sidecar, prompt), String::from_iter(arguments))
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// The argument that `text` starts to give, by `name=` or by its place, and the text of its value.
fn next_argument<'a>(
    prompt: &'a ListedPrompt,
    given: &HashMap<String, String>,
    text: &'a str,
) -> Option<(&'a str, &'a str)> {
    let names = || prompt.arguments().iter().map(|argument| argument.name.as_str());
    let named = text.split_once('=').filter(|(name, _)| names().any(|known| known == *name));
    named.or_else(|| Some((names().find(|name| !given.contains_key(*name))?, text)))
}

/// The arguments, and the text that is left over. A value is a word or a quotation, and the last
/// that is missing takes all the rest.
fn parse<'a>(prompt: &'a ListedPrompt, mut rest: &'a str) -> (HashMap<String, String>, &'a str) {
    let mut given = HashMap::new();
    while let Some((name, text)) = next_argument(prompt, &given, rest).filter(|_| !rest.is_empty())
    {
        let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''));
        let quoted = quote.and_then(|quote| text[1..].split_once(quote));
        let is_last = given.len() + 1 == prompt.arguments().len();
        let (value, after) = match quoted {
            Some((value, after)) if !is_last || after.is_empty() => (value, after),
            _ if is_last => (text, ""),
            _ => split_word(text),
        };
        given.insert(name.to_owned(), value.to_owned());
        rest = after.trim_start();
    }
    (given, rest)
}

/// As one message of the person's. If the prompt has words for the assistant too, each part is
/// labelled with its speaker.
fn render(answer: ServerResult) -> Result<(String, Vec<Image>), CallError> {
    let ServerResult::GetPromptResult(prompt) = answer else {
        return Err(CallError::Refused("its answer is no prompt".to_owned()));
    };
    let is_dialogue = prompt.messages.iter().any(|message| message.role == Role::Assistant);
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for message in prompt.messages {
        let speaker = match message.role {
            Role::Assistant => "[Assistant]\n",
            _ if is_dialogue => "[User]\n",
            _ => "",
        };
        for part in mcp::output(CallToolResult::success(vec![message.content]), true).content {
            match part {
                Content::Image(image) => images.push(image),
                text => parts.push(format!("{speaker}{}", Content::to_text(&[text]))),
            }
        }
    }
    Ok((parts.join("\n\n"), images))
}
