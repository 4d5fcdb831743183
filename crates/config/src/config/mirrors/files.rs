//! Finds the user's settings files and variables, where each package manager looks for them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::{Workspace, files, home_of, work_tree_root};

/// The starts of the names of the variables that may matter, in upper case.
const FAMILIES: [&str; 7] = ["PIP_", "UV_", "NPM_CONFIG_", "CARGO_", "GO", "NETRC", "XDG_CONFIG_"];
/// Takes the place of `/` for the machine's own files, such as `/etc/pip.conf`.
const SYSTEM_ROOT: &str = "PLANCK_SYSTEM_ROOT";
const MAC_SETTINGS: &str = "Library/Application Support";
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Pip,
    Uv,
    Npm,
    Cargo,
    CargoTokens,
    Go,
    Netrc,
}

#[derive(Clone, PartialEq)]
pub(super) struct SettingsFile {
    pub kind: Kind,
    pub path: PathBuf,
    pub text: Result<String, String>,
}

/// All that the mirrors are read from.
#[derive(Clone, PartialEq)]
pub(in crate::config) struct MirrorSources {
    /// Of two of a kind, the later wins.
    files: Vec<SettingsFile>,
    pub(super) variables: BTreeMap<String, String>,
    home: PathBuf,
    root: PathBuf,
    /// The other folders in which agents can write, whatever the settings.
    agents_folders: Vec<PathBuf>,
}

impl MirrorSources {
    pub(in crate::config) fn read(workspace: &Workspace) -> Self {
        let home = home_of(workspace);
        // A host program that gives another home does not want this account's settings.
        let is_ours = std::env::home_dir().is_some_and(|ours| real(&ours) == real(&home));
        let matters = |(name, value): &(String, String)| {
            let name = name.to_uppercase();
            is_ours && !value.trim().is_empty() && FAMILIES.iter().any(|it| name.starts_with(it))
        };
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = variables.filter(matters).collect();
        let system = std::env::var_os(SYSTEM_ROOT).map_or("/".into(), PathBuf::from);
        let system = of_system(&system).into_iter().filter(|_| is_ours);
        let files = system.chain(of_user(&home, &variables)).filter_map(|(kind, path)| {
            let is_readable = path.is_absolute() && path.is_file() && File::open(&path).is_ok();
            let text = is_readable.then(|| files::read_text(&path))?.transpose()?;
            Some(SettingsFile { kind, path, text })
        });
        let files = files.collect();
        let git = work_tree_root(workspace).and_then(crate::git_common_dir);
        let own = [workspace.state_dir().to_owned(), workspace.global_dir().join("run")];
        let agents_folders = own.into_iter().chain(git).collect();
        Self { files, variables, home, root: workspace.root().to_owned(), agents_folders }
    }

    /// The files that no agent can write or swap. `writable` is `writable_paths`.
    pub(super) fn beyond_agents(
        &self,
        writable: &[String],
        notices: &mut Vec<String>,
    ) -> Vec<&SettingsFile> {
        let named = writable.iter().map(|entry| match Path::new(entry.trim()).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.root.join(entry.trim()),
        });
        let open = named.chain(self.agents_folders.clone()).chain([self.root.clone()]);
        let open = Vec::from_iter(open.map(|folder| real(&folder)));
        let (agents, users): (Vec<_>, _) =
            self.files.iter().partition(|file| leads_through(&file.path, &open, MAX_LINKS));
        for file in agents.iter().filter(|it| it.text.as_ref().is_ok_and(|it| it.contains("://"))) {
            let path = file.path.display();
            notices.push(format!("{path} opens no mirror, since agents can write it"));
        }
        users
    }
}

impl SettingsFile {
    /// Errs towards yes: it judges all of the file, and not only the settings that are read.
    pub fn may_hold_secret(&self) -> bool {
        let Ok(text) = &self.text else { return true };
        let text = text.to_lowercase().replace("cargo:token", "");
        let says_secret = |line: &str| {
            ["token", "password", "secret", "_auth", "[env", "env."]
                .iter()
                .any(|it| line.contains(it))
                || line.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
        };
        text.lines().any(says_secret)
    }
}

fn of_system(root: &Path) -> [(Kind, PathBuf); 6] {
    [
        (Kind::Pip, "etc/xdg/pip/pip.conf"),
        (Kind::Pip, "etc/pip.conf"),
        (Kind::Uv, "etc/uv/uv.toml"),
        (Kind::Npm, "etc/npmrc"),
        (Kind::Npm, "usr/etc/npmrc"),
        (Kind::Npm, "usr/local/etc/npmrc"),
    ]
    .map(|(kind, path)| (kind, root.join(path)))
}

fn of_user(home: &Path, variables: &BTreeMap<String, String>) -> Vec<(Kind, PathBuf)> {
    let named = |wanted: &str| {
        let found = variables.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, path)| PathBuf::from(path))
    };
    let settings = named("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let cargo = named("CARGO_HOME").unwrap_or(home.join(".cargo"));
    let mac = home.join(MAC_SETTINGS);
    let pip = [home.join(".pip"), mac.join("pip"), settings.join("pip")];
    // A file that a variable names takes the place of the usual ones.
    let places = [
        (Kind::Pip, named("PIP_CONFIG_FILE"), pip.map(|it| it.join("pip.conf")).into()),
        (Kind::Uv, named("UV_CONFIG_FILE"), vec![settings.join("uv/uv.toml")]),
        (Kind::Npm, named("NPM_CONFIG_GLOBALCONFIG"), vec![]),
        (Kind::Npm, named("NPM_CONFIG_USERCONFIG"), vec![home.join(".npmrc")]),
        (Kind::Cargo, None, vec![cargo.join("config.toml"), cargo.join("config")]),
        (Kind::CargoTokens, None, vec![cargo.join("credentials.toml"), cargo.join("credentials")]),
        (Kind::Go, named("GOENV"), vec![mac.join("go/env"), settings.join("go/env")]),
        (Kind::Netrc, named("NETRC"), vec![home.join(".netrc")]),
    ];
    let files = places.into_iter().flat_map(|(kind, named, usual)| {
        named.map_or(usual, |path| vec![path]).into_iter().map(move |path| (kind, path))
    });
    files.collect()
}

/// Whether `path`, or any link on the way to it, lies in one of `folders`.
fn leads_through(path: &Path, folders: &[PathBuf], links_left: usize) -> bool {
    path.ancestors().any(|part| {
        let follows = |target: PathBuf| {
            links_left == 0 || leads_through(&part.with_file_name(target), folders, links_left - 1)
        };
        folders.iter().any(|folder| real(part).starts_with(folder))
            || part.read_link().is_ok_and(follows)
    })
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
