//! What it takes to leave a server running: metrics, logs, shutdown and usage.

mod logs;
mod metrics;
mod shutdown;
mod usage;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStderr;

use crate::support::*;

const KEY: &str = "dummy-api-key-of-the-tests";

/// A server that logs in JSON.
pub struct Logged {
    pub server: Server,
    log: Log,
}

struct Log {
    lines: Lines<BufReader<ChildStderr>>,
    seen: Vec<Value>,
}

pub async fn serve_logged(project: &Project, options: &[&str]) -> Logged {
    let mut command = project.command(&[&["serve", "--port", "0"], options].concat());
    command.env("PLANCK_LOG_FORMAT", "json").env("PLANCK_API_KEY", KEY);
    let mut child = command.spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut log = Log { lines, seen: Vec::new() };
    let bound = log.through("serving").await["listening"].as_str().unwrap().to_owned();
    let link = format!("http://{bound}").parse().unwrap();
    Logged { server: Server { child, link, key: KEY.to_owned(), client: Server::client() }, log }
}

pub fn terminate(server: &Server) {
    kill_process(Pid::from_raw(server.child.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
}

#[tokio::test]
async fn the_server_raises_its_limit_of_open_files() {
    let (project, script) = (Project::bare(), "ulimit -Sn 256; exec \"$0\" serve --port 0");
    let command = project.program("sh", &["-c", script, env!("CARGO_BIN_EXE_planck")]);
    let server = Server::start(command).await;
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.child.id().unwrap()));
    let limits = limits.unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let limit: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
    assert_eq!(limit[0], limit[1].min(65_536));
}

impl Log {
    async fn next(&mut self) -> Option<&Value> {
        let line = eventually(self.lines.next_line()).await.unwrap()?;
        self.seen.push(serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}")));
        self.seen.last()
    }

    /// The next line whose message starts so.
    async fn through(&mut self, start: &str) -> Value {
        while let Some(line) = self.next().await {
            if line["message"].as_str().unwrap().starts_with(start) {
                return line.clone();
            }
        }
        panic!("no `{start}` in {:#?}", self.seen)
    }
}
