//! Lists the instructions, skills, commands, agents and MCP servers that were loaded, and the files
//! of that kind that were not.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use planck_config::{
    ConfigSnapshot, PromptFiles, Workspace, absolute_path, home_of, instructions, work_tree_root,
};
use planck_protocol::check::Area::Configuration;
use planck_protocol::check::Check;
use planck_protocol::guarded::{MCP_FILE, OF_OTHER_TOOLS};

use crate::tools::ToolNames;

const RULES: &str = "move the rules to AGENTS.md, or import them there with `@path`";
const SERVERS: &str = "copy the servers to .mcp.json, or to config.json";
const SETTINGS: &str =
    "its hooks, permissions and `env` do not apply; set `permissions` in config.json";
const LIBRARY: &str = "link or copy them into .agents";
/// What other tools read and Planck does not, from the workspace or from `~/`, and what to do.
const UNSUPPORTED: [(&str, &str); 27] = [
    (".claude/settings.json", SETTINGS),
    (".claude/settings.local.json", SETTINGS),
    (".claude/rules", RULES),
    (".clinerules", RULES),
    (".codex/config.toml", SERVERS),
    (".codex/skills", LIBRARY),
    (".cursor/commands", LIBRARY),
    (".cursor/mcp.json", SERVERS),
    (".cursor/rules", RULES),
    (".cursor/skills", LIBRARY),
    (".cursorrules", RULES),
    (".gemini/settings.json", SERVERS),
    (".github/copilot-instructions.md", RULES),
    (".github/instructions", RULES),
    (".github/prompts", LIBRARY),
    (".github/skills", LIBRARY),
    (".vscode/mcp.json", SERVERS),
    (".windsurf/rules", RULES),
    (".windsurfrules", RULES),
    ("GEMINI.md", RULES),
    ("opencode.json", SERVERS),
    ("~/.claude.json", SERVERS),
    ("~/.claude/plugins", "link the skills that you want into ~/.agents/skills"),
    ("~/.claude/rules", RULES),
    ("~/.claude/settings.json", SETTINGS),
    ("~/.codex/AGENTS.md", RULES),
    ("~/.cursor/mcp.json", SERVERS),
];

/// Files that are broken or refused are among the snapshot's notices, and are not repeated here.
pub(super) fn check(
    workspace: &Workspace,
    snapshot: &ConfigSnapshot,
    tools: &ToolNames,
) -> Vec<Check> {
    let (mut checks, mut passed_over) = (Vec::new(), Vec::new());
    let mut loaded = Vec::new();
    for (name, found) in [
        ("instructions", instructions::of_workspace(workspace)),
        ("folders' instructions", instructions::of_all_folders(workspace)),
    ] {
        let paths = Vec::from_iter(found.files.into_iter().map(|(path, _)| path));
        checks.extend(list(name, "", paths.iter().map(|path| path.display().to_string())));
        checks.extend(found.problems.into_iter().map(|it| Check::warning(Configuration, name, it)));
        passed_over.extend(found.passed_over);
        loaded.extend(paths);
    }
    let ConfigSnapshot { skills, commands, agents, config, .. } = snapshot;
    for (name, files) in [("skills", skills), ("commands", commands), ("agents", agents)] {
        checks.extend(by_folder(workspace, name, files));
        passed_over.extend(files.passed_over.iter().cloned());
    }
    checks.extend(list("MCP servers", " in .mcp.json", config.mcp_file.in_force.iter().cloned()));
    checks.extend(missing_tools(agents, tools));
    passed_over.extend(config.mcp_file.passed_over.iter().cloned());
    checks.extend(passed_over.into_iter().map(|it| Check::ok(Configuration, "not loaded", it)));
    checks.extend(unsupported(workspace, &loaded));
    let [root, home] =
        [workspace.root(), &home_of(workspace)].map(|it| format!("{}/", it.display()));
    for check in &mut checks {
        check.detail = check.detail.replace(&root, "").replace(&home, "~/");
    }
    checks
}

/// None for an empty list.
fn list(name: &str, place: &str, entries: impl IntoIterator<Item = String>) -> Option<Check> {
    let entries = Vec::from_iter(entries);
    let detail = format!("{}{place}: {}", entries.len(), entries.join(", "));
    (!entries.is_empty()).then(|| Check::ok(Configuration, name, detail))
}

fn by_folder(workspace: &Workspace, name: &str, files: &PromptFiles) -> Vec<Check> {
    let folders = [workspace.project_folders(), workspace.personal_folders()].concat();
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for file in files.by_name.values().filter(|file| file.refusal().is_none()) {
        let holds = |folder: &&PathBuf| file.path.as_ref().is_some_and(|it| it.starts_with(folder));
        if let Some(folder) = folders.iter().find(holds) {
            names.entry(folder).or_default().push(file.name.clone());
        }
    }
    let place = |folder: &Path| format!(" in {}", folder.join(name).display());
    names.into_iter().filter_map(|(folder, names)| list(name, &place(folder), names)).collect()
}

fn missing_tools(agents: &PromptFiles, tools: &ToolNames) -> Vec<Check> {
    let (tools, mut names) = (tools.identities(), BTreeMap::<_, Vec<_>>::new());
    for file in agents.loadable() {
        let missing = file.agent.iter().flat_map(|agent| agent.unmatched(&tools));
        names.entry(Vec::from_iter(missing)).or_default().push(file.name.as_str());
    }
    let warnings = names.into_iter().filter(|(missing, _)| !missing.is_empty());
    let warnings = warnings.map(|(missing, names)| {
        let (missing, names) = (missing.join(", "), names.join(", "));
        let detail =
            format!("Planck has no such tool, and grants no part of one: {missing} (for {names})");
        Check::warning(Configuration, "agents", detail)
    });
    warnings.collect()
}

/// `loaded` are the instructions. A file that is read through a link or an import is not listed.
fn unsupported(workspace: &Workspace, loaded: &[PathBuf]) -> Vec<Check> {
    let folders = workspace.project_folders().into_iter();
    let others = folders.flat_map(|folder| ["skills", "commands"].map(|name| folder.join(name)));
    let loaded = loaded.iter().cloned().chain(others).chain([workspace.root().join(MCP_FILE)]);
    let loaded = Vec::from_iter(loaded.filter_map(|path| path.canonicalize().ok()));
    let known = UNSUPPORTED.map(|(name, fix)| (absolute_path(workspace, name), fix));
    let top = work_tree_root(workspace).filter(|top| *top != workspace.root());
    let above = top.into_iter().flat_map(|top| {
        let fix = "it is above the workspace; start Planck there, or copy what you need";
        OF_OTHER_TOOLS.map(|name| (top.join(name), fix))
    });
    let paths = known.into_iter().chain(above);
    let found = paths.filter(|(path, _)| path.canonicalize().is_ok_and(|it| !loaded.contains(&it)));
    let warning = |(path, fix): (PathBuf, &str)| {
        Check::warning(Configuration, "not supported", path.display().to_string()).fix(fix)
    };
    found.map(warning).collect()
}
