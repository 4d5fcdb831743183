//! `search_web`.

use std::time::Duration;

use planck_sidecar_kit::Tool;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::MAX_PAGE_BYTES;
use super::network::{Network, Route};
use super::text::{shorten, without_tags, words};
use crate::{Settings, blocking, http};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_QUERY_CHARS: usize = 400;
const MAX_RESULTS: usize = 10;
/// The most answers to show, and also the most infoboxes.
const MAX_EXTRAS: usize = 3;
const TITLE_BYTES: usize = 200;
const URL_BYTES: usize = 2_000;
const SNIPPET_BYTES: usize = 400;
const EXTRA_BYTES: usize = 800;
const WAIT: &str = "Try later, or tell the user";
const CHECK_URL: &str = "Ask the user to check SEARXNG_URL";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    query: String,
}

/// The members of these lists differ by version and by engine.
#[derive(Deserialize)]
struct Reply {
    results: Vec<Value>,
    #[serde(default)]
    answers: Vec<Value>,
    #[serde(default)]
    infoboxes: Vec<Value>,
    #[serde(default)]
    unresponsive_engines: Vec<Value>,
}

/// What went wrong with the server, and what to do about it outside the stack.
struct Failure(String, &'static str);

/// The tool, if a SearXNG server is configured.
pub fn tool(settings: &Settings) -> Option<Tool> {
    let endpoint = format!("{}/search", settings.searxng_url.as_ref()?);
    let stack_advice = settings.stack_advice("searxng");
    let description = "Search the web. Gives titles, URLs and snippets.";
    let tool = Tool::new("search_web", description, move |Arguments { query }, call| {
        let (endpoint, stack_advice) = (endpoint.clone(), stack_advice.clone());
        async move {
            let query = literal(&query)?;
            let late = format!("SearXNG did not answer within {} s", TIMEOUT.as_secs());
            let reply = tokio::time::timeout(TIMEOUT, ask(&endpoint, &query)).await;
            let reply = reply.unwrap_or(Err(Failure(late, WAIT)));
            let reply = reply.map_err(|Failure(problem, advice)| {
                let advice = stack_advice.as_deref().unwrap_or(advice);
                format!("The search failed: {problem}. {advice}.")
            })?;
            blocking(move || show(&reply, call.max_bytes)).await
        }
    });
    Some(tool.read_only())
}

/// SearXNG obeys `!engine`, `?engine`, `:language` and `<timeout`, and has no escape for them. In
/// quotes they reach the engines as words.
fn literal(query: &str) -> Result<String, String> {
    if words(query).next().is_none() || query.chars().count() > MAX_QUERY_CHARS {
        return Err(format!("`query` must have 1 to {MAX_QUERY_CHARS} characters. Use keywords."));
    }
    let quoted = words(query).map(|word| {
        let mut signs = word.chars();
        let is_syntax = match (signs.next(), signs.next()) {
            (Some('!'), Some(_)) => true,
            (Some(':' | '?'), Some(second)) => second.is_alphanumeric(),
            (Some('<'), Some(second)) => second.is_numeric(),
            _ => false,
        };
        if is_syntax { format!("\"{word}\"") } else { word.to_owned() }
    });
    Ok(quoted.collect::<Vec<_>>().join(" "))
}

async fn ask(endpoint: &str, query: &str) -> Result<Reply, Failure> {
    let url = Url::parse_with_params(endpoint, [("q", query), ("format", "json")]);
    let url = url.map_err(|error| Failure(format!("its address is bad ({error})"), CHECK_URL))?;
    let down = |cause| Failure(format!("SearXNG is not answering ({cause})"), WAIT);
    let network = Network::new(&Route::to_server(url.host_str()));
    let response = network.get(&url, "*/*").await.map_err(down)?;
    let status = response.status();
    let advice = match status {
        StatusCode::OK => None,
        StatusCode::FORBIDDEN => {
            Some("Ask the user to enable the json format: `search.formats` in its settings.yml")
        }
        StatusCode::TOO_MANY_REQUESTS => Some("Ask the user to turn off its `server.limiter`"),
        _ if status.is_redirection() => {
            Some("Its redirects are never followed. Ask the user to check SEARXNG_URL")
        }
        _ => Some("Try later, or ask the user to check SEARXNG_URL and the server's log"),
    };
    if let Some(advice) = advice {
        return Err(Failure(format!("SearXNG answered {status}"), advice));
    }
    let body = http::body(response, MAX_PAGE_BYTES).await;
    let body = body.map_err(|error| down(http::cause(&error)))?;
    let reply = body.and_then(|body| serde_json::from_slice(&body).ok());
    reply.ok_or(Failure("the reply is not a list of results".to_owned(), CHECK_URL))
}

fn show(reply: &Reply, max_bytes: usize) -> Result<String, String> {
    let failures = reply.unresponsive_engines.iter();
    let failures = failures.map(|pair| format!("{} ({})", text(&pair[0]), text(&pair[1])));
    let failures =
        shorten(&failures.collect::<Vec<_>>().join(", "), EXTRA_BYTES.min(max_bytes / 3));
    let entries: Vec<_> = (reply.answers.iter().filter_map(answer).take(MAX_EXTRAS))
        .chain(reply.infoboxes.iter().take(MAX_EXTRAS).map(infobox))
        .chain(reply.results.iter().filter_map(result).take(MAX_RESULTS))
        .collect();
    let note = match (entries.is_empty(), failures.is_empty()) {
        (true, true) => return Ok("Nothing found. Try other or fewer words.".to_owned()),
        (true, false) => {
            return Err(format!(
                "The search failed, so there may well be matches. No engine gave a result, and \
                 these failed: {failures}. Try later, or fetch a page that you know."
            ));
        }
        (false, true) => String::new(),
        (false, false) => format!("[Some engines failed, so results may be missing: {failures}.]"),
    };
    let (mut shown, room) = (String::new(), max_bytes.saturating_sub(note.len() + 2));
    for entry in entries {
        if shown.is_empty() && entry.len() > room {
            shown = shorten(&entry, room) + "\n\n";
        } else if shown.len() + entry.len() <= room {
            shown += &(entry + "\n\n");
        }
    }
    Ok((shown + &note).trim_end().to_owned())
}

fn result(result: &Value) -> Option<String> {
    let url = result["url"].as_str()?;
    // A title is plain text, as in `Vec<T> in std`.
    let title = shorten(text(&result["title"]), TITLE_BYTES);
    Some(lines([title, shorten(url, URL_BYTES), snippet(&result["content"], SNIPPET_BYTES)]))
}

/// A text in older versions, and an object in newer ones.
fn answer(answer: &Value) -> Option<String> {
    let words = shorten(answer.as_str().or(answer["answer"].as_str())?, EXTRA_BYTES);
    Some(lines([format!("Answer: {words}"), shorten(text(&answer["url"]), URL_BYTES)]))
}

fn infobox(infobox: &Value) -> String {
    let url = infobox["urls"][0]["url"].as_str().unwrap_or(text(&infobox["id"]));
    let title = format!("Infobox: {}", shorten(text(&infobox["infobox"]), TITLE_BYTES));
    lines([title, shorten(url, URL_BYTES), snippet(&infobox["content"], EXTRA_BYTES)])
}

/// Some engines give HTML and others plain text, where `Vec<T>` must not be taken for a tag.
fn snippet(content: &Value, max_bytes: usize) -> String {
    let content = text(content);
    let is_html = ["</", "<br", "<p>", "<img "].iter().any(|sign| content.contains(sign));
    let html = if is_html { content.to_owned() } else { content.replace('<', "&lt;") };
    shorten(&without_tags(&html), max_bytes)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn lines<const N: usize>(lines: [String; N]) -> String {
    lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
