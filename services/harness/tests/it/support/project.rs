//! A workspace and a home of their own, and `planck` run in them.

use stand_ins::beads::FakeBeads;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use planck_headless::Workspace;
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;
use tokio::process::Command;

use super::{ScriptedModel, Server, Value, eventually, json, until};

pub struct Project {
    folder: TempDir,
    pub env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn bare() -> Self {
        // Nothing listens there, so no test can download a model by accident.
        let env = vec![("HF_ENDPOINT".to_owned(), "http://127.0.0.1:1".to_owned())];
        let folder = tempfile::tempdir().unwrap();
        // This machine's own mirrors stay out of the tests.
        let root = folder.path().join("system").display().to_string();
        let project = Self { folder, env }.with_env("PLANCK_SYSTEM_ROOT", &root);
        fs::create_dir_all(project.path("")).unwrap();
        fs::create_dir_all(project.path("../home/.planck")).unwrap();
        project
    }

    /// With a provider and a model for each protocol, all served by `model`.
    pub fn new(model: &ScriptedModel) -> Self {
        let project = Self::bare();
        let provider =
            |protocol| json!({"type": protocol, "base_url": model.url(), "has_api_key": false});
        let entry = |id, provider| json!({"id": id, "model": id, "provider": provider});
        project.write("../home/.planck/config.json", json!({
            "default_model": "claude",
            "reflector": false,
            "titles": false,
            // Otherwise it asks on a machine that cannot confine it.
            "permissions": {"bash": "allow"},
            "embeddings": "off",
            "providers": {
                "anthropic": provider("anthropic"),
                "openai": provider("openai"),
                "responses": provider("openai-responses"),
                "google": provider("google"),
            },
            "models": [entry("claude", "anthropic"), entry("chat", "openai"), entry("gpt", "responses"), entry("gemini", "google")],
        }).to_string());
        project
    }

    /// Changes the global config.json.
    pub fn configure(&self, change: impl FnOnce(&mut Value)) {
        let text = fs::read_to_string(self.home().join(".planck/config.json"));
        let mut config = serde_json::from_str(text.as_deref().unwrap_or("{}")).unwrap();
        change(&mut config);
        self.write("../home/.planck/config.json", format!("{config:#}"));
    }

    pub fn add_model(&self, entry: Value) {
        self.configure(|config| config["models"].as_array_mut().unwrap().push(entry));
    }

    /// Writes the team `crew`, and makes it the default.
    pub fn with_team(self, members: &[Value]) -> Self {
        self.write(
            ".planck/teams/crew/TEAM.json",
            format!("{:#}", json!({"name": "Crew", "members": members})),
        );
        self.configure(|config| config["default_team"] = json!("crew"));
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::with_home(self.path(""), self.home()).unwrap()
    }

    /// Gives the workspace the store that this dump describes.
    pub async fn load_store(&self, dump: &'static str) {
        let state = self.workspace().state_dir().to_owned();
        fs::create_dir_all(&state).unwrap();
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(state.join("planck.db"));
        let mut store =
            options.create_if_missing(true).foreign_keys(false).connect().await.unwrap();
        sqlx::raw_sql(dump).execute(&mut store).await.unwrap();
        store.close().await.unwrap();
    }

    /// The first value that this query gives on the workspace's SQLite store.
    pub async fn number(&self, query: &str) -> Option<i64> {
        let query = sqlx::query_scalar(sqlx::AssertSqlSafe(query));
        query.fetch_optional(&mut self.store().await).await.unwrap()
    }

    /// The actors of the stored records that hold `text`, leaving out those that have none.
    pub async fn actors_of(&self, text: &str) -> Vec<Value> {
        let query = "SELECT DISTINCT body ->> 'actor' FROM log \
            WHERE kind != 'events' AND instr(body, ?) AND body ->> 'actor' IS NOT NULL";
        let actors = sqlx::query_scalar::<_, String>(query).bind(text);
        let actors = actors.fetch_all(&mut self.store().await).await.unwrap();
        actors.iter().map(|actor| serde_json::from_str(actor).unwrap()).collect()
    }

    pub async fn execute(&self, script: &str) {
        let mut store = self.store().await;
        sqlx::raw_sql(sqlx::AssertSqlSafe(script)).execute(&mut store).await.unwrap();
        store.close().await.unwrap();
    }

    async fn store(&self) -> sqlx::SqliteConnection {
        let file = self.workspace().state_dir().join("planck.db");
        sqlx::sqlite::SqliteConnectOptions::new().filename(file).connect().await.unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_program(&self, path: &str, text: &str) {
        self.write(path, text);
        std::fs::set_permissions(self.path(path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn with_beads(self, beads: &FakeBeads) -> Self {
        beads.variables().iter().fold(self, |project, (name, value)| project.with_env(name, value))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The file's content, once a command has written some.
    pub async fn written(&self, name: &str) -> String {
        until(async || fs::metadata(self.path(name)).is_ok_and(|file| file.len() > 0)).await;
        self.read(name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_planck"), args)
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path("")).env_clear().kill_on_drop(true);
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home());
        command.env("TMPDIR", self.folder.path()).envs(self.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn planck(&self, args: &[&str]) -> Run {
        eventually(self.command(args).output()).await.unwrap().into()
    }

    /// `planck run --json` with `args`.
    pub async fn run(&self, args: &[&str]) -> Run {
        self.planck(&[&["run", "--json"], args].concat()).await
    }

    pub async fn serve(&self) -> Server {
        Server::start(self.command(&["serve", "--port", "0"])).await
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exited(0)
    }

    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn session(&self) -> String {
        self.events()[0]["session_id"].as_str().unwrap().to_owned()
    }

    /// What the last turn ended with.
    pub fn answer(&self) -> String {
        super::named(&self.events(), "turn_end").last().unwrap()["text"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
