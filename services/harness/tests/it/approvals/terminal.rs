//! Approvals at the terminal of `planck run`.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::guarded;
use super::restarts::killed_while_asking;
use crate::support::*;
use crate::vault::Echo;

const OFFER: &str = "Allow it?";

struct Terminal {
    child: Child,
    keyboard: ChildStdin,
    screen: Lines<BufReader<ChildStdout>>,
}

impl Terminal {
    fn run(project: &Project, arguments: &str) -> Self {
        let command = format!("{} run {arguments}", env!("CARGO_BIN_EXE_planck"));
        let mut script = project.program("script", &["-qec", &command, "/dev/null"]);
        let mut child = script.stdin(Stdio::piped()).spawn().unwrap();
        let (keyboard, screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Self { child, keyboard, screen: BufReader::new(screen).lines() }
    }

    /// What is shown, up to and including a line with `text`.
    async fn through(&mut self, text: &str) -> String {
        let mut shown = String::new();
        while !shown.contains(text) {
            let line = eventually(self.screen.next_line()).await.unwrap();
            shown += &(line.unwrap_or_else(|| panic!("no {text:?} in {shown}")) + "\n");
        }
        shown
    }

    async fn types(&mut self, text: &str) {
        self.keyboard.write_all(text.as_bytes()).await.unwrap();
    }

    async fn succeeds(mut self) {
        assert!(eventually(self.child.wait()).await.unwrap().success());
    }
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn the_whole_command_is_shown_and_only_what_is_typed_after_it_counts() {
    let (gate, padding) = (Gate::default(), "x".repeat(500));
    let sly = format!("touch a # {padding}\r\u{1b}[2Kls \u{202e}\ntouch b");
    let replies =
        [bash(&sly).after(&gate), bash("touch c"), bash("touch d"), bash("touch e"), says("ok")];
    let model = ScriptedModel::sequence(replies).await;
    let project = guarded(&model, json!({"bash": "ask"}));
    let mut terminal = Terminal::run(&project, "go");
    terminal.types("y\na\nechoed\n").await;
    terminal.through("echoed").await;
    gate.open();
    let shown = terminal.through(OFFER).await;
    assert_has(
        &shown,
        &format!("  | touch a # {padding}\\r\\u{{1b}}[2Kls \\u{{202e}}\n  | touch b\n"),
    );
    for answer in ["\n", "yes but not b\n", "n, too sly\n", "y\n"] {
        terminal.types(answer).await;
        terminal.through(OFFER).await;
    }
    terminal.types("a\n").await;
    terminal.succeeds().await;
    assert_has(model.requests()[1].last_result(), "denied it, and said: too sly");
    let made = ["a", "b", "c", "d", "e"].map(|name| project.path(name).exists());
    assert_eq!(made, [false, false, true, true, true]);
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn a_request_from_before_a_restart_is_put_again_and_the_end_of_input_denies() {
    let model = ScriptedModel::sequence([bash("touch a"), says("ok")]).await;
    let project = guarded(&model, json!({"bash": "ask"}));
    let (id, _) = killed_while_asking(&project).await;
    let mut terminal = Terminal::run(&project, &format!("--session {id} on"));
    assert_has(&terminal.through(OFFER).await, "| touch a");
    terminal.types("\u{4}").await;
    terminal.succeeds().await;
    assert_eq!(model.requests()[1].last_result(), "Not run: the user denied it.");
}

#[tokio::test]
#[ignore = "needs bubblewrap, curl and util-linux's `script`"]
async fn a_refused_host_is_allowed_at_the_terminal() {
    let wiki = Echo::plain().await;
    let fetch = || bash(&format!("curl -s --noproxy '' http://{}/", wiki.host()));
    let model = ScriptedModel::sequence([fetch(), fetch(), says("ok")]).await;
    let project = Project::new(&model);
    let mut terminal = Terminal::run(&project, "go");
    let shown = terminal.through(OFFER).await;
    assert_has(&shown, &format!("wants to reach {}", wiki.host()));
    assert_has(&shown, "y: yes, n [why]: no");
    terminal.types("y\n").await;
    terminal.succeeds().await;
    assert_eq!(wiki.received("host").len(), 1);
}
