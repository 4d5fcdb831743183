//! `planck run` as a script uses it.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn the_answer_alone_goes_to_stdout() {
    let model = ScriptedModel::sequence([
        says("Looking.").and_calls("bash", json!({"command": "echo \u{1b}[2J"})),
        says("The answer."),
    ])
    .await;
    let run = Project::new(&model).planck(&["run", "what", "is", "it?"]).await.ok();
    assert_eq!(run.stdout, "The answer.\n");
    assert_has(&run.stderr, "[orchestrator] bash echo \u{fffd}[2J");
    assert_eq!(model.requests()[0].last_user(), "what is it?");
}

/// Sequences that set the title, fill the clipboard and clear the screen, in both widths.
const SEQUENCES: &str = "\u{1b}]0;title\u{7}\u{1b}]52;c;aGk=\u{7}\u{1b}[2J\u{9b}2J";

/// Its model has a command write [`SEQUENCES`] wherever it can, and then says them itself.
async fn noisy_project() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(|request| match request.results().len() {
        0 => bash("cat noise; cat noise >&2; cat noise >/dev/tty; exit 1"),
        _ => says(&format!("Said {SEQUENCES}.")),
    })
    .await;
    let project = Project::new(&model);
    project.write("noise", format!("{SEQUENCES} \u{1b}[31mred\u{1b}[0m "));
    project.configure(|config| config["sandbox"] = json!("off"));
    (model, project)
}

#[track_caller]
fn assert_inert(shown: &str) {
    assert!(
        !shown.replace("\r\n", "\n").contains(|c: char| c.is_control() && c != '\n'),
        "{shown:?}"
    );
}

#[tokio::test]
async fn progress_has_no_escape_sequence_and_a_piped_answer_is_exact() {
    let (_model, project) = noisy_project().await;
    let run = project.planck(&["run", "go"]).await.ok();
    assert_has(&run.stderr, "bash failed: \u{fffd}2J red ");
    assert_inert(&run.stderr);
    assert_eq!(run.stdout, format!("Said {SEQUENCES}.\n"));

    let patch = "@@ -1,2 +1,2 @@\n-a\n+b\n \n";
    let model = ScriptedModel::sequence([says(patch)]).await;
    assert_eq!(Project::new(&model).planck(&["run", "go"]).await.ok().stdout, patch);
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn neither_a_command_nor_a_model_can_drive_the_terminal() {
    let (_model, project) = noisy_project().await;
    for arguments in ["go", "--json go"] {
        let command = format!("{} run {arguments}", env!("CARGO_BIN_EXE_planck"));
        let mut script = project.program("script", &["-qec", &command, "/dev/null"]);
        let screen = Run::from(eventually(script.output()).await.unwrap()).ok().stdout;
        assert_has(&screen, "Said ");
        assert_inert(&screen);
    }
}

#[tokio::test]
async fn json_gives_one_event_a_line_from_session_to_idle() {
    let model = ScriptedModel::sequence([bash("echo hi").call_id("c1"), says("ok")]).await;
    let events = Project::new(&model).run(&["go"]).await.ok().events();
    let names: Vec<_> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(
        names,
        [
            "session",
            "turn_start",
            "usage_delta",
            "tool_start",
            "tool_end",
            "text_delta",
            "usage_delta",
            "turn_end",
            "idle"
        ]
    );
    let agent = &events[1]["agent_id"];
    assert_eq!(
        events[4],
        json!({"event": "tool_end", "id": "c1", "name": "bash", "result": "hi\n", "error": false, "agent_id": agent})
    );
}

#[tokio::test]
async fn the_prompt_can_come_from_stdin() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let piped = async |input: &[u8]| {
        let mut child = project.command(&["run", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        Run::from(child.wait_with_output().await.unwrap())
    };
    piped("\u{feff}déjà\nvu".as_bytes()).await.ok();
    assert_eq!(model.requests()[0].last_user(), "déjà\nvu");
    assert_has(&piped(b"").await.exited(2).stderr, "empty");
}

#[tokio::test]
async fn bad_usage_exits_with_2_and_names_the_cause() {
    let model = ScriptedModel::sequence([]).await;
    let project = Project::new(&model);
    let home = project.home();
    let cases: [(&[&str], &str); 8] = [
        (&["run"], "<PROMPT>"),
        (&["run", "--team", "nope", "go"], "no team `nope`"),
        (&["run", "--model", "nope", "go"], "no model `nope`"),
        (&["run", "--session", "nope", "go"], "no session `nope`"),
        (&["run", "--workspace", "/", "go"], "cannot be the workspace"),
        (&["--workspace", home.to_str().unwrap(), "run", "go"], "home folder"),
        (&["--workspace", "missing"], "missing cannot be the workspace"),
        (&["--port", "1", "serve"], "after the command"),
    ];
    for (args, fragment) in cases {
        assert_has(&project.planck(args).await.exited(2).stderr, fragment);
    }
    assert_has(&Project::bare().planck(&["run", "go"]).await.exited(2).stderr, "ANTHROPIC_API_KEY");
    assert_eq!(project.serve().await.get("/api/sessions").await, json!([]));
}

#[tokio::test]
async fn ctrl_c_stops_the_command_and_leaves_a_session_that_can_go_on() {
    interrupt_with(Signal::INT).await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn closing_the_terminal_does_the_same() {
    interrupt_with(Signal::HUP).await;
}

#[tokio::test]
async fn under_nohup_a_run_outlasts_its_terminal() {
    let wait = bash("echo begun > begun; until [ -e closed ]; do sleep 0.05; done");
    let model = ScriptedModel::sequence([wait, says("Finished.")]).await;
    let project = Project::new(&model);
    let mut command = project.program("nohup", &[env!("CARGO_BIN_EXE_planck"), "run", "go"]);
    let child = command.process_group(0).spawn().unwrap();
    project.written("begun").await;
    kill_process_group(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::HUP).unwrap();
    project.write("closed", "");
    let run = Run::from(eventually(child.wait_with_output()).await.unwrap());
    assert_eq!(run.ok().stdout, "Finished.\n");
}

#[tokio::test]
async fn a_notice_of_a_background_command_is_promised_only_where_one_will_come() {
    let job = || calls("bash", json!({"command": "sleep 600", "background": true}));
    let model = ScriptedModel::sequence([job(), says("ok"), job(), says("ok")]).await;
    let project = Project::new(&model);
    project.run(&["go"]).await.ok();
    project.serve().await.chat().await.ask("go").await;
    let [in_run, in_server] = [1, 3].map(|index| model.requests()[index].last_result().to_owned());
    assert_has(&in_run, "wait for it before you answer");
    assert!(!in_run.contains("A notice will come"), "{in_run}");
    assert_has(&in_server, "A notice will come");
}

async fn interrupt_with(signal: Signal) {
    let model = ScriptedModel::sequence([
        bash(&format!("echo so far; {WHO_AM_I} > pid; sleep 600")),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    let child = project.command(&["run", "--json", "go"]).process_group(0).spawn().unwrap();
    let pid = project.written("pid").await;
    kill_process_group(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
    let run = Run::from(eventually(child.wait_with_output()).await.unwrap()).exited(130);
    assert_has(&only(&run.events(), "tool_end")["result"], "so far");
    until(async || !is_alive(&pid)).await;

    let server = project.serve().await;
    assert_eq!(server.rejoin(&run.session(), None).await.detail().await["busy"], false);
    project.run(&["--session", &run.session(), "go on"]).await.ok();
    model.assert_sound();
}

#[tokio::test]
async fn runs_started_together_share_a_new_store() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    let runs = ["a", "b", "c", "d", "e", "f"]
        .map(async |word| assert_eq!(project.run(&[word]).await.ok().answer(), word));
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn the_first_request_of_a_coding_agent_is_small() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    Project::new(&model)
        .with_team(&[member("lead", &["read", "write", "edit", "bash"])])
        .run(&["hi"])
        .await
        .ok();
    assert!(model.requests()[0].bytes <= 4_800, "{} bytes", model.requests()[0].bytes);
}
