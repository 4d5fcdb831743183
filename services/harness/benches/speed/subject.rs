//! A harness under measurement, with a home and a git repository of its own.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model;

const CODEX_SETTINGS: &str = r#"
model = "gpt-4o"
model_provider = "instant"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
model_providers.instant = { name = "instant", env_key = "INSTANT_KEY", wire_api = "responses" }
"#;

pub struct Subject {
    pub name: &'static str,
    codex: Option<OsString>,
    home: TempDir,
}

/// Planck first.
pub fn all(codex: Option<OsString>) -> Result<Vec<Subject>> {
    let codex = codex.map(|program| Subject::new("codex", Some(program)));
    [Subject::new("Planck", None)].into_iter().chain(codex).collect()
}

impl Subject {
    fn new(name: &'static str, codex: Option<OsString>) -> Result<Self> {
        let home = tempfile::tempdir()?;
        for folder in ["work", ".planck", ".codex"] {
            fs::create_dir(home.path().join(folder))?;
        }
        fs::write(home.path().join(".codex/config.toml"), CODEX_SETTINGS)?;
        let subject = Self { name, codex, home };
        ensure!(subject.command("git").arg("init").output()?.status.success(), "git init failed");
        Ok(subject)
    }

    /// Planck's settings, where they are not the defaults.
    pub fn configure(&self, settings: Value) -> Result<()> {
        Ok(fs::write(self.home.path().join(".planck/config.json"), settings.to_string())?)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.home.path().join("work")).env_clear();
        command.env("HOME", self.home.path()).env("PATH", "/usr/bin:/bin");
        command.env("PLANCK_SYSTEM_ROOT", self.home.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    }

    pub fn planck(&self, model_url: &str, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_planck"));
        command.env("PLANCK_BASE_URL", model_url).env("PLANCK_PROTOCOL", "openai-responses");
        command.env("PLANCK_DEFAULT_MODEL", "gpt-4o").args(arguments);
        command
    }

    /// One prompt, to the end. codex runs without its sandbox, and Planck with its own.
    pub fn prompt(&self, model_url: &str) -> Command {
        let Some(codex) = &self.codex else { return self.planck(model_url, &["run", "hi"]) };
        let address = format!("model_providers.instant.base_url={model_url:?}");
        let mut command = self.command(codex);
        command.args(["exec", "-s", "danger-full-access", "-c", &address, "hi"]);
        command.env("INSTANT_KEY", "none");
        command
    }

    /// Makes the model's calls of its shell tool.
    pub fn shell(&self) -> fn(usize, &str) -> Value {
        match self.codex {
            None => |number, command| model::calls(number, "bash", &json!({"command": command})),
            Some(_) => {
                |number, command| model::calls(number, "exec_command", &json!({"cmd": command}))
            }
        }
    }
}
