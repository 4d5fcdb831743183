//! Tools that keep an agent's context small and its work on track.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{DELEGATION, FOCUS_TOOLS, Nothing, ORCHESTRATION, on_team, wait_on_team};
use crate::record::{CallOutcome, Entry, Question, TodoItem, TodoStatus};
use crate::team::DelegationRequest;
use crate::{Tool, ToolContext, ToolOutput, ordered, read_only, tool};

const MAX_TODO_ITEMS: usize = 20;
const MAX_TODO_CHARS: usize = 300;
const SUBAGENT_PROMPT: &str = "You do one task for another agent, which sees only your final \
    message. Make that message complete and brief: what you found or did, with paths.";

#[derive(Deserialize, JsonSchema)]
struct Subagent {
    prompt: String,
    agent_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Todo {
    items: Vec<TodoItem>,
}

#[derive(Deserialize, JsonSchema)]
struct Ask {
    question: String,
    options: Option<Vec<String>>,
}

pub(super) fn tools() -> Vec<Arc<dyn Tool>> {
    vec![
        tool(
            "subagent",
            "Have a task done in a fresh context, and get only its result. explore (the \
             default) only reads; general can change things.",
            subagent,
        ),
        read_only(ordered(tool(
            "todo",
            "Replace your checklist for work of several steps. Keep one item in progress.",
            todo,
        ))),
        read_only(tool(
            "compress",
            "Replace your older messages with a summary, when you no longer need their detail.",
            compress,
        )),
        read_only(tool(
            "ask_user",
            "Ask the user something that only they can decide, and wait for the answer.",
            ask_user,
        )),
    ]
}

async fn subagent(Subagent { prompt, agent_type }: Subagent, context: ToolContext) -> CallOutcome {
    let kind = agent_type.unwrap_or_default();
    let (defined, may_change) = match &*kind.trim().to_lowercase() {
        "" | "explore" => (None, false),
        "general" | "general-purpose" => (None, true),
        _ => {
            let unknown = || format!("There is no agent_type `{kind}`. Use explore or general.");
            (Some(context.resources.defined_agent(&kind).await?.ok_or_else(unknown)?), true)
        }
    };
    let (offered, most) = (context.resources.tools().await?, defined.clone().map(|it| it.tools));
    let wanted = move |name: &String| {
        let is_core =
            [DELEGATION, ORCHESTRATION, FOCUS_TOOLS].as_flattened().contains(&name.as_str());
        let tool = offered.iter().find(|tool| tool.spec().name == *name);
        !is_core
            && most.as_ref().is_none_or(|most| most.contains(name))
            && tool.is_some_and(|tool| may_change || tool.is_read_only())
    };
    let mut spec = defined.unwrap_or_default();
    spec.system_prompt = format!("{}\n\n{SUBAGENT_PROMPT}", spec.system_prompt).trim().to_owned();
    wait_on_team(&context, move |team, me, key| {
        team.start_subagent(
            me,
            spec,
            wanted,
            DelegationRequest { text: prompt, call: Some(key), ..DelegationRequest::default() },
        )
    })
    .await
}

async fn todo(Todo { items }: Todo, _: ToolContext) -> ToolOutput {
    let in_progress = items.iter().filter(|item| item.status == TodoStatus::InProgress).count();
    let fits =
        |item: &TodoItem| (1..=MAX_TODO_CHARS).contains(&item.content.trim().chars().count());
    let problem = if items.len() > MAX_TODO_ITEMS {
        format!("A list has at most {MAX_TODO_ITEMS} items; merge some.")
    } else if in_progress > 1 {
        "Only one item can be in_progress.".to_owned()
    } else if !items.iter().all(fits) {
        format!("Each item needs `content` of 1 to {MAX_TODO_CHARS} characters.")
    } else {
        let shown =
            if items.is_empty() { "The list is empty.".to_owned() } else { render_todo(&items) };
        return ToolOutput { effect: Some(Entry::Todo(items)), ..ToolOutput::text(shown) };
    };
    ToolOutput::error(format!("{problem} The list is unchanged."))
}

pub(crate) fn render_todo(items: &[TodoItem]) -> String {
    let lines = items.iter().map(|TodoItem { content, status }| match status {
        TodoStatus::Pending => format!("[ ] {content}"),
        TodoStatus::InProgress => format!("[>] {content}"),
        TodoStatus::Completed => format!("[x] {content}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub(crate) fn has_open_items(items: &[TodoItem]) -> bool {
    items.iter().any(|item| item.status != TodoStatus::Completed)
}

async fn compress(_: Nothing, _: ToolContext) -> ToolOutput {
    ToolOutput {
        effect: Some(Entry::CompactionAsked(true)),
        ..ToolOutput::text("Your older messages are being summarised.")
    }
}

async fn ask_user(Ask { question, options }: Ask, context: ToolContext) -> CallOutcome {
    if question.trim().is_empty() {
        return Err("The question is empty.".to_owned());
    }
    let options = options.unwrap_or_default();
    let for_card = options.iter().fold(question.clone(), |text, option| text + "\n- " + option);
    if on_team(&context, move |team, me| Ok(team.ask_on_card(me, &for_card))).await? {
        return Ok("The bead's card shows your question, and your work is kept.".to_owned());
    }
    if !context.resources.is_attended() {
        return Err("Nobody is there to answer. Decide for yourself and say what you \
            assumed, or stop and say what you need."
            .to_owned());
    }
    wait_on_team(&context, move |team, me, call| {
        team.ask_person(me, Question { call, text: question, options, during: None, link: None })
    })
    .await
}
