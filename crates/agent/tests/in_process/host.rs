//! The `Store` and `Resources` of these tests.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_agent::{
    AgentSpec, Event, ModelChoice, ModelEntry, Permission, Record, Resources, Store, Team,
    TeamSetup, Tool, ToolOutput, Worker, async_trait, tool,
};
use planck_ai::{Message, Model, ModelOptions, Protocol, Provider};
use schemars::JsonSchema;
use scripted_model::{Reply, ScriptedModel};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use crate::clock::Clock;

pub const SECRET: &str = "dummy-secret";

type WorkerFactory = Box<dyn Fn(&[Message]) -> Box<dyn Worker> + Send + Sync>;

/// Hosts a team of `lead` and `helper`, each on the model of its own name. The lead has the tools
/// `ask_user` and `deploy`, which needs approval.
pub struct Host {
    pub models: ScriptedModel,
    pub clock: Arc<Clock>,
    /// The model that takes over from the others.
    pub fallback: Option<&'static str>,
    /// Makes the worker that takes the helper's seat.
    pub worker: Option<WorkerFactory>,
    /// If set, a request for instructions is announced here, and never answered.
    pub stalled_instructions: Option<Notify>,
    /// The records, as JSON.
    pub log: Mutex<Vec<String>>,
    /// The length of the log after each write that added to it.
    pub write_ends: Mutex<Vec<usize>>,
    pub disk_is_full: AtomicBool,
    pub deployments: Arc<AtomicUsize>,
    events: watch::Sender<Vec<Value>>,
}

impl Host {
    pub async fn new<const N: usize>(scripts: [(&str, Vec<Reply>); N]) -> Self {
        let mut lead = AgentSpec::new(AgentSpec::ORCHESTRATOR, "Lead.");
        lead.name = "lead".to_owned();
        lead.tools = vec!["ask_user".to_owned(), "deploy".to_owned()];
        let mut helper = AgentSpec::new("helper", "Help.");
        helper.model = ModelChoice::named("helper");
        let records = Team::founding_records(&[lead, helper], Some("lead")).unwrap();
        Self {
            models: ScriptedModel::by_model(scripts).await,
            clock: Arc::default(),
            fallback: None,
            worker: None,
            stalled_instructions: None,
            log: Mutex::new(records.iter().map(|record| json!(record).to_string()).collect()),
            write_ends: Mutex::default(),
            disk_is_full: AtomicBool::new(false),
            deployments: Arc::default(),
            events: watch::Sender::default(),
        }
    }

    /// Starts the team from the log so far.
    pub fn start(self: &Arc<Self>) -> Team {
        let mut setup = TeamSetup::new("test", self.records(), self.clone(), self.clone());
        let host = self.clone();
        setup.on_event = Box::new(move |event| {
            let event = json!(event);
            if event["event"] == "retry" {
                // The request has failed, so time can pass until the next one.
                host.clock.release_one();
            }
            host.events.send_modify(|events| events.push(event));
        });
        Team::start(setup).unwrap()
    }

    /// Stops `team` as a crash would, and starts it again.
    pub async fn restart(self: &Arc<Self>, team: Team) -> Team {
        team.stop().await;
        self.start()
    }

    pub fn records(&self) -> Vec<Record> {
        self.log.lock().unwrap().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The events so far with this name, as JSON.
    pub fn events(&self, name: &str) -> Vec<Value> {
        self.events.borrow().iter().filter(|event| event["event"] == name).cloned().collect()
    }

    /// Waits until there are `count` events with this name, and returns the last of those.
    pub async fn event(&self, name: &str, count: usize) -> Value {
        let mut events = self.events.subscribe();
        let arrival = async {
            while self.events(name).len() < count {
                events.changed().await.unwrap();
            }
        };
        let arrived = tokio::time::timeout(Duration::from_secs(3_600), arrival).await;
        assert!(arrived.is_ok(), "no `{name}` number {count} in {:#?}", self.events.borrow());
        self.events(name).remove(count - 1)
    }

    fn entry(&self, name: &str) -> ModelEntry {
        let provider = Provider::new("scripted", Protocol::Chat).with_base_url(&self.models.url());
        let mut options = ModelOptions::default();
        options.context_window = Some(100_000);
        let model = Model::new(provider.unwrap().through(self.clock.clone()), name);
        ModelEntry::new(name, model.with_options(options))
    }
}

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

#[async_trait]
impl Resources for Host {
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        let mut entry = self.entry(choice.model_id.as_deref().unwrap());
        entry.fallbacks.extend(self.fallback.map(|name| self.entry(name)));
        Ok(entry)
    }

    fn models(&self) -> Vec<ModelEntry> {
        Vec::new()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        let deployments = self.deployments.clone();
        Ok(vec![tool("deploy", "Deploy.", move |_: NoArguments, _| {
            deployments.fetch_add(1, Ordering::SeqCst);
            async { ToolOutput::text("deployed") }
        })])
    }

    /// Offers its worker for every agent. The team must not use it for the lead.
    fn worker(&self, _: &AgentSpec, conversation: &[Message]) -> Option<Box<dyn Worker>> {
        self.worker.as_ref().map(|make| make(conversation))
    }

    async fn instructions(&self, _: &AgentSpec, _: &[&str]) -> String {
        let Some(asked) = &self.stalled_instructions else { return String::new() };
        asked.notify_one();
        std::future::pending().await
    }

    fn is_attended(&self) -> bool {
        true
    }

    async fn permission(&self, tool: &str) -> Permission {
        if tool == "deploy" { Permission::Ask("it is risky".to_owned()) } else { Permission::Allow }
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        text.replace(SECRET, "[secret]").into()
    }
}

#[async_trait]
impl Store for Host {
    async fn append(&self, records: &[Record], _: &[Event]) -> Result<(), String> {
        if self.disk_is_full.load(Ordering::SeqCst) {
            return Err("the disk is full".to_owned());
        }
        let lines = records.iter().map(|record| serde_json::to_string(record).unwrap());
        let mut log = self.log.lock().unwrap();
        log.extend(lines);
        self.write_ends.lock().unwrap().extend((!records.is_empty()).then_some(log.len()));
        Ok(())
    }
}

/// A reply that gives the helper a task and waits for it.
pub fn calls_helper(task: &str) -> Reply {
    scripted_model::calls("call_agent", json!({"agent_id": "helper", "question": task}))
}
