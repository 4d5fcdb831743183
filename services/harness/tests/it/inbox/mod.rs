//! The inbox, the workspace's switch of autopilot, and what the webhook hears of both.

mod browser;
mod delivery;
mod items;
mod notifications;
pub mod receiver;
mod switch;

use reqwest::Method;

use self::receiver::{Receiver, settled};
use crate::support::*;

/// A worker does what its card's title says. By default it writes a file of that name.
fn worker(request: &Request) -> Reply {
    let Item::User(task) = &request.items[0] else { panic!("no task") };
    let Some(line) = task.lines().find_map(|line| line.strip_prefix("Implement ")) else {
        return lead(request, task);
    };
    let (id, title) = line.split_once(": ").unwrap();
    let writes = |path| calls("write", json!({"path": path, "content": "ok\n"}));
    let reply = match (title, request.replies()) {
        _ if request.last_result().contains("Closed ") => says("Done."),
        ("unclear", _) if !request.mentions("The answer: ") => {
            calls("ask_user", json!({"question": "Keep the <b>old</b> flag, @everyone?"}))
        }
        ("risky", 0) => calls("glob", json!({"pattern": "private-*"})),
        ("endless", replies) => writes(format!("draft{replies}")),
        ("slow", 0) => writes("draft".to_owned()),
        ("slow", _) => says("Thinking hard").stalls(),
        _ => writes(title.replace(['/', ' '], "_")).and_calls("bd_done", json!({"id": id})),
    };
    reply.usage(1_000, 0, 0)
}

fn lead(request: &Request, prompt: &str) -> Reply {
    let command = "---\nname: hi\ndescription: Greets.\n---\nSay <i>hi</i>";
    match request.replies() {
        _ if prompt.contains("Plan for ever") || request.mentions("Plan for ever") => {
            calls("bd_ready", json!({})).usage(1_000, 0, 0)
        }
        0 if prompt.contains("Propose") => {
            calls("write", json!({"path": ".planck/commands/hi/COMMAND.md", "content": command}))
        }
        0 => calls("ask_user", json!({"question": "Which branch?", "options": ["main", "next"]})),
        _ => says("Thanks."),
    }
}

/// A repository in which each request of a worker costs a dollar, and `glob` needs approval.
async fn repository() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(worker).await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 1_000});
        config["permissions"]["glob"] = json!("ask");
    });
    project.write("README.md", "A project\n");
    let script = "git init -q -b main && git add -A && \
        git -c user.name=t -c user.email=t@example.org commit -qm first";
    Run::from(project.program("sh", &["-ec", script]).output().await.unwrap()).ok();
    (model, project)
}

/// Returns its id.
async fn add(project: &Project, args: &[&str]) -> String {
    project.planck(&[&["board", "add"], args].concat()).await.ok().stdout.trim().to_owned()
}

/// Returns the id of the run's session.
async fn switch_on(server: &Server, mut options: Value) -> String {
    options["enabled"] = json!(true);
    let answer = server.ok(Method::POST, "/api/autopilot", options).await;
    answer["session"].as_str().unwrap().to_owned()
}

/// Waits until no run is left, and returns how the last one ended.
async fn stopped(server: &Server) -> Value {
    until(async || server.get("/api/autopilot").await["runs"] == json!([])).await;
    server.get("/api/autopilot").await["last_stop"].clone()
}

/// Waits until the inbox has items of just these kinds, in this order.
async fn inbox_of(server: &Server, kinds: &[&str]) -> Vec<Value> {
    let mut items = Vec::new();
    until(async || {
        items = server.get("/api/inbox").await.as_array().unwrap().clone();
        items.iter().map(|item| item["kind"].as_str().unwrap()).eq(kinds.iter().copied())
    })
    .await;
    items
}
