//! The harness's own requests: git operations, and commands whose end comes back as data.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use planck_protocol::git::*;
use planck_protocol::shell::{self, Exit, Finished};
use serde_json::{Value, json};

use crate::support::{Bench, Lifeline, Pending};

const BRANCH: &str = "landing";
const AMPLE: Duration = Duration::from_secs(600);
/// In the order in which git lists them. Only Linux takes the last one.
const ODD_NAMES: [&[u8]; 4] = [b"a \"b\" [c]* ", b"line\nbreak", b"n\xC3\xA4me", b"\xFF\xFE"];

/// A workbench with a repository in its folder `project`.
struct Project(Bench);

impl Project {
    async fn new() -> Self {
        let project = Self(Bench::start().await);
        project.0.put("project/README", "A project\n");
        sh(&project.root(), "git init -q -b main; git add -A; git commit -qm first");
        let readiness = project.ask(PrepareBranch { branch: BRANCH.into() }).await;
        assert_eq!(readiness, Ok(Readiness::Ready));
        project
    }

    fn root(&self) -> PathBuf {
        self.0.path("project")
    }

    async fn send(&self, tool: &'static str, request: Value) -> Pending {
        let meta = json!({"id": "git", "env": {"GIT_CONFIG_GLOBAL": "/dev/null"}});
        self.0.send(tool, request, meta).await
    }

    async fn ask<O: Operation>(&self, operation: O) -> Result<O::Output, GitError> {
        let request =
            Request { repository: "project".into(), timeout: AMPLE, operation: operation.into() };
        self.send(TOOL, json!(request)).await.answer().await.data()
    }

    /// The clone's work tree, and the folder of its other files.
    fn folders(&self, name: &str) -> [PathBuf; 2] {
        ["tree", "own"].map(|part| self.0.path(name).join(part))
    }

    async fn send_to(
        &self,
        name: &str,
        operation: impl clone::Operation,
        timeout: Duration,
    ) -> Pending {
        let [top, own] = self.folders(name).map(FilePath::from);
        let request = clone::Request { top, own, timeout, operation: operation.into() };
        self.send(clone::TOOL, json!(request)).await
    }

    async fn tell<O: clone::Operation>(&self, name: &str, operation: O) -> O::Output {
        let answer = self.send_to(name, operation, AMPLE).await.answer().await;
        answer.data::<Result<_, GitError>>().unwrap()
    }

    /// Makes the bead's clone, with `setup` in place of the set-up command.
    async fn open_with(&self, name: &str, setup: impl FnOnce(&Path)) -> PathBuf {
        let position =
            self.ask(OpenBranch { bead: bead(name), has_worktree: false }).await.unwrap().position;
        let source = self.ask(Survey { commit: position.tip.clone() }).await.unwrap();
        let (repositories, branch) = (source.repositories, Some((bead(name), position)));
        self.tell(name, clone::Fill { repositories, branch }).await;
        let [tree, _] = self.folders(name);
        setup(&tree);
        self.tell(name, clone::FinishSetup { has_work: false }).await;
        tree
    }

    async fn open(&self, name: &str) -> PathBuf {
        self.open_with(name, |_| {}).await
    }

    /// `git add` hangs in this clone, in a filter that holds the returned FIFO open.
    async fn open_where_git_hangs(&self, name: &str) -> (PathBuf, PathBuf) {
        let (tree, fifo) = (self.open(name).await, self.0.fifo("alive"));
        let stuck = format!("git config filter.stuck.clean 'sleep 600 3> {}'", fifo.display());
        sh(&tree, &format!("{stuck}; echo '* filter=stuck' > .gitattributes"));
        (tree, fifo)
    }

    async fn submission(&self, name: &str) -> clone::SubmitWork {
        let onto = self.ask(ReadBranch { branch: BRANCH.into() }).await.unwrap();
        clone::SubmitWork { bead: bead(name), onto, message: name.into() }
    }

    async fn import(&self, name: &str, commit: String) -> Result<Prepared<Change>, GitError> {
        let clone::SubmitWork { bead, onto, message } = self.submission(name).await;
        let outbox = self.folders(name)[1].join(clone::OUTBOX).into();
        self.ask(ImportWork { bead, outbox, commit, onto, message }).await
    }

    async fn stage(&self, name: &str) -> Result<Change, Obstacle> {
        let commit = ready(self.tell(name, self.submission(name).await).await)?;
        ready(self.import(name, commit).await.unwrap())
    }

    async fn move_to(&self, change: &Change) -> Result<Moved, GitError> {
        let (from, to) = (change.base.clone(), change.commit.clone());
        self.ask(MoveBranch { branch: BRANCH.into(), from, to }).await
    }

    async fn merge(&self) -> Result<(), GitError> {
        let from = self.ask(Resolve { name: "HEAD".into() }).await?.commit;
        let to = self.ask(Resolve { name: BRANCH.into() }).await?.commit;
        self.ask(AdvanceHead { branch: BRANCH.into(), target: "main".into(), from, to }).await
    }

    async fn land(&self, name: &str) -> Change {
        let change = self.stage(name).await.unwrap();
        assert_eq!(self.move_to(&change).await, Ok(Moved::Done));
        change
    }

    /// Has the bead `late` conflict in each of the odd names, and returns its folder.
    async fn conflict(&self, ending: &str) -> PathBuf {
        let (early, late) = (self.open("early").await, self.open("late").await);
        write_odd_names(&early, &format!("theirs{ending}"));
        write_odd_names(&late, &format!("ours{ending}"));
        self.land("early").await;
        assert_eq!(self.stage("late").await, Err(Obstacle::Conflict(odd_names())));
        late
    }
}

fn bead(name: &str) -> BeadBranch {
    BeadBranch { branch: format!("beads/{name}"), integration: BRANCH.into() }
}

fn ready<T>(prepared: Prepared<T>) -> Result<T, Obstacle> {
    match prepared {
        Prepared::Ready(it) => Ok(it),
        Prepared::Blocked(obstacle) => Err(obstacle),
    }
}

fn odd_names() -> Vec<FilePath> {
    let count = if cfg!(target_os = "linux") { 4 } else { 3 };
    ODD_NAMES[..count].iter().map(|name| OsStr::from_bytes(name).into()).collect()
}

fn write_odd_names(folder: &Path, content: &str) {
    for name in odd_names() {
        fs::write(folder.join(name.as_path()), content).unwrap();
    }
}

pub fn sh(folder: &Path, script: &str) -> String {
    let script =
        format!("git() {{ command git -c user.name=t -c user.email=t@t \"$@\"; }}\n{script}");
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn conflicts_are_found_under_any_name_until_they_are_settled() {
    let project = Project::new().await;
    let late = project.conflict("\n").await;
    assert_eq!(project.stage("late").await, Err(Obstacle::Markers(odd_names())));
    write_odd_names(&late, "ours\n=======\ntheirs\n");
    assert_eq!(project.stage("late").await, Err(Obstacle::Markers(odd_names())));
    write_odd_names(&late, "ours\ntheirs\n");
    project.land("late").await;

    let compared = project.ask(CompareBranch { branch: BRANCH.into() }).await;
    assert_eq!(compared, Ok(Some(Comparison { ahead: 2, target: Some("main".into()) })));
    assert_eq!(project.merge().await, Ok(()));
    for name in odd_names() {
        assert_eq!(fs::read(project.root().join(name.as_path())).unwrap(), b"ours\ntheirs\n");
    }
}

#[tokio::test]
async fn a_binary_conflict_of_any_name_waits_for_a_decision_and_keeps_its_clone() {
    let project = Project::new().await;
    let late = project.conflict("\0").await;
    assert_eq!(project.stage("late").await, Err(Obstacle::Undecided(odd_names())));
    let put_away = clone::PutAway { bead: bead("late"), message: "Keep".into() };
    assert!(!project.tell("late", put_away).await.is_complete);
    write_odd_names(&late, "both\0");
    project.land("late").await;
}

#[tokio::test]
async fn a_work_tree_that_an_earlier_version_kept_still_knows_its_conflicts() {
    let project = Project::new().await;
    let late = project.conflict("\0").await;
    let note = "$(git rev-parse --git-dir)/planck-unmarked";
    sh(&late, &format!("echo \"$(git hash-object näme) näme\" > {note}"));
    assert_eq!(project.stage("late").await, Err(Obstacle::Undecided(vec!["näme".into()])));
}

#[tokio::test]
async fn markers_count_only_where_the_work_adds_them() {
    let project = Project::new().await;
    sh(&project.root(), "echo '<<<<<<< an example' > manual; git add -A; git commit -qm more");
    project.ask(PrepareBranch { branch: BRANCH.into() }).await.unwrap();
    let tree = project.open("one").await;
    sh(&tree, "echo none > manual; echo '>>>>>>>>> theirs' > pasted");
    assert_eq!(project.stage("one").await, Err(Obstacle::Markers(vec!["pasted".into()])));
}

#[tokio::test]
async fn files_of_set_up_never_land_under_any_name() {
    let project = Project::new().await;
    let tree = project.open_with("one", |tree| write_odd_names(tree, "supplied")).await;
    sh(&tree, "echo work > line-break; git add -A");
    assert_eq!(project.land("one").await.summary, "1 file, +1 -0");
    let ignored = project.tell("one", clone::ListIgnored { once: false }).await;
    assert_eq!(ignored, []);
}

#[tokio::test]
async fn a_clone_that_lies_about_its_commit_or_withholds_objects_lands_nothing() {
    let project = Project::new().await;
    let tree = project.open("one").await;
    let commit = sh(&tree, "echo work > file; git add -A; git commit -qm w; git rev-parse HEAD");
    // The commit and its tree, without the file.
    sh(
        &tree,
        "mkdir ../own/outbox; git rev-parse HEAD HEAD: | git pack-objects -q ../own/outbox/a",
    );
    for claimed in [commit.trim(), "--all", "main"] {
        assert!(project.import("one", claimed.into()).await.is_err(), "{claimed}");
    }
    assert_eq!(sh(&project.root(), "git log --format=%s beads/one"), "first\n");
}

#[tokio::test]
async fn files_written_into_a_submodule_are_an_obstacle() {
    let project = Project::new().await;
    let add = "git update-index --add --cacheinfo \"160000,$(git rev-parse HEAD),my lib\"";
    sh(&project.root(), &format!("{add}; git commit -qm submodule"));
    project.ask(PrepareBranch { branch: BRANCH.into() }).await.unwrap();
    let tree = project.open("one").await;
    sh(&tree, "touch -t 200001010000 'my lib/new'");
    assert_eq!(project.stage("one").await, Err(Obstacle::Nested(vec!["my lib/new".into()])));
}

#[tokio::test]
async fn an_interrupt_kills_git_and_the_operation_can_be_repeated() {
    let project = Project::new().await;
    let (tree, fifo) = project.open_where_git_hangs("one").await;
    let call = project.send_to("one", project.submission("one").await, AMPLE).await;
    let lifeline = Lifeline::held(fifo).await;
    project.0.interrupt("git").await;
    assert_eq!(call.answer().await.data::<Result<(), _>>(), Err(GitError::Interrupted));
    lifeline.released().await;

    sh(
        &tree,
        "test -e $(git rev-parse --git-dir)/index.lock; git config --unset filter.stuck.clean",
    );
    assert_eq!(project.land("one").await.summary, "1 file, +1 -0");
}

#[tokio::test]
async fn the_time_limit_kills_git() {
    let project = Project::new().await;
    let (_tree, fifo) = project.open_where_git_hangs("one").await;
    let (lifeline, limit) = (Lifeline::offered(fifo), Duration::from_secs(1));
    let submission = project.submission("one").await;
    let answer = project.send_to("one", submission, limit).await.answer().await;
    assert_eq!(answer.data::<Result<(), _>>(), Err(GitError::TimedOut(limit)));
    lifeline.released().await;
}

#[tokio::test]
async fn a_branch_moves_only_from_the_commit_that_was_named() {
    let project = Project::new().await;
    let mut changes = Vec::new();
    for name in ["one", "two"] {
        sh(&project.open(name).await, &format!("touch {name}"));
        changes.push(project.stage(name).await.unwrap());
    }
    // As a git that was killed leaves it.
    project.0.put(&format!("project/.git/refs/heads/{BRANCH}.lock"), "");
    for _repeated in 0..2 {
        assert_eq!(project.move_to(&changes[0]).await, Ok(Moved::Done));
    }
    assert_eq!(project.move_to(&changes[1]).await, Ok(Moved::Overtaken));
    assert_eq!(sh(&project.root(), "git log --format=%s landing"), "one\nfirst\n");
}

#[tokio::test]
async fn nothing_but_a_work_tree_is_removed() {
    let project = Project::new().await;
    project.0.put("project/.worktrees/one/README", "");
    let tree = project.root().join(".worktrees/one");
    for name in ["", ".", "..", "one/..", "one/"] {
        let removed = project.ask(RemoveWorktree { name: name.into() }).await;
        assert_eq!(removed, Err(GitError::BadWorktreeName(name.into())));
    }
    fs::rename(tree.parent().unwrap(), project.0.path("elsewhere")).unwrap();
    symlink(project.0.path("elsewhere"), tree.parent().unwrap()).unwrap();
    let removed = project.ask(RemoveWorktree { name: "one".into() }).await;
    assert_eq!(removed, Err(GitError::WorktreesIsLink));
    assert!(tree.join("README").exists());
}

#[tokio::test]
async fn the_users_branch_takes_no_change_to_plancks_own_files() {
    let project = Project::new().await;
    let add = "mkdir .planck; touch .planck/config.json; git add -A; git commit -qm config";
    sh(&project.root(), &format!("git switch -q {BRANCH}; {add}; git switch -q main"));
    let files = vec![".planck/config.json".into()];
    let merged = project.merge().await;
    assert_eq!(merged, Err(GitError::Unwritable { branch: BRANCH.into(), files }));
}

#[tokio::test]
async fn a_long_diff_is_cut_and_an_unknown_commit_is_an_error() {
    let project = Project::new().await;
    sh(&project.open("one").await, "seq 10000 > numbers");
    let Change { base, commit, .. } = project.land("one").await;
    let diff = |base| project.ask(Diff { base, commit: commit.clone(), max_bytes: 2000 });
    let cut = diff(base).await.unwrap();
    assert!(cut.len() <= 2000 && cut.contains("cut here") && cut.ends_with("+10000\n"), "{cut}");
    assert_eq!(diff(commit.clone()).await, Ok(String::new()));
    assert!(
        matches!(diff("1".repeat(40)).await, Err(GitError::Failed(why)) if why.contains("111"))
    );
}

#[tokio::test]
async fn a_command_of_the_harness_ends_with_a_typed_exit_and_its_bare_output() {
    let bench = Bench::start().await;
    bench.put("tree/file", "in the tree\n");
    for (command, timeout, exit, output) in [
        ("true", AMPLE, Exit::Code(0), ""),
        ("cat file; echo $NAME >&2; exit 3", AMPLE, Exit::Code(3), "in the tree\nvalue\n"),
        ("kill -9 $$", AMPLE, Exit::Signal(9), ""),
        ("sleep 600", Duration::from_millis(1), Exit::TimedOut, ""),
    ] {
        let request = shell::Request {
            command: command.into(),
            folder: Some("tree".into()),
            variables: [("NAME".into(), "value".into())].into(),
            timeout,
            max_bytes: 1000,
        };
        let finished: Finished = bench.call(shell::TOOL, json!(request)).await.data();
        assert_eq!(finished, Finished { exit, output: output.into() });
    }
}
