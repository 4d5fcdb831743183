//! Signing in to MCP servers, and what else is particular to HTTP.

mod fake;
mod python;
mod refusals;
mod tokens;

use std::process::Stdio;

use reqwest::{Method, Url};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout};

use self::fake::Fake;
use super::{call, notices, results};
use crate::support::*;

const SIGN_IN: &str = "/api/mcp-servers/notes/sign-in";
const STORE: &str = "../home/.planck/secrets.json";
const ADVICE: &str =
    "wants a sign-in: open Settings > MCP servers, or run `planck mcp login notes`";

/// `planck mcp login notes`, once it has printed its link.
struct Login {
    child: Child,
    output: BufReader<ChildStdout>,
    link: Url,
}

impl Login {
    async fn start(project: &Project) -> Self {
        let mut command = project.command(&["mcp", "login", "notes"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        loop {
            let mut line = String::new();
            if eventually(output.read_line(&mut line)).await.unwrap() == 0 {
                panic!("no link: {:?}", Run::from(child.wait_with_output().await.unwrap()));
            }
            if line.starts_with("http") {
                return Self { child, output, link: line.parse().unwrap() };
            }
        }
    }

    async fn paste(&mut self, text: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{text}\r\n").as_bytes()).await.unwrap();
    }

    async fn end(mut self) -> Run {
        let mut stdout = String::new();
        eventually(self.output.read_to_string(&mut stdout)).await.unwrap();
        Run { stdout, ..self.child.wait_with_output().await.unwrap().into() }
    }
}

fn with_notes(project: Project, url: &str) -> Project {
    project.configure(|config| config["mcpServers"]["notes"] = json!({"url": url}));
    project
}

/// Where a browser would be sent from `url`.
async fn redirect(method: Method, url: Url) -> Url {
    let response = Server::client().request(method, url).send().await.unwrap();
    assert!(response.status().is_redirection(), "{:?}", response.text().await);
    response.headers()["location"].to_str().unwrap().parse().unwrap()
}

/// Signs in to a [`Fake`] from the shell.
async fn sign_in(project: &Project) {
    let mut login = Login::start(project).await;
    let answer = redirect(Method::GET, login.link.clone()).await;
    login.paste(answer.as_str()).await;
    assert_has(&login.end().await.ok().stdout, "notes: Signed in");
}

async fn listed(project: &Project) -> String {
    project.planck(&["mcp", "list"]).await.ok().stdout
}
