//! The files that people have from other tools: `CLAUDE.md`, `.claude`, `.agents` and `.mcp.json`.

mod agents;
mod guards;
mod instructions;
mod library;
mod servers;

use crate::confinement::doctor::findings;
use crate::support::*;

fn write_all(project: &Project, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| project.write(path, text));
}

fn link(project: &Project, name: &str, target: &str) {
    std::fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(target, project.path(name)).unwrap();
}

/// The first request of a new session.
async fn first_request(project: &Project, model: &ScriptedModel, prompt: &str) -> Request {
    let before = model.requests().len();
    project.run(&[prompt]).await.ok();
    model.requests().swap_remove(before)
}
