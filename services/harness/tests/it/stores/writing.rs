//! Has this version write a sample that uses all that it stores.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;

use super::sample::Sample;
use super::*;
use crate::postgres::Cluster;

const FILES: &str = "umask 022; printf 'soup 4\\r\\nflan 3\\r\\n' > menu.txt; echo old > notes.txt
    echo draft > draft.txt; echo raw | tee fish.txt > bread.txt; echo gone > stale.txt
    chmod 600 stale.txt";

/// The calls that each prompt or task asks for.
fn calls_for(said: &str) -> Option<Vec<Reply>> {
    let edit =
        |path, old, new| calls("edit", json!({"path": path, "old_string": old, "new_string": new}));
    let bead = said.lines().find_map(|line| line.strip_prefix("Implement ")?.split_once(": "));
    if let Some((id, file)) = bead {
        return Some(vec![edit(file, "raw", "baked"), calls("bd_done", json!({"id": id}))]);
    }
    Some(match said.lines().last()? {
        "Plan the menu." => vec![
            calls("todo", json!({"items": [{"content": "Plan", "status": "completed"}]})),
            calls("update_memory", json!({"content": "The chef is Zoë."})),
            calls("call_agent", json!({"agent_id": "ann", "question": "Which dessert?"})),
            edit("menu.txt", "flan", "crème brûlée"),
            bash("rm stale.txt; mkdir old; mv notes.txt old; ln -s menu.txt latest"),
            calls(
                "write",
                json!({"path": ".planck/commands/tab/COMMAND.md", "content": "Add up."}),
            ),
        ],
        "Raise the prices." => {
            vec![calls("load_skill", json!({"name": "plan"})), edit("menu.txt", "4", "5")]
        }
        "Add a salad." => vec![edit("menu.txt", "soup", "salad 6, soup")],
        "Set the tables." => vec![
            bash("rm draft.txt"),
            calls("ask_user", json!({"question": "How many?", "options": ["two", "four"]})),
        ],
        _ => return None,
    })
}

fn reply(request: &Request) -> Reply {
    if request.tools.iter().any(|tool| tool == "write_skill") {
        let skill =
            |content| json!({"name": "plan", "description": "To plan.", "content": content});
        let versions = ["Ask Ann.", "Ask Ann first."].map(|it| calls("write_skill", skill(it)));
        return versions.get(request.replies()).cloned().unwrap_or(says("Written."));
    }
    if request.system.starts_with("You summarise") {
        return says("The menu was planned.");
    }
    let turn = request.items.rsplit(|item| matches!(item, Item::Assistant(_))).next().unwrap();
    let made = turn.iter().filter(|item| matches!(item, Item::Call { .. })).count();
    let steps = turn.iter().find_map(|item| match item {
        Item::User(said) if !said.starts_with("[Earlier messages") => calls_for(said),
        _ => None,
    });
    match steps {
        Some(steps) => steps.get(made).cloned().unwrap_or(says("That is done.")),
        None if request.model == "claude" => says("Crème brûlée.").thinking("Hm."),
        None => says("Noted, chef.").thinking("Nothing to do."),
    }
}

async fn save_settings(server: &Server) {
    let rule = json!({"host": "shop.test", "secret": "SHOP_TOKEN", "username": "zoe"});
    let schedule = json!({"cron": "30 6 * * MON", "timezone": "Europe/Paris", "paused": true,
        "prompt": "Check the stock.", "budget_usd": 1.5, "catch_up": true, "wait_minutes": 5});
    for (route, body) in [
        ("secrets/OPENAI_API_KEY", json!({"value": "dummy-workspace-key"})),
        ("secrets/ANTHROPIC_API_KEY", json!({"value": "dummy-global-key", "scope": "global"})),
        ("secrets/SHOP_TOKEN", json!({"value": "dummy-shop-token"})),
        ("credentials", rule),
        ("schedules/stock", schedule),
    ] {
        server.ok(Method::PUT, &format!("/api/{route}"), body).await;
    }
}

async fn named_chat<'a>(server: &'a Server, name: &str) -> Chat<'a> {
    let session = server.ok(Method::POST, "/api/sessions", json!({"name": name})).await;
    server.rejoin(session["id"].as_str().unwrap(), None).await
}

/// A team's work, a summary, an edited prompt with attachments, an undo and a closed fork. Gives
/// the last request that has not been undone.
async fn plan_the_menu(server: &Server, model: &ScriptedModel) -> Request {
    let mut chat = named_chat(server, "Menu").await;
    chat.prompt("Plan the menu.").await;
    let approval = chat.through("approval").await.pop().unwrap()["id"].clone();
    chat.post(
        &format!("/approvals/{}", approval.as_str().unwrap()),
        json!({"decision": "allow_session"}),
    )
    .await;
    chat.through("idle").await;
    let reflections = |seen: &[Value]| named(seen, "side_usage").len();
    while reflections(&chat.listener.seen) < 3 {
        chat.listener.next().await;
    }
    for prompt in ["Thank you.", "/compact", "A misspelt prompt"] {
        chat.prompt(prompt).await;
        chat.at_rest().await;
    }
    let messages = server.get(&chat.path("/messages")).await["messages"].take();
    let misspelt = messages.as_array().unwrap().iter().rfind(|it| it["role"] == "user").unwrap();
    let mut attachments = Vec::new();
    let pixel = BASE64_STANDARD.decode(PIXEL).unwrap();
    for (name, bytes) in [("prices.csv", b"soup,5\n".to_vec()), ("dish.png", pixel)] {
        let route = chat.path(&format!("/attachments?name={name}"));
        let response = server.request(Method::POST, &route).body(bytes).send().await.unwrap();
        attachments.push(response.json::<Value>().await.unwrap()["path"].take());
    }
    let text = "Raise the prices.";
    chat.post(
        "/prompt",
        json!({"text": text, "attachments": attachments, "replace": misspelt["id"]}),
    )
    .await;
    chat.at_rest().await;
    let last = model.requests().pop().unwrap();
    chat.prompt("Add a salad.").await;
    chat.at_rest().await;
    chat.post("/undo", Value::Null).await;
    let fork = chat.post("/fork", json!({"message_id": messages[0]["id"]})).await;
    server
        .ok(Method::DELETE, &format!("/api/sessions/{}", fork["id"].as_str().unwrap()), Value::Null)
        .await;
    last
}

/// An erased session, and a run whose message the webhook has refused.
async fn erase_and_run(server: &Server) {
    let mut erased = server.chat().await;
    erased.ask("Forget this.").await;
    server.ok(Method::DELETE, &erased.path("?purge=true"), Value::Null).await;
    server.ok(Method::POST, "/api/schedules/stock/run", Value::Null).await;
    until(async || server.get("/api/schedules/stock/runs").await[0]["status"] == "done").await;
    until(async || server.get("/api/webhook").await["messages"][0]["pending"] == false).await;
}

/// Autopilot has closed a bead, and waits for an approval in the next. Another session has an open
/// checkpoint, a question and a queued prompt.
async fn leave_work_unfinished(server: &Server) {
    let bread = json!({"title": "bread.txt", "check": "grep baked bread.txt", "priority": 0});
    let bread = server.ok(Method::POST, "/api/board", bread).await;
    let fish = json!({"title": "fish.txt", "description": "Bake it.", "depends_on": [bread["id"]]});
    server.ok(Method::POST, "/api/board", fish).await;
    let mut kitchen = named_chat(server, "Kitchen").await;
    kitchen.post("/autopilot", json!({"enabled": true})).await;
    let approval = kitchen.through("approval").await.pop().unwrap()["id"].clone();
    kitchen
        .post(&format!("/approvals/{}", approval.as_str().unwrap()), json!({"decision": "allow"}))
        .await;
    kitchen.through("approval").await;

    let mut tables = named_chat(server, "Tables").await;
    tables.prompt("Set the tables.").await;
    tables.through("question").await;
    // Words would be the answer.
    tables.prompt("/clear").await;
}

async fn all_that_is_shown(server: &Server) -> Vec<Value> {
    let mut shown = Vec::new();
    let mut routes = Vec::from(
        [
            "sessions",
            "usage?from=2020-01-01&to=2119-12-31",
            "board",
            "schedules/stock",
            "schedules/stock/runs",
            "secrets",
            "credentials",
            "proposals",
            "memory/crew/lead",
            "skills/plan/versions",
            "webhook",
        ]
        .map(String::from),
    );
    for session in server.get("/api/sessions").await.as_array().unwrap() {
        let id = session["id"].as_str().unwrap();
        let count = server.get(&format!("/api/sessions/{id}/snapshot")).await["position"].as_u64();
        let events = events_of(server, id, count.unwrap() as usize).await;
        assert!(
            events.as_array().unwrap().iter().all(|event| event["error"] != true),
            "{events:#}"
        );
        shown.push(json!({"events_of": id, "are": events}));
        routes.extend(["", "/messages", "/changes"].map(|rest| format!("sessions/{id}{rest}")));
        for turn in server.get(&format!("/api/sessions/{id}/changes")).await.as_array().unwrap() {
            routes.push(format!("sessions/{id}/changes/{}/diff", turn["message_id"]));
        }
    }
    for route in routes.iter().map(|route| format!("/api/{route}")) {
        let mut reply = server.get(&route).await;
        keep_the_stored(&mut reply);
        shown.push(json!({"get": route, "gives": reply}));
    }
    shown
}

/// Leaves out what is not stored, and the time that loading a sample renews.
fn keep_the_stored(reply: &mut Value) {
    const FIELDS: [&str; 4] = ["budget", "description", "host", "next_runs"];
    if let Value::Object(fields) = reply {
        fields.retain(|name, _| !FIELDS.contains(&&**name));
    }
    for run in ["/0", "/last_run"] {
        if let Some(Value::Object(run)) = reply.pointer_mut(run) {
            run.retain(|name, _| name != "ended_at");
        }
    }
}

/// The sample is left in `target/tmp/store`.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn this_version_writes_a_sample_that_opens_whole() {
    let model = ScriptedModel::serve(|request| reply(request).usage(1_000, 200, 50)).await;
    let tools = ["write", "edit", "bash", "todo", "update_memory", "ask_user"];
    let (mut lead, mut ann) = (member("lead", &tools), member("ann", &["edit", "bd_done"]));
    (lead["provider"], lead["model_id"]) = (json!("openai"), json!("chat"));
    ann["model_id"] = json!("claude");
    let project = configured(&model).with_team(&[lead, ann]);
    project.configure(|config| {
        config["reflector"] = json!(true);
        config["webhook"] = json!({"url": format!("{}/no-hook", model.url())});
    });
    shell(&project, FILES).await;

    let server = project.serve().await;
    save_settings(&server).await;
    let last = plan_the_menu(&server, &model).await;
    erase_and_run(&server).await;
    leave_work_unfinished(&server).await;
    let mut shown = all_that_is_shown(&server).await;
    // Without the system prompt, which a later version may word anew.
    shown.push(json!({"last_sent": last.body["messages"].as_array().unwrap()[1..]}));
    server.kill().await;

    let cluster = Cluster::start().await;
    let project = project.with_env("PLANCK_DATABASE_URL", &cluster.url());
    project.planck(&["database", "copy"]).await.ok();
    let sample = Sample(Path::new(env!("CARGO_TARGET_TMPDIR")).join("store"));
    sample.save(&project, &cluster, &shown).await;
    opening::opens_whole(&sample, None).await;
}
