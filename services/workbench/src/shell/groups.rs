//! Gives each command a process group, and remembers the group for as long as it has members.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, test_kill_process, test_kill_process_group};
use tokio::process::{Child, Command};

use super::kill::kill_process_trees;
use crate::lock;

/// How often to check whether a group is empty. The system reuses an empty group's id, so the group
/// must be forgotten well before that.
const RECHECK: Duration = Duration::from_secs(1);

pub struct Groups {
    state: Arc<Mutex<State>>,
    /// A session that holds only this process and its descendants.
    own_session: Option<Pid>,
    has_terminal: bool,
}

#[derive(Default)]
struct State {
    running: HashSet<Pid>,
    /// Groups whose shell has exited, leaving children.
    left_behind: HashSet<Pid>,
    used: bool,
    closed: bool,
}

/// The processes of a running command. Dropping this kills them.
pub struct Group {
    id: Pid,
    state: Arc<Mutex<State>>,
}

impl Groups {
    pub fn new(own_session: Option<Pid>) -> Self {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let has_terminal = rustix::fs::open("/dev/tty", flags, Mode::empty()).is_ok();
        Self { state: Arc::default(), own_session, has_terminal }
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<(Child, Group)> {
        // Only a new session detaches from the terminal, but it costs a `fork` in place of
        // `posix_spawn`.
        if self.has_terminal {
            start_in_new_session(&mut command);
        } else {
            command.process_group(0);
        }
        // Held across the spawn, so that no command slips past `close`.
        let mut state = lock(&self.state);
        if state.closed {
            return Err(io::Error::other("the workbench is closing"));
        }
        let child = command.spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other("the shell has no process id"))?;
        state.running.insert(id);
        state.used = true;
        Ok((child, Group { id, state: self.state.clone() }))
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        if state.used {
            let mut groups: Vec<_> = state.running.drain().collect();
            groups.extend(state.left_behind.drain().filter(|id| still_ours(*id)));
            kill_process_trees(&groups, self.own_session);
        }
    }
}

impl Group {
    pub fn id(&self) -> Pid {
        self.id
    }

    /// Lets the children of a shell that has exited live until the workbench closes.
    pub fn release(self) {
        let id = self.id;
        let shared = self.state.clone();
        let mut state = lock(&self.state);
        if state.running.remove(&id) && still_ours(id) {
            state.left_behind.insert(id);
            tokio::spawn(async move {
                while still_ours(id) {
                    tokio::time::sleep(RECHECK).await;
                }
                lock(&shared).left_behind.remove(&id);
            });
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if lock(&self.state).running.remove(&self.id) {
            kill_process_trees(&[self.id], None);
        }
    }
}

/// Whether the group still has members and is ours. Our shell has exited, so a live process with
/// the group's id means that the id has been reused.
fn still_ours(group: Pid) -> bool {
    test_kill_process_group(group).is_ok() && test_kill_process(group).is_err()
}

#[allow(unsafe_code)]
fn start_in_new_session(command: &mut Command) {
    // SAFETY: between `fork` and `exec` the closure makes one async-signal-safe system call, and
    // neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
}
