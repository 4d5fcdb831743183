//! The stack's tests mean something only if the stand-ins fail where the real programs would.
#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

fn program(line: &str, folder: &Path) -> Command {
    let mut words = line.split(' ');
    let built = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut command = Command::new(built.join("examples/stand-in"));
    command.arg0(words.next().unwrap()).args(words).current_dir(folder).kill_on_drop(true);
    command.env("HOME", folder).env("BEADS_DIR", folder.join(".beads"));
    command
}

/// With its port.
async fn dolt(folder: &Path, password: &str) -> (Child, String) {
    let mut command = program("dolt --host 127.0.0.1 --port 0", folder);
    let mut child =
        command.env("DOLT_ROOT_PASSWORD", password).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await;
    (child, address.unwrap().unwrap().replace("127.0.0.1:", ""))
}

#[tokio::test]
async fn bd_needs_a_repository_and_dolt_s_first_password() {
    let [data, work] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let bd = async |line: &str, port: &str, password: &str| {
        let mut command = program(line, work.path());
        command.env("BEADS_DOLT_SERVER_PORT", port).env("BEADS_DOLT_PASSWORD", password);
        command.env("GIT_CEILING_DIRECTORIES", work.path().parent().unwrap());
        command.output().await.unwrap().status.success()
    };
    let init = "bd init --server --prefix planck";
    let (mut server, port) = dolt(data.path(), "dummy-first").await;
    assert!(!bd(init, &port, "dummy-first").await);
    Command::new("git").args(["init", "-q"]).current_dir(work.path()).status().await.unwrap();
    assert!(!bd(init, &port, "dummy-wrong").await);
    assert!(bd(init, &port, "dummy-first").await);
    assert!(!bd(init, &port, "dummy-first").await);

    server.kill().await.unwrap();
    let (_server, port) = dolt(data.path(), "dummy-second").await;
    assert!(!bd("bd migrate schema", &port, "dummy-second").await);
    assert!(bd("bd migrate schema", &port, "dummy-first").await);
}
