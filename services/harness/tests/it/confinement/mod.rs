//! The confined workbench. Each test that needs a mechanism names it, and fails without it.

pub mod app_secrets;
pub mod doctor;
mod fallback;
mod file_tools;
mod git;
mod guards;
mod keys;
mod mirrors;
mod network;
mod proposals;
mod refusals;
mod toolchains;
mod tracking;
mod variables;

use std::os::unix::fs::symlink;

use crate::support::*;

const MECHANISMS: [&str; 2] = ["bubblewrap", "landlock"];

/// A project whose model makes whatever calls its prompt lists, one a round.
pub struct Stage {
    pub model: ScriptedModel,
    pub project: Project,
}

impl Stage {
    pub async fn new(sandbox: &str) -> Self {
        let model = ScriptedModel::serve(|request| {
            let script: Vec<(String, Value)> =
                serde_json::from_str(request.last_user()).unwrap_or_default();
            script
                .get(request.results().len())
                .map_or_else(|| says("done"), |(name, it)| calls(name, it.clone()))
        })
        .await;
        let stage = Self { project: Project::new(&model), model };
        // A mechanism that is named and missing must not pass for one that works.
        if sandbox != "auto" {
            stage.set("permissions", json!({}));
        }
        stage.set("sandbox", json!(sandbox));
        stage
    }

    pub fn set(&self, setting: &str, value: Value) {
        self.project.configure(|config| config[setting] = value);
    }

    fn home(&self, name: &str) -> String {
        self.project.home().join(name).to_str().unwrap().to_owned()
    }

    fn link(&self, name: &str, target: &str) {
        std::fs::create_dir_all(self.project.path(name).parent().unwrap()).unwrap();
        symlink(target, self.project.path(name)).unwrap();
    }

    /// Gives each call's result.
    pub async fn play<const N: usize>(&self, script: [Value; N]) -> [String; N] {
        results(&self.project.run(&[&json!(script[..]).to_string()]).await.ok().events())
    }

    pub async fn shell<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        self.play(commands.map(sh)).await
    }

    /// Outside, as the user.
    pub async fn sh(&self, command: &str) -> String {
        let run: Run = self.project.program("sh", &["-ec", command]).output().await.unwrap().into();
        run.ok().stdout
    }
}

/// As [`Stage::play`], in a new session of a workbench that stays.
pub async fn play_on<const N: usize>(server: &Server, script: [Value; N]) -> [String; N] {
    results(&server.chat().await.ask(&json!(script[..]).to_string()).await)
}

pub fn results<const N: usize>(events: &[Value]) -> [String; N] {
    let results =
        named(events, "tool_end").into_iter().map(|end| end["result"].as_str().unwrap().to_owned());
    Vec::from_iter(results).try_into().unwrap()
}

pub fn sh(command: &str) -> Value {
    json!(["bash", {"command": command}])
}

pub fn read(path: &str) -> Value {
    json!(["read", {"path": path}])
}

pub fn write(path: &str, content: &str) -> Value {
    json!(["write", {"path": path, "content": content}])
}

#[track_caller]
pub fn assert_fails(result: &str) {
    assert_has(result, "The command failed");
}
