//! A team of two on `planck-agent` alone: the lead delegates to a counter, which has one tool.
//!
//! It needs a server of OpenAI chat completions, such as Ollama:
//!
//! ```sh
//! cargo run -p planck-agent --example team -- http://localhost:11434 qwen3 "Count: to be or not"
//! ```

use std::error::Error;
use std::sync::Arc;

use planck_agent::{
    AgentSpec, Event, EventKind, ModelChoice, ModelEntry, Record, Resources, Store, Team,
    TeamSetup, Tool, ToolOutput, async_trait, tool,
};
use planck_ai::{Model, Protocol, Provider};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

/// One model for every agent, and one tool.
struct Host(ModelEntry);

#[async_trait]
impl Resources for Host {
    fn model(&self, _: &ModelChoice) -> Result<ModelEntry, String> {
        Ok(self.0.clone())
    }

    fn models(&self) -> Vec<ModelEntry> {
        vec![self.0.clone()]
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        Ok(vec![tool("count_words", "Count the words of a text.", |Text { text }, _| async move {
            ToolOutput::text(text.split_whitespace().count().to_string())
        })])
    }
}

/// Keeps the log in memory. Records are JSON, so a real store can write them anywhere, and start
/// the team from them again later.
struct MemoryStore(Mutex<Vec<Record>>);

#[async_trait]
impl Store for MemoryStore {
    async fn append(&self, records: &[Record], _: &[Event]) -> Result<(), String> {
        self.0.lock().await.extend_from_slice(records);
        Ok(())
    }
}

/// Gives the team `prompt`, and returns the text of the last message once the team is idle.
pub async fn ask(url: &str, model: &str, prompt: &str) -> Result<String, Box<dyn Error>> {
    let provider = Provider::new("local", Protocol::Chat).with_base_url(url)?;
    let host = Host(ModelEntry::new(model, Model::new(provider, model)));

    let lead = AgentSpec::new(AgentSpec::ORCHESTRATOR, "Have the counter do all counting.");
    let mut counter = AgentSpec::new("counter", "Count words with your tool.");
    counter.tools = vec!["count_words".to_owned()];
    let records = Team::founding_records(&[lead, counter], None)?;
    let store = Arc::new(MemoryStore(Mutex::new(records.clone())));

    let mut setup = TeamSetup::new("example", records, store.clone(), Arc::new(host));
    setup.on_event = Box::new(|event| {
        if let EventKind::ToolStart { name, args, .. } = event.kind {
            eprintln!("{name} {args}");
        }
    });
    let team = Team::start(setup)?;
    team.prompt(prompt).await?;
    team.idle().await?;

    let log = store.0.lock().await;
    let last = log.iter().rev().find_map(Record::message).ok_or("the log has no message")?;
    if last.error { Err(last.text.into()) } else { Ok(last.text) }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [url, model, prompt] = &args[..] else { return Err("usage: team URL MODEL PROMPT".into()) };
    println!("{}", ask(url, model, prompt).await?);
    Ok(())
}
