//! `install_docker.sh`.

mod checks;
mod lifecycle;
mod proxy;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// A path in the user's home folder.
fn own(stack: &Stack, name: &str) -> PathBuf {
    stack.checkout.with_file_name(name)
}

/// The checkout's installer, for a test that changes its environment.
fn installer(stack: &Stack, arguments: &[&str]) -> Command {
    let mut command = stack.as_user("sh", &[text(&stack.checkout.join("install_docker.sh"))]);
    command.args(arguments);
    command
}

/// A `PATH` on which `script` runs in place of the program. It has the real one as `real`.
fn path_with(stack: &Stack, program: &str, script: &str) -> String {
    let (folder, path) = (own(stack, &format!("own-{program}")), std::env::var("PATH").unwrap());
    let real = format!("real() {{ PATH='{path}' {program} \"$@\"; }}");
    stack.write(folder.join(program), &format!("#!/bin/sh\n{real}\n{script}\n"));
    stack.sh(&format!("chmod +x '{}'", text(&folder.join(program))));
    format!("{}:{path}", text(&folder))
}

/// A folder of BusyBox's programs, `sh` among them.
fn busybox(stack: &Stack) -> String {
    // Its setpriv cannot change users, and would hide the one with which these tests do.
    stack.sh("mkdir -p ../busybox && busybox --install -s ../busybox && rm -f ../busybox/setpriv");
    text(&own(stack, "busybox")).to_owned()
}

#[track_caller]
fn assert_refused(run: &Run, parts: &[&str]) {
    assert_eq!(run.code, Some(1), "{run:#?}");
    for part in parts {
        assert_has(&run.stderr, part);
    }
}
