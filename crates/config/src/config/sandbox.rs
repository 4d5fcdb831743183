//! How the workbench is confined.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Config, Layer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    Off,
}

/// A change of any of these needs a new workbench.
#[derive(Clone, Default, PartialEq)]
pub struct SandboxSettings {
    pub mode: SandboxMode,
    /// As written: absolute, or relative to `~` or to the workspace.
    pub readable: Vec<String>,
    pub writable: Vec<String>,
    /// The files of the workspace that trusted sidecars run.
    pub programs: Vec<PathBuf>,
    /// The settings files of package managers that may hold a credential, wherever they are.
    pub secret_settings: Vec<PathBuf>,
    /// Cargo's settings files that hold none.
    pub cargo_settings: Vec<PathBuf>,
    /// The workspace's files of other tools that hold a secret.
    pub other_tools_secrets: Vec<PathBuf>,
}

pub type Ports = BTreeSet<NonZeroU16>;

impl Config {
    pub(super) fn apply_sandbox(&mut self, layer: &Layer<'_>) {
        let file = &layer.file;
        if layer.trusted {
            self.sandbox.mode = file.sandbox.unwrap_or(self.sandbox.mode);
            self.sandbox.readable.extend(file.readable_paths.iter().cloned());
            self.sandbox.writable.extend(file.writable_paths.iter().cloned());
            self.expose_ports.extend(&file.expose_ports);
            return;
        }
        let mode = file.sandbox.filter(|mode| *mode != self.sandbox.mode);
        self.withheld.extend(mode.map(|mode| format!("sandbox `{mode:?}`").to_lowercase()));
        for (kind, paths) in
            [("readable", &file.readable_paths), ("writable", &file.writable_paths)]
        {
            self.withheld.extend(paths.iter().map(|path| format!("{kind} path `{path}`")));
        }
        self.withheld.extend(file.expose_ports.iter().map(|port| format!("exposed port {port}")));
    }
}
