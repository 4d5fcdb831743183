//! What earlier versions stored, beside what they showed of it. The samples are in `tests/stores`.

mod opening;
mod sample;
mod writing;

use crate::support::*;

/// Later versions may show more fields, but no other values.
#[track_caller]
fn assert_covers(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            for (name, then) in fields {
                assert_covers(&now[name], then, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_covers(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// What a sample is written and opened with. The models' keys are among its secrets.
fn configured(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| {
        config["default_model"] = json!("chat");
        config["permissions"]["edit"] = json!("ask");
        for provider in ["anthropic", "openai"] {
            config["providers"][provider]["has_api_key"] = json!(true);
        }
        for entry in config["models"].as_array_mut().unwrap() {
            entry["price"] = json!({"input": 1, "output": 10});
            entry["context_window"] = json!(100_000);
        }
    });
    project
}

/// The first `count` events of a session.
async fn events_of(server: &Server, session: &str, count: usize) -> Value {
    let mut listener = server.rejoin(session, Some(0)).await.listener;
    for _ in 0..count {
        listener.next().await;
    }
    listener.seen.into()
}

async fn shell(project: &Project, script: &str) -> String {
    let output = eventually(project.program("sh", &["-ec", script]).output()).await;
    Run::from(output.unwrap()).ok().stdout
}
