//! A team that works the board by itself.
//!
//! These tests are a binary of their own, so that a change to autopilot is tried without building
//! all the other tests.

// Helpers are test code too, though clippy only knows that of `#[test]` functions.
#![allow(clippy::unwrap_used)]

mod beads;
mod card_page;
mod cheats;
mod checks;
mod crashes;
mod decisions;
mod dependencies;
mod forge;
mod interruptions;
mod kills;
mod losses;
mod merges;
mod morning;
mod night;
mod orders;
mod people;
mod preflight;
mod proofs;
mod repositories;
mod reviewer;
mod sandboxes;
mod servers;
mod stages;
mod switch;
mod upgrade;
mod worktrees;

#[path = "../it/batteries/documents/build.rs"]
#[allow(dead_code, reason = "the other binary uses the rest")]
mod documents;
#[path = "../it/browser/driver.rs"]
#[allow(dead_code, reason = "the other binary uses the rest")]
mod driver;
#[path = "../it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the other binary uses the rest")]
mod support;

use crate::support::*;

const BRANCH: &str = "planck/integration";

/// A project, and a person's hand on its board and its repository.
struct Yard {
    project: Project,
    sidecar: Batteries,
}

impl Yard {
    async fn new(project: Project) -> Self {
        let yard = Self { sidecar: project.batteries().await, project };
        std::fs::create_dir_all(yard.signals()).unwrap();
        yard.project.configure(|config| config["writable_paths"] = json!([yard.signals()]));
        yard
    }

    /// The one folder that the test, its workers and its checks can all write to. From the
    /// workspace it is `../signals`, but a sandbox needs this absolute path.
    fn signals(&self) -> String {
        self.project.home().with_file_name("signals").to_str().unwrap().to_owned()
    }

    /// With one commit, of all that is in it.
    async fn in_git(model: &ScriptedModel) -> Self {
        Self::committed(Project::new(model)).await
    }

    async fn committed(project: Project) -> Self {
        let yard = Self::new(project).await;
        yard.project.write("README.md", "A project\n");
        yard.sh("git init -q -b main && echo signals > .gitignore").await;
        yard.commit().await;
        yard
    }

    fn settings(&self, autopilot: Value) {
        self.project.configure(|config| config["autopilot"] = autopilot);
    }

    async fn sh(&self, script: &str) -> String {
        let output = eventually(self.project.program("sh", &["-ec", script]).output()).await;
        Run::from(output.unwrap()).ok().stdout
    }

    async fn commit(&self) {
        self.sh("git add -A && git -c user.name=t -c user.email=t@example.org commit -qm mine")
            .await;
    }

    /// The subjects of the commits that have landed, the oldest first.
    async fn landed(&self) -> Vec<String> {
        let log = self.sh(&format!("git log --reverse --format=%s main..{BRANCH}")).await;
        log.lines().map(str::to_owned).collect()
    }

    /// The names of the files in which the integration branch differs from the user's.
    async fn changed(&self) -> String {
        self.sh(&format!("git diff --name-only main {BRANCH}")).await
    }

    async fn board(&self, request: Value) -> Value {
        let answer = self.sidecar.call_as("board", request, json!({"may_run": true})).await;
        serde_json::from_str(&answer.unwrap()).unwrap()
    }

    async fn add(&self, draft: Value) -> String {
        self.board(json!({"op": "create", "draft": draft})).await["id"].as_str().unwrap().to_owned()
    }

    async fn titled(&self, title: &str) -> String {
        self.add(json!({"title": title})).await
    }

    async fn card(&self, id: &str) -> Value {
        self.board(json!({"op": "get", "id": id})).await
    }

    async fn edit(&self, id: &str, edit: Value) {
        self.board(json!({"op": "update", "id": id, "edit": edit})).await;
    }

    async fn reopen(&self, id: &str) {
        self.edit(id, json!({"status": "open"})).await;
    }

    async fn fly(&self) -> Run {
        self.project.planck(&["run", "--autopilot"]).await
    }

    async fn review(&self, args: &[&str]) -> Run {
        self.project.planck(&[&["review"], args].concat()).await
    }

    async fn merge(&self, ids: &[&str]) -> Run {
        self.project.planck(&[&["autopilot", "merge"], ids].concat()).await
    }

    /// As the cards have them stored, with a space between two.
    async fn stages(&self, ids: &[&str]) -> String {
        let mut stages = Vec::new();
        for id in ids {
            stages.push(self.card(id).await["stage"].as_str().unwrap_or("none").to_owned());
        }
        stages.join(" ")
    }

    async fn assert_tidy(&self) {
        assert_eq!(self.sh("git worktree list").await.lines().count(), 1);
        let left = std::fs::read_dir(self.state("sandboxes")).into_iter().flatten();
        assert_eq!(Vec::from_iter(left.map(|entry| entry.unwrap().file_name())), [""; 0]);
    }

    /// A path in the state folder.
    fn state(&self, path: &str) -> std::path::PathBuf {
        self.project.workspace().state_dir().join(path)
    }
}

/// The id and the title of the bead that this request is about.
fn bead_of(request: &Request) -> (&str, &str) {
    let Item::User(task) = &request.items[0] else { panic!("no task") };
    let line = task.lines().find_map(|line| line.strip_prefix("Implement "));
    line.expect("this is no worker's request").split_once(": ").unwrap()
}

fn done(request: &Request) -> Reply {
    calls("bd_done", json!({"id": bead_of(request).0}))
}

fn writes(request: &Request, path: &str, content: &str) -> Reply {
    calls("write", json!({"path": path, "content": content}))
        .and_calls("bd_done", json!({"id": bead_of(request).0}))
}

fn is_through(request: &Request) -> bool {
    let ends = ["Closed ", "closed already", "asks for a person"];
    ends.iter().any(|end| request.last_result().contains(end))
}

/// Writes a file named as its bead, and closes that, for as long as it takes.
fn diligent(request: &Request) -> Reply {
    if is_through(request) { says("Done.") } else { writes(request, bead_of(request).1, "ok\n") }
}

fn switch(enabled: bool) -> Value {
    json!({"enabled": enabled})
}

/// Each worker runs this command, and then closes its bead for as long as it takes.
async fn yard_with(work: &str) -> (ScriptedModel, Yard) {
    let work = format!(
        "git() {{ command git -c user.name=t -c user.email=t@example.org \"$@\"; }}\n{work}"
    );
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => bash(&work),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    (model, yard)
}
