//! Imports run one way: a crate or a module may use only those in the rows above its own.

// Helpers are test code too, though clippy only knows that of `#[test]` functions.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `crates` and `services`.
const CRATES: &[&[&str]] = &[
    &["protocol"],
    &["ai"],
    &["agent", "forge", "sidecar-kit", "vault"],
    &["config"],
    &["store", "sandbox"],
    &["headless", "workbench", "sidecar"],
    &["harness"],
];

/// The workbench and the sidecar know nothing of agents, so they may use only these.
const FOR_TOOL_SERVERS: &[&str] = &["protocol", "sidecar-kit", "vault"];

/// The modules of this crate.
const MODULES: &[&[&str]] = &[
    &["sessionless_usage"],
    &["background", "budget", "host", "monitor", "permissions", "text", "usage"],
    &["checkpoints", "sidecars"],
    &["board", "session"],
    &["notifications"],
    &["guest", "jobs", "path_completion", "schedules"],
    &["autopilot", "tools", "undo"],
    &["forge"],
    &["doctor", "inbox", "settings", "team"],
    &["batteries_server", "facade"],
    &["unstable"],
];

#[test]
fn no_module_imports_upward() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut problems = Vec::new();
    for file in rust_files(&source).iter().filter(|file| !file.ends_with("src/lib.rs")) {
        let path = file.strip_prefix(&source).unwrap();
        problems.extend(upward_imports(path, &fs::read_to_string(file).unwrap()));
    }
    assert_eq!(problems, [""; 0]);
}

#[test]
fn no_crate_depends_upward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let parents = ["crates", "services"].map(|parent| fs::read_dir(root.join(parent)).unwrap());
    for folder in parents.into_iter().flatten().flatten() {
        let name = folder.file_name().into_string().unwrap();
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
        let own = manifest.lines().filter_map(|line| line.strip_prefix("planck-"));
        for used in own.filter_map(|line| line.split(['.', ' ']).next()) {
            assert!(is_below(CRATES, used, &name), "`{name}` may not depend on `{used}`");
            if matches!(&*name, "workbench" | "sidecar") {
                assert!(FOR_TOOL_SERVERS.contains(&used), "`{name}` may not depend on `{used}`");
            }
        }
    }
}

#[test]
fn each_way_to_import_upward_is_refused() {
    for (path, code) in [
        ("session/slot.rs", "use crate::autopilot::Autopilot;"),
        ("session/slot.rs", "let board = crate::board::Board::new();"),
        ("session/slot.rs", "use crate::{\n    text,\n    team::{TeamServices, hooks},\n};"),
        ("session/slot.rs", "use crate::Planck;"),
        ("session/slot.rs", "use crate::*;"),
        ("session/slot.rs", "use super::super::undo;"),
        ("session/mod.rs", "use super::undo;"),
        ("jobs.rs", "use super::facade::Planck;"),
        ("unlisted.rs", "use crate::text;"),
    ] {
        assert_eq!(upward_imports(path.as_ref(), code).len(), 1, "{path}: {code}");
    }
    let allowed =
        "use crate::{text, session::{Session, Slot}};\nuse super::feed;\n/// [`crate::Planck`]";
    assert_eq!(upward_imports("session/slot.rs".as_ref(), allowed), [""; 0]);
}

/// `path` is the file's, from `src`. A name that the crate's root re-exports counts as upward.
fn upward_imports(path: &Path, text: &str) -> Vec<String> {
    let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    // Unit tests are a module further down, where `super` is the file itself.
    let source = text.split("\nmod tests {").next().unwrap();
    let code: String = source.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let used = code.split("crate::").skip(1).flat_map(first_names);
    let upward = used.filter(|used| used != module && !is_below(MODULES, used, module));
    upward.map(|used| format!("{} imports `{used}`", path.display())).collect()
}

/// The first name of the path that `code` starts with, or of each path in a `{...}` list.
fn first_names(code: &str) -> Vec<String> {
    let name =
        |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let Some(list) = code.strip_prefix('{') else { return vec![name(code)] };
    let mut depth = 1;
    let outermost = list.chars().map_while(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        (depth > 0).then_some(if depth == 1 { c } else { ' ' })
    });
    String::from_iter(outermost).split(',').filter(|it| !it.trim().is_empty()).map(name).collect()
}

/// False also if either is not listed.
fn is_below(layers: &[&[&str]], used: &str, user: &str) -> bool {
    let layer = |name| layers.iter().position(|layer| layer.contains(&name));
    layer(used).zip(layer(user)).is_some_and(|(used, user)| used < user)
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] }).collect()
}
