//! Answers the requests of the harness and the kanban, which come through a tool that no model sees.

use std::sync::Arc;

use planck_protocol::board::{self, Bead, BoardError, BoardService, Page, Reply, Request};
use planck_sidecar_kit::{Call, Output, Tool};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::history;
use super::service::Service;
use super::store::Result;

/// The actor of a request that names none.
const PERSON: &str = "person";
/// Small enough that a page, escaped again as a JSON string, fits in rmcp's 16 MiB limit for a
/// message.
const PAGE_BYTES: usize = 6_000_000;

pub fn tool(service: &Arc<Service>) -> Tool {
    let service = service.clone();
    let run = move |arguments: Map<String, Value>, call: Call| {
        let service = service.clone();
        async move {
            let answer = async {
                let mut request = parse(arguments)?;
                // Only Planck says that its caller may run commands.
                if !call.may_run {
                    service.restrict(&mut request).await?;
                }
                service.handle(request).await
            };
            answer.await.map_or_else(|error| Output::error(json!(error)), Output::text)
        }
    };
    Tool::new(board::TOOL, "Works the board for a person. It is not for models.", run).action()
}

fn parse(arguments: Map<String, Value>) -> Result<Request> {
    serde_json::from_value(arguments.into())
        .map_err(|error| BoardError::Invalid(format!("Bad request: {error}.")))
}

impl BoardService for Service {
    fn answer(&self, request: Request) -> Reply<'_> {
        Box::pin(self.handle(request))
    }
}

impl Service {
    async fn handle(&self, request: Request) -> Result<String> {
        let or_person = |actor: Option<String>| actor.unwrap_or_else(|| PERSON.to_owned());
        Ok(match request {
            Request::Describe => to_json(self.store.describe().await?),
            Request::Watch => {
                self.watch.renew(&self.store, &self.kanban);
                Value::Null.to_string()
            }
            Request::List { after, brief } => {
                let mut beads = self.beads().await?;
                beads.iter_mut().filter(|_| brief).for_each(drop_long_texts);
                page(beads, |bead| &bead.id, after)
            }
            Request::Ready { after } => {
                let mut beads = self.beads().await?;
                beads.retain(|bead| bead.ready);
                page(beads, |bead| &bead.id, after)
            }
            Request::Export { after } => page(self.store.export().await?, |it| it.id(), after),
            Request::Import { jsonl } => to_json(self.import(PERSON, &jsonl).await?),
            Request::Get { id } => to_json(self.bead(&id).await?),
            Request::Create { draft, actor } => {
                to_json(self.create(&or_person(actor), draft).await?)
            }
            Request::Update { id, edit, actor } => {
                to_json(self.update(&or_person(actor), &id, *edit).await?)
            }
            Request::Claim { id, actor, take_from, by } => {
                to_json(self.claim(&actor, &id, take_from.as_deref(), by.as_deref()).await?)
            }
            Request::Release { id, actor } => to_json(self.release(&actor, &id).await?),
            Request::Close { id, actor, reason } => {
                to_json(self.close(&actor, &id, &reason).await?)
            }
            Request::Delete { id, actor } => {
                self.delete(&or_person(actor), &id).await?;
                Value::Null.to_string()
            }
            Request::Comments { id } => to_json(self.comments(&id).await?),
            Request::Comment { id, text, actor } => {
                to_json(self.comment(&or_person(actor), &id, text).await?)
            }
            Request::History { id } => to_json(history::read(&self.issue(&id).await?)),
        })
    }
}

fn to_json(answer: impl Serialize) -> String {
    serde_json::to_string(&answer).unwrap_or_default()
}

fn drop_long_texts(bead: &mut Bead) {
    bead.description.clear();
    bead.notes.clear();
    bead.design.clear();
    bead.acceptance_criteria.clear();
    let runs = bead.work.proof.iter_mut().flat_map(|proof| &mut proof.runs);
    runs.for_each(|run| run.output.clear());
}

/// The JSON of the page that starts after the id `after`.
fn page<T: Serialize>(mut all: Vec<T>, id: impl Fn(&T) -> &str, after: Option<String>) -> String {
    all.retain(|item| Some(id(item)) > after.as_deref());
    all.sort_by(|a, b| id(a).cmp(id(b)));
    let mut items = Vec::new();
    let mut bytes = 0;
    for item in &all {
        if bytes >= PAGE_BYTES {
            break;
        }
        let json = serde_json::value::to_raw_value(item).unwrap_or_default();
        bytes += json.get().len();
        items.push(json);
    }
    let next = (items.len() < all.len()).then(|| id(&all[items.len() - 1]).to_owned());
    to_json(Page { items, next })
}
