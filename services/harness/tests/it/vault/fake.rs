//! The stand-in for agent-vault or, with `PLANCK_TEST_AGENT_VAULT` set to it, the real program.

use std::process::Stdio;

use axum::http::Method;
use stand_ins::agent_vault::{self, Settings};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use super::{Echo, echo};
use crate::support::{Server, Value, json, until};

pub const EMAIL: &str = "owner@example.test";
pub const PASSWORD: &str = "dummy-owner-password-1";

pub struct VaultServer {
    pub url: String,
    _tasks: JoinSet<()>,
    _folder: TempDir,
}

impl VaultServer {
    pub async fn start() -> Self {
        let (folder, mut tasks) = (tempfile::tempdir().unwrap(), JoinSet::new());
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (api, proxy) = (bind().await, bind().await);
        let [api_port, proxy_port] = [&api, &proxy].map(|it| it.local_addr().unwrap().port());
        let url = format!("http://127.0.0.1:{api_port}");
        if let Some(program) = std::env::var_os("PLANCK_TEST_AGENT_VAULT") {
            drop((api, proxy));
            let mut child = real(program, &folder, [api_port, proxy_port]).spawn().unwrap();
            tasks.spawn(async move { drop(child.wait().await) });
            let ready = || Server::client().get(format!("{url}/v1/mitm/ca.pem")).send();
            until(async || ready().await.is_ok_and(|it| it.status() == 200)).await;
            return Self { url, _tasks: tasks, _folder: folder };
        }
        let settings = Settings {
            folder: folder.path().into(),
            private_hosts: ["api.localhost", "other.localhost"].map(str::to_owned).into(),
            trusted: Some(echo::AUTHORITY.der().to_vec()),
        };
        tasks.spawn(agent_vault::serve(settings, api, proxy));
        Self { url, _tasks: tasks, _folder: folder }
    }

    pub async fn ask(&self, token: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let request = Server::client().request(method, format!("{}/v1/{path}", self.url));
        let response = request.bearer_auth(token).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn as_owner(&self, method: Method, path: &str, body: Value) -> Value {
        let login = json!({"email": EMAIL, "password": PASSWORD});
        let (_, session) = self.ask("", Method::POST, "auth/login", login).await;
        let (status, answer) =
            self.ask(session["token"].as_str().unwrap(), method, path, body).await;
        assert!(status < 300, "{path}: {status} {answer}");
        answer
    }
}

/// It must resolve `api.localhost` and `other.localhost` to 127.0.0.1.
fn real(program: std::ffi::OsString, folder: &TempDir, [api, proxy]: [u16; 2]) -> Command {
    std::fs::write(folder.path().join("ca.pem"), Echo::authority()).unwrap();
    let mut command = Command::new(program);
    command.args(["server", "--port", &api.to_string(), "--mitm-port", &proxy.to_string()]);
    command
        .env_clear()
        .env("HOME", folder.path())
        .env("SSL_CERT_FILE", folder.path().join("ca.pem"));
    command.envs([
        ("AGENT_VAULT_MASTER_PASSWORD", "dummy-master-password"),
        ("AGENT_VAULT_ALLOW_PRIVATE_RANGES", "true"),
        ("AGENT_VAULT_TELEMETRY", "false"),
    ]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    command
}
