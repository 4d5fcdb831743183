//! A command that the sandbox blocks gets only the system's error. These notes name the setting.

use planck_config::home_of;
use planck_protocol::guarded::OF_OTHER_TOOLS;

use crate::sandbox::{Mechanism, Sandbox};

const DENIED: [&str; 5] = [
    "read-only file system",
    "permission denied",
    "device or resource busy",
    "could not write config file",
    "could not lock config file",
];
const UNREACHABLE: [&str; 5] = [
    "could not resolve host",
    "network is unreachable",
    "name resolution",
    "unknownhostexception",
    "getaddrinfo",
];
const REFUSED: [&str; 3] =
    ["connection refused", "couldn't connect to server", "failed to connect to"];

/// How git starts a line about a file that it could not change. It may still exit with 0.
const GIT_FAILURES: [&str; 4] = [
    "error: unable to ",
    "warning: unable to unlink",
    "warning: failed to remove",
    "fatal: cannot create directory",
];
const HALF_DONE: &str = "[Git could not change the files that configure agents, which are read-only, so \
    it did only a part of its work: see `git status`. Do not commit the differences in those files. \
    To go back, `git add` them, then switch back or pop the stash. Then ask the user to run the \
    command themselves.]";

const IN_CONTAINER: [(&[&str], &str); 3] = [
    (
        &DENIED,
        "[Commands run in a container. They write only to the workspace, /tmp and $HOME, and never \
         to .planck or to git's hooks and config. System packages are added by the user, to its image.]",
    ),
    (&UNREACHABLE, "[The only way out is the proxy in $HTTPS_PROXY: tell the program to use it.]"),
    (
        &REFUSED,
        "[localhost is the workbench's own container. The proxy reaches a private address only if \
         the user adds it to AGENT_VAULT_NETWORK_ALLOWLIST.]",
    ),
];

impl Sandbox {
    /// For the output of a command. With `has_met_proxy`, the proxy's own words explain the network.
    pub fn advice(
        &self,
        output: &str,
        has_failed: bool,
        has_met_proxy: bool,
    ) -> Option<&'static str> {
        let lower = output.to_lowercase();
        // A command that succeeds may just have printed the words, as a search does. An error has
        // them after a path or a code.
        let is_error =
            |(at, _)| has_failed || [": ", "] ", ") "].iter().any(|it| lower[..at].ends_with(it));
        let says = |signs: &[&str]| {
            (!has_met_proxy || signs == DENIED)
                && signs.iter().any(|sign| lower.match_indices(sign).any(is_error))
        };
        let is_isolated = matches!(self.mechanism, Mechanism::Bubblewrap(_));
        if !self.confines_commands() {
            None
        } else if self.view.is_none() && output.lines().any(is_git_at_a_guard) {
            Some(HALF_DONE)
        } else if self.view.is_some() && is_isolated && says(&["device or resource busy"]) {
            Some(
                "[A large git-ignored folder is mounted here. You can empty it, but not remove it.]",
            )
        } else if self.view.is_some() && !self.mechanism.has_mounts() && says(&DENIED) {
            Some(
                "[Commands are confined. They write only to $PLANCK_WORKSPACE, which is your copy \
                 of the project, $TMPDIR and $HOME. The user's own copy is closed to them.]",
            )
        } else if self.container().is_some() {
            IN_CONTAINER.iter().find(|(signs, _)| says(signs)).map(|(_, note)| *note)
        } else if says(&DENIED) || has_failed && is_isolated && self.misses_hidden_path(output) {
            Some(
                "[Commands are confined. They write only to the workspace, $TMPDIR and a $HOME of \
                 their own, and never to .planck or to git's hooks and config. The user can open a \
                 path, such as \".git/config\", with `readable_paths` or `writable_paths` in config.json.]",
            )
        } else if is_isolated && says(&UNREACHABLE) {
            Some(
                "[The only way out is the proxy in $HTTPS_PROXY: tell the program to use it. For \
                 one that cannot, the user must set `sandbox` to \"landlock\" or \"off\".]",
            )
        } else if is_isolated && says(&REFUSED) {
            Some(
                "[localhost is the workbench's own. For a server on the user's machine, the user \
                 must add \"localhost:PORT\" to `allow_hosts` in config.json.]",
            )
        } else {
            None
        }
    }

    fn misses_hidden_path(&self, output: &str) -> bool {
        let lines = output.lines().filter(|line| line.contains("No such file or directory"));
        let mut words = lines.flat_map(|line| line.split([' ', ':', '\'', '"', '`', '‘', '’']));
        let home = home_of(self.workspace());
        words.any(|word| {
            let path = std::path::Path::new(word);
            let is_scratch =
                path.starts_with(crate::bubblewrap::SCRATCH) && !path.starts_with(&home);
            // Judge by the path alone, so as not to tell the agent whether the file exists.
            path.is_absolute() && !is_scratch && !self.layout.shows(path)
        })
    }
}

fn is_git_at_a_guard(line: &str) -> bool {
    GIT_FAILURES.iter().any(|start| line.starts_with(start))
        && OF_OTHER_TOOLS.iter().chain(&[".planck/"]).any(|name| line.contains(name))
        // `git stash -u` and `git clean` say this of the empty folder that Planck has made.
        && !line.contains(".planck/: ")
}
