//! Files that hold both work and what judges it: manifests, and sources with tests inside.

use std::path::Path;

use serde_json::{Map, Value};

use super::conventions::{has_extension, name_of};
use super::rust;

/// What a runner reads in `package.json`.
#[rustfmt::skip]
const PACKAGE_KEYS: &[&str] = &[
    "scripts", "config", "workspaces", "overrides", "resolutions", "devDependencies", "jest", "mocha",
    "ava", "tap", "c8", "nyc", "babel", "eslintConfig", "xo",
];

/// A fence in Rust's documentation is a test if it has no language, or starts with one of these.
const RUN_FENCES: [&str; 5] = ["rust", "should_panic", "no_run", "compile_fail", "edition"];
/// In a table of Cargo's that is otherwise work, these keys turn tests off.
const CARGO_SWITCHES: [&str; 6] =
    ["test", "harness", "required-features", "exclude", "default-members", "default"];

/// The parts of one file's change.
pub(super) enum Separated {
    /// Nothing that judges has changed.
    OnlyWork,
    /// What judges has changed, and cannot be told from the work.
    Entangled,
    Apart {
        /// The new work with the old tests.
        original_tests: String,
        /// The old work with the new tests, if the file was there before.
        without_work: Option<String>,
    },
}

pub(super) fn can_be_mixed(path: &Path) -> bool {
    has_extension(path, &["rs", "py"])
        || matches!(name_of(path), "package.json" | "Cargo.toml" | "pyproject.toml")
}

/// `old` is None for a new file. `is_gone` says whether a Rust module of some name was deleted
/// along with nothing that judges.
pub(super) fn separate(
    path: &Path,
    old: Option<&str>,
    new: &str,
    is_gone: impl Fn(&str) -> bool,
) -> Separated {
    let manifest =
        |original_tests| Separated::Apart { original_tests, without_work: Some(new.to_owned()) };
    match (name_of(path), old) {
        ("package.json" | "Cargo.toml", None) => Separated::OnlyWork,
        ("package.json", Some(old)) => match package_with_old_scripts(old, new) {
            Ok(restored) => restored.map_or(Separated::OnlyWork, manifest),
            Err(_) => Separated::Entangled,
        },
        ("Cargo.toml" | "pyproject.toml", _) => {
            toml_with_old_settings(old.unwrap_or_default(), new)
                .map_or(Separated::OnlyWork, manifest)
        }
        _ if old.is_some_and(|old| has_lost_examples(old, new)) => Separated::Entangled,
        _ if has_extension(path, &["rs"]) => separate_rust(old, new, is_gone),
        _ => Separated::OnlyWork,
    }
}

/// Whether a source file has tests inside.
pub(super) fn has_tests(path: &Path, text: &str) -> bool {
    has_extension(path, &["rs"]) && !rust::split(text).tests.is_empty()
        || !examples(text).is_empty()
}

fn separate_rust(old: Option<&str>, new: &str, is_gone: impl Fn(&str) -> bool) -> Separated {
    let (before, after) = (rust::split(old.unwrap_or_default()), rust::split(new));
    if old.is_some() && rust::is_entangled(&before, &after) {
        return Separated::Entangled;
    }
    // A module that is no longer declared takes its tests with it.
    let dropped = rust::dropped_modules(&before, &after).into_iter();
    let dropped: String =
        dropped.filter(|(_, name)| !is_gone(name)).flat_map(|(line, _)| ["\n", line]).collect();
    if before.tests == after.tests && dropped.is_empty() {
        return Separated::OnlyWork;
    }
    Separated::Apart {
        original_tests: format!("{}{dropped}{}\n", after.code.trim_end(), before.tests),
        without_work: old.map(|_| format!("{}{}\n", before.code.trim_end(), after.tests)),
    }
}

/// The examples in a file's documentation, which Rust and Python run as tests.
fn examples(text: &str) -> Vec<String> {
    let (mut found, mut is_fenced, mut is_prompted) = (Vec::<String>::new(), false, false);
    for line in text.lines().map(str::trim) {
        let comment = line.strip_prefix("///").or(line.strip_prefix("//!")).map(str::trim);
        let is_fence = comment.is_some_and(|it| it.starts_with("```"));
        let is_start = is_fence && !is_fenced || line.starts_with(">>> ") && !is_prompted;
        is_fenced = comment.is_some() && is_fenced != is_fence;
        is_prompted = line.starts_with(">>> ")
            || is_prompted && !line.is_empty() && !line.starts_with("\"\"\"");
        found.extend(is_start.then(String::new));
        if let Some(example) = found.last_mut().filter(|_| is_fenced || is_prompted) {
            example.extend([line, "\n"]);
        }
    }
    found.retain(|example| {
        let language = example.lines().next().and_then(|line| line.split("```").nth(1));
        language
            .is_none_or(|it| it.is_empty() || RUN_FENCES.iter().any(|start| it.starts_with(start)))
    });
    found
}

/// An example may grow at its end.
fn has_lost_examples(old: &str, new: &str) -> bool {
    let kept = examples(new);
    examples(old).iter().any(|example| !kept.iter().any(|it| it.starts_with(example)))
}

/// `new` with the old settings of runners, or None if it has them already. A development
/// dependency may be added or get another version, but not be removed or point elsewhere.
fn package_with_old_scripts(old: &str, new: &str) -> serde_json::Result<Option<String>> {
    let parse = |text: &str| serde_json::from_str(text.trim_start_matches('\u{feff}'));
    let (old, new): (Map<String, Value>, Map<String, Value>) = (parse(old)?, parse(new)?);
    let mut restored = new.clone();
    for key in PACKAGE_KEYS.iter().copied() {
        match (old.get(key), restored.get_mut(key)) {
            (Some(Value::Object(old)), Some(Value::Object(new))) if key == "devDependencies" => {
                let is_version =
                    |it: &Value| it.as_str().is_some_and(|it| !it.contains([':', '/']));
                let replaced =
                    old.iter().filter(|(name, _)| !new.get(*name).is_some_and(is_version));
                new.extend(
                    replaced.map(|(name, it)| (name.clone(), it.clone())).collect::<Vec<_>>(),
                );
            }
            (None, _) if key == "devDependencies" => {}
            (Some(value), _) => drop(restored.insert(key.to_owned(), value.clone())),
            (None, _) => drop(restored.shift_remove(key)),
        }
    }
    Ok((restored != new).then(|| format!("{:#}\n", Value::Object(restored))))
}

/// `old` with the tables of `new` that only say what is built and from what. None if `new` differs
/// in no other table.
fn toml_with_old_settings(old: &str, new: &str) -> Option<String> {
    let (old, new) = (tables(old), tables(new));
    let lines_of = |tables: &[(&str, String)], name: &str| -> Vec<String> {
        let texts = tables.iter().filter(|(it, _)| *it == name);
        texts.flat_map(|(_, text)| text.lines().map(|it| it.trim().to_owned())).collect()
    };
    let is_work = |name: &str| match name {
        "project" | "project.scripts" | "project.urls" | "build-system" | "dependency-groups"
        | "tool.poetry" => true,
        "bin" | "example" | "features" | "workspace" => {
            only_adds(&lines_of(&old, name), &lines_of(&new, name))
        }
        _ => name.split('.').any(|part| part.ends_with("dependencies")),
    };
    let part = |tables: &[(&str, String)], wanted: bool| -> String {
        tables.iter().filter(|(name, _)| is_work(name) == wanted).map(|(_, text)| &**text).collect()
    };
    let (old_settings, new_settings) = (part(&old, false), part(&new, false));
    let is_setting = |line: &&str| {
        !key_of(line).is_empty()
            && !line.starts_with('#')
            && !matches!(key_of(line), "version" | "description")
    };
    let is_same =
        old_settings.lines().filter(is_setting).eq(new_settings.lines().filter(is_setting));
    (!is_same).then(|| old_settings + &part(&new, true))
}

/// Whether a table of Cargo's still names all that it did, and has no new switch.
fn only_adds(old: &[String], new: &[String]) -> bool {
    let is_switch = |line: &&String| CARGO_SWITCHES.contains(&key_of(line));
    let text = new.iter().filter_map(|line| line.split('#').next()).collect::<String>();
    let mut names = old.iter().flat_map(|line| line.split('"').skip(1).step_by(2));
    names.all(|name| text.contains(&format!("\"{name}\"")))
        && new.iter().filter(is_switch).eq(old.iter().filter(is_switch))
}

fn key_of(line: &str) -> &str {
    line.split('=').next().unwrap_or_default().trim()
}

/// Each table's name and text. What comes before the first has no name.
fn tables(text: &str) -> Vec<(&str, String)> {
    let mut tables = vec![("", String::new())];
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            let name = header.trim_start_matches('[').split(']').next().unwrap_or_default();
            tables.push((name, String::new()));
        }
        tables.last_mut().into_iter().for_each(|(_, text)| text.extend([line, "\n"]));
    }
    tables
}
