//! Secrets, set-up and settings.

pub mod browser;
mod defaults;
mod library;
mod rules;
mod secrets;
mod setup;

use std::process::Stdio;

use reqwest::Method;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// `planck secret set` with `args`, and `value` on its standard input.
pub async fn set_secret(project: &Project, args: &[&str], value: &str) -> Run {
    let mut command = project.command(&[&["secret", "set"], args].concat());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // A command that refuses its arguments reads nothing.
    let _ = child.stdin.take().unwrap().write_all(value.as_bytes()).await;
    eventually(child.wait_with_output()).await.unwrap().into()
}

/// Asserts the status, and that the error has this text.
async fn refused(server: &Server, call: (Method, &str), body: Value, status: u16, text: &str) {
    let (given, reply) = server.send(call.0, call.1, body).await;
    assert_eq!(given, status, "{reply}");
    assert_has(&reply["error"], text);
    assert!(!reply.to_string().contains("dummy"), "{reply}");
}

fn global_config(project: &Project) -> Value {
    serde_json::from_str(&project.read("../home/.planck/config.json")).unwrap()
}

/// A project with no model, and nothing that would ask for one on its own.
fn unconfigured() -> Project {
    let project = Project::bare();
    project.configure(|config| *config = json!({"titles": false, "embeddings": "off"}));
    project
}

/// A project whose reflector has written the skill `release`, first with "Tag it." and then with
/// "Push it.".
async fn reflected() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(|request| {
        let is_reflector = request.tools.iter().any(|tool| tool == "write_skill");
        let write =
            |content| json!({"name": "release", "description": "To release.", "content": content});
        match (is_reflector, request.replies()) {
            (true, 0) => calls("write_skill", write("Tag it.")),
            (true, 1) => calls("write_skill", write("Push it.")),
            (false, 0..5) => calls("glob", json!({"pattern": format!("*.{}", request.replies())})),
            _ => says("Done."),
        }
    })
    .await;
    let project = Project::new(&model);
    project.configure(|config| config["reflector"] = json!(true));
    project.run(&["Release."]).await.ok();
    assert_has(&project.read(".planck/skills/release/SKILL.md"), "Push it.");
    (model, project)
}
