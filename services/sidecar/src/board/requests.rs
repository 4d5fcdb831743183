//! The tool `board`, which no model sees: the harness and the widget work the board through it.
//! Its result is JSON, and so is its failure: `{kind, message}`.

use std::sync::Arc;

use planck_sidecar_kit::{Call, Output, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::backlog::{Backlog, Draft, Edit};
use super::card::Card;
use super::store::{Fault, Result};

const PERSON: &str = "person";
/// Escaped once more, a page still fits in the 16 MiB that rmcp accepts as one message.
const PAGE_BYTES: usize = 6_000_000;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Describe,
    /// Asks for notices of other processes' changes, for the next 90 seconds.
    Watch,
    /// `brief` leaves out the long texts.
    List {
        after: Option<String>,
        #[serde(default)]
        brief: bool,
    },
    Ready {
        after: Option<String>,
    },
    Export {
        after: Option<String>,
    },
    Import {
        jsonl: String,
    },
    Get {
        id: String,
    },
    Create {
        draft: Draft,
    },
    Update {
        id: String,
        edit: Edit,
    },
    Claim {
        id: String,
        actor: String,
    },
    Release {
        id: String,
        actor: String,
    },
    Close {
        id: String,
        actor: String,
        reason: String,
    },
    Delete {
        id: String,
    },
}

pub fn tool(backlog: &Arc<Backlog>) -> Tool {
    let backlog = backlog.clone();
    let run = move |request: Map<String, Value>, call: Call| {
        let backlog = backlog.clone();
        async move {
            match answer(&backlog, request, &call).await {
                Ok(reply) => Output::text(reply),
                Err(fault) => Output::error(json!(fault)),
            }
        }
    };
    Tool::new("board", "Works the board for a person. It is not for models.", run).action()
}

async fn answer(backlog: &Backlog, request: Map<String, Value>, call: &Call) -> Result<String> {
    let request = serde_json::from_value(request.into());
    let request = request.map_err(|error| Fault::Invalid(format!("Bad request: {error}.")))?;
    if sets_check(&request) && !call.may_run {
        return Err(Fault::Invalid("A `check` can be set only through Planck itself.".to_owned()));
    }
    let card = match request {
        Request::Describe => return Ok(json!(backlog.store.describe().await?).to_string()),
        Request::Watch => {
            backlog.watch.renew(&backlog.store, &backlog.widget);
            return Ok(Value::Null.to_string());
        }
        Request::List { after, brief } => {
            let mut cards = backlog.cards().await?;
            cards.iter_mut().filter(|_| brief).for_each(Card::abridge);
            return Ok(page(cards, |card| &card.id, after));
        }
        Request::Ready { after } => {
            let ready = backlog.cards().await?.into_iter().filter(|card| card.ready);
            return Ok(page(ready.collect(), |card| &card.id, after));
        }
        Request::Export { after } => {
            return Ok(page(backlog.store.export().await?, |issue| issue.id(), after));
        }
        Request::Import { jsonl } => {
            return Ok(json!(backlog.import(PERSON, &jsonl).await?).to_string());
        }
        Request::Delete { id } => {
            return backlog.delete(PERSON, &id).await.map(|()| Value::Null.to_string());
        }
        Request::Get { id } => backlog.card(&id).await,
        Request::Create { draft } => backlog.create(PERSON, draft).await,
        Request::Update { id, edit } => backlog.update(PERSON, &id, edit).await,
        Request::Claim { id, actor } => {
            backlog.claim(&actor, &backlog.card(&id).await?, None).await?;
            backlog.card(&id).await
        }
        Request::Release { id, actor } => {
            backlog.release(&actor, &id).await?;
            backlog.card(&id).await
        }
        Request::Close { id, actor, reason } => {
            backlog.close(&actor, &backlog.card(&id).await?, &reason).await?;
            backlog.card(&id).await
        }
    };
    Ok(json!(card?).to_string())
}

/// A client that knows no MCP Apps shows this tool to its model all the same.
fn sets_check(request: &Request) -> bool {
    match request {
        Request::Create { draft } => draft.check.as_ref().is_some_and(|check| !check.is_empty()),
        Request::Update { edit, .. } => edit.check.is_some(),
        Request::Import { .. } => true,
        _ => false,
    }
}

/// `{items, next}`, in the order of ids. `next` is the `after` of the next page, or null.
fn page<T: Serialize>(mut items: Vec<T>, id: impl Fn(&T) -> &str, after: Option<String>) -> String {
    items.retain(|item| Some(id(item)) > after.as_deref());
    items.sort_by(|a, b| id(a).cmp(id(b)));
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for item in &items {
        if bytes >= PAGE_BYTES {
            break;
        }
        let row = serde_json::to_string(item).unwrap_or_default();
        bytes += row.len();
        rows.push(row);
    }
    let next = (rows.len() < items.len()).then(|| id(&items[rows.len() - 1]));
    format!(r#"{{"items":[{}],"next":{}}}"#, rows.join(","), json!(next))
}
