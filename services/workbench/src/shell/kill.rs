//! Kills process groups, along with descendants that moved out of them, as `timeout` does.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

struct Process {
    id: Pid,
    parent: Option<Pid>,
    group: Option<Pid>,
    session: Option<Pid>,
}

/// Kills the members of `groups` and of `session`, and their descendants, but never this process.
pub fn kill_process_trees(groups: &[Pid], session: Option<Pid>) {
    // Stop them first: a dead parent's children can no longer be found, and a running parent starts
    // more.
    for group in groups {
        let _ = kill_process_group(*group, Signal::STOP);
    }
    for id in members_and_descendants(groups, session) {
        // If it leads a group, this also catches the children that it made since the listing.
        let _ = kill_process_group(id, Signal::KILL);
        let _ = kill_process(id, Signal::KILL);
    }
    for group in groups {
        let _ = kill_process_group(*group, Signal::KILL);
    }
}

fn members_and_descendants(groups: &[Pid], session: Option<Pid>) -> HashSet<Pid> {
    let listed = |id: Option<Pid>| id.is_some_and(|id| groups.contains(&id) || Some(id) == session);
    let processes = other_processes();
    let mut found = HashSet::new();
    loop {
        let known = found.len();
        for process in &processes {
            let descends = process.parent.is_some_and(|parent| found.contains(&parent));
            if descends || listed(process.group) || listed(process.session) {
                found.insert(process.id);
            }
        }
        if found.len() == known {
            return found;
        }
    }
}

/// Empty on systems without `/proc`, where only the groups themselves are killed.
fn other_processes() -> Vec<Process> {
    let this = getpid();
    // A `/proc` mounted for another PID namespace lists ids that mean other processes here.
    let listed_as = fs::read_link("/proc/self").ok().and_then(|link| parse_id(link.to_str()?));
    if listed_as != Some(this) {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| parse_id(entry.file_name().to_str()?));
    ids.filter(|id| *id != this).filter_map(describe).collect()
}

fn describe(id: Pid) -> Option<Process> {
    let stat = fs::read(format!("/proc/{}/stat", id.as_raw_nonzero())).ok()?;
    // The layout is `id (name) state parent group session`, and a name can hold any bytes.
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    let mut ids = after_name.split_whitespace().skip(1).map(parse_id);
    Some(Process { id, parent: ids.next()?, group: ids.next()?, session: ids.next()? })
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|id| *id > 0)?)
}
