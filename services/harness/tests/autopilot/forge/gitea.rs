//! A real Gitea of the test's own, with one public repository.

use std::collections::HashMap;
use std::os::unix::fs::chown;
use std::process::Stdio;

use reqwest::Method;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::*;

/// The repository's owner, whose token Planck is given.
pub const OWNER: &str = "shop";
/// Gitea refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Gitea {
    server: Option<Child>,
    port: ReservedPort,
    tokens: HashMap<&'static str, String>,
    folder: TempDir,
}

impl Gitea {
    pub async fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), ReservedPort::new());
        let installed = std::env::var_os("PLANCK_TEST_GITEA").expect("source .ci/env");
        // The user that it runs as may not be able to reach the installed one.
        std::fs::copy(installed, folder.path().join("gitea")).unwrap();
        let user = std::process::Command::new("id").args(["-un", &user().to_string()]).output();
        let settings = format!(
            "RUN_USER = {}\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {}\nROOT_URL = {}\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n\
             [security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n\
             [api]\nMAX_RESPONSE_ITEMS = 2\n[log]\nLEVEL = Error\n",
            String::from_utf8(user.unwrap().stdout).unwrap().trim(),
            port.number(),
            port.url(),
        );
        std::fs::write(folder.path().join("app.ini"), settings).unwrap();
        for path in [folder.path().to_owned(), folder.path().join("app.ini")] {
            chown(path, Some(self::user()), None).unwrap();
        }
        let mut gitea = Self { server: None, port, tokens: HashMap::new(), folder };
        gitea.run("migrate").await;
        for name in [OWNER, WRITER, STRANGER] {
            let account = format!("--username {name} --email {name}@example.org --random-password");
            gitea.run(&format!("admin user create {account} --must-change-password=false")).await;
            let ask =
                format!("admin user generate-access-token --username {name} --scopes all --raw");
            gitea.tokens.insert(name, gitea.run(&ask).await.lines().last().unwrap().to_owned());
        }
        gitea.server = Some(gitea.command("web").stdout(Stdio::null()).spawn().unwrap());

        let create = Server::client().post(format!("{}/api/v1/user/repos", gitea.url()));
        let create = create.bearer_auth(gitea.token(OWNER));
        let create = create.json(&json!({"name": "site", "default_branch": "main"}));
        until(async || create.try_clone().unwrap().send().await.is_ok()).await;
        let (path, access) = (format!("/collaborators/{WRITER}"), json!({"permission": "write"}));
        assert_eq!(gitea.send(OWNER, Method::PUT, &path, access).await.0, 204);
        gitea.post(OWNER, "/labels", json!({"name": "planck", "color": "#336699"})).await;
        gitea
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    pub fn token(&self, user: &str) -> &str {
        &self.tokens[user]
    }

    /// `path` follows the repository's address.
    pub async fn send(&self, user: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let url = format!("{}/api/v1/repos/{REPOSITORY}{path}", self.url());
        let request = Server::client().request(method, url).bearer_auth(self.token(user));
        let response = eventually(request.json(&body).send()).await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(OWNER, Method::GET, path, json!({})).await.1
    }

    pub async fn post(&self, user: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.send(user, Method::POST, path, body).await;
        assert!(status < 300, "{path}: {status} {reply}");
        reply
    }

    async fn run(&self, arguments: &str) -> String {
        Run::from(eventually(self.command(arguments).output()).await.unwrap()).ok().stdout
    }

    fn command(&self, arguments: &str) -> Command {
        let folder = self.folder.path();
        let mut command = Command::new(folder.join("gitea"));
        command.arg("--config").arg(folder.join("app.ini")).args(arguments.split(' '));
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", folder);
        command.current_dir(folder).uid(user()).kill_on_drop(true);
        command
    }
}

fn user() -> u32 {
    Some(rustix::process::geteuid().as_raw()).filter(|user| *user != 0).unwrap_or(NOBODY)
}
