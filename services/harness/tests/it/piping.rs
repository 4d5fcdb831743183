//! `planck run` with something on its standard input.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};

use crate::support::*;

fn start(project: &Project, words: &[&str]) -> (Child, ChildStdin) {
    let mut command = project.command(&[&["run"], words].concat());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let pipe = child.stdin.take().unwrap();
    (child, pipe)
}

async fn finish(child: Child) -> Run {
    eventually(child.wait_with_output()).await.unwrap().into()
}

async fn run_with(project: &Project, words: &[&str], input: &[u8]) -> Run {
    let (child, mut pipe) = start(project, words);
    // Input that is too large is refused before its end.
    let _ = pipe.write_all(input).await;
    drop(pipe);
    finish(child).await
}

#[tokio::test]
async fn piped_input_joins_the_prompt() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    for (words, input, prompt) in [
        (&["Review", "this"][..], "\u{feff}+ crème", "Review this\n\n+ crème\n"),
        (&["Review", "-"], "+ a line", "Review\n\n+ a line\n"),
        (&["-"], "All of it", "All of it\n"),
        (&["Alone"], "\r\n", "Alone\n"),
    ] {
        assert_eq!(run_with(&project, words, input.as_bytes()).await.ok().stdout, prompt);
    }
}

#[tokio::test]
async fn input_that_cannot_be_sent_is_refused_and_not_dropped() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    for (input, cause) in [(b"caf\xe9".to_vec(), "not UTF-8"), (vec![b'x'; 5 << 20], "4 MB")] {
        assert_has(&run_with(&project, &["Review"], &input).await.exited(2).stderr, cause);
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_pipe_that_stays_silent_does_not_hang_the_run() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    let (child, _open) = start(&project, &["Alone"]);
    let run = finish(child).await.ok();
    assert_eq!(run.stdout, "Alone\n");
    assert_has(&run.stderr, "has not ended");
}

#[tokio::test]
async fn nor_does_one_that_falls_silent_and_the_model_is_told() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    let (child, mut open) = start(&project, &["Review"]);
    open.write_all(b"caf\xc3").await.unwrap();
    let run = finish(child).await.ok();
    assert_eq!(run.stdout, "Review\n\ncaf\n[The input has paused here, and may be incomplete.]\n");
    assert_has(&run.stderr, "has not ended");
}

#[tokio::test]
async fn input_from_a_slow_command_is_not_lost() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("Which?").after(&gate), says("Looks right.")]).await;
    let project = Project::new(&model);
    let (child, mut pipe) = start(&project, &["Review"]);
    assert_eq!(model.wait_for("claude", 1).await.last_user(), "Review");
    // More than a pipe holds, so the write ends only after Planck has begun to read.
    pipe.write_all("a late line\n".repeat(10_000).as_bytes()).await.unwrap();
    drop(pipe);
    gate.open();
    assert_eq!(finish(child).await.ok().stdout, "Looks right.\n");
    assert_has(model.requests()[1].last_user(), "a late line");
}
