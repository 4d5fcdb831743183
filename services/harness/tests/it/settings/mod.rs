//! Secrets, set-up and settings.

mod secrets;

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::support::*;

/// `planck secret set` with `args`, and `value` on its standard input.
pub async fn set_secret(project: &Project, args: &[&str], value: &str) -> Run {
    let mut command = project.command(&[&["secret", "set"], args].concat());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // A command that refuses its arguments reads nothing.
    let _ = child.stdin.take().unwrap().write_all(value.as_bytes()).await;
    eventually(child.wait_with_output()).await.unwrap().into()
}
