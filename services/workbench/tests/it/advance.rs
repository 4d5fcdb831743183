//! A merge moves the user's branch, index and files together, whatever stops it.

use std::path::PathBuf;
use std::time::Duration;

use planck_protocol::git::{self, AdvanceHead, GitError, Operation, Request, Resolve};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::git::sh;
use crate::process::start;
use crate::support::{Bench, Lifeline, Pending, eventually};

/// `main` and `next` differ in every way in which two trees can, and the user has work of each kind.
const PROJECT: &str = r#"
    git init -q -b main; mkdir -p gone/deep was-folder; echo 'ignored*' > .gitignore
    for name in changed gone/deep/file was-folder/file was-file was-link staged edited; do echo old > $name; done
    ln -sf changed was-link; git add -A; git commit -qm first; git switch -qc next
    git rm -qr gone was-folder was-file was-link; mkdir -p was-file new/deep module
    for name in changed was-folder was-file/file was-link new/deep/file "a 'b' \"c\"" z.dat; do echo new > "$name"; done
    chmod +x changed; ln -s changed link; echo '*.dat filter=test' > .gitattributes; git add -A
    git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),module"
    git commit -qm second; git switch -q main
    echo mine > staged; git add staged; echo mine | tee edited untracked ignored"#;
/// All that a merge could change or leave behind.
const STATE: &str = r#"
    git rev-parse HEAD; git ls-files --stage -v; git --no-optional-locks status --porcelain --ignored
    find . -name .git -prune -o -type d -print -o -type l -print -exec readlink {} \; \
        -o -exec cksum {} + | sort
    find . -name .git -prune -o -type f -perm -u+x -print; find .git -name '*.lock' -o -name '*planck*'"#;

struct Checkout(Bench);

impl Checkout {
    fn on(bench: Bench, more: &str) -> Self {
        std::fs::create_dir_all(bench.path("project")).unwrap();
        let checkout = Self(bench);
        checkout.sh(&format!("{PROJECT}\n{more}"));
        checkout
    }

    async fn new(more: &str) -> Self {
        Self::on(Bench::start().await, more)
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.0.path("project"), script)
    }

    fn state(&self) -> String {
        self.sh(STATE)
    }

    /// The state that git's own merge gives in a copy.
    fn state_by_git(&self) -> String {
        let merge = "git update-index -q --refresh || :; git merge -q --ff-only next";
        self.sh(&format!("cp -a . ../copy; cd ../copy; {merge}; {STATE}; rm -rf ../copy"))
    }

    /// Has the last file of the merge hang in its filter, which holds the returned FIFO open.
    fn hang_in_filter(&self) -> PathBuf {
        let fifo = self.0.fifo("alive");
        self.sh(&format!("git config filter.test.smudge 'sleep 600 3> {}'", fifo.display()));
        fifo
    }

    /// Starts a merge, and returns when it has done all but move the branch.
    async fn merge_to_last_step(&self) -> Pending {
        // Git waits for a reader of the log.
        self.sh("rm .git/logs/refs/heads/main; mkfifo .git/logs/refs/heads/main");
        let (call, lock) = (self.start_merge().await, self.0.path("project/.git/HEAD.lock"));
        eventually(async {
            while !lock.exists() {
                tokio::task::yield_now().await;
            }
        })
        .await;
        call
    }

    async fn send(&self, operation: impl Operation) -> Pending {
        let (repository, timeout) = (self.0.path("project").into(), Duration::from_secs(600));
        let request = Request { repository, timeout, operation: operation.into() };
        let meta = json!({"id": "git", "env": {"GIT_CONFIG_GLOBAL": "/dev/null"}});
        self.0.send(git::TOOL, json!(request), meta).await
    }

    async fn start_merge(&self) -> Pending {
        let [from, to] =
            ["main", "next"].map(|it| self.sh(&format!("git rev-parse {it}")).trim().to_owned());
        self.send(AdvanceHead { branch: "next".into(), target: "main".into(), from, to }).await
    }

    async fn merge(&self) -> Result<(), GitError> {
        self.start_merge().await.answer().await.data()
    }

    async fn assert_merges_as_git_does(&self) {
        let expected = self.state_by_git();
        assert_eq!(self.merge().await, Ok(()));
        assert_eq!(self.state(), expected);
    }

    async fn assert_refused(&self, words: &str) {
        let (before, refusal) = (self.state(), self.merge().await.unwrap_err().to_string());
        assert!(refusal.contains(words), "{refusal}");
        assert_eq!(self.state(), before, "{refusal}");
    }

    /// Goes on with a new workbench, as after a restart.
    async fn restart(&mut self) {
        self.0.client = Bench::start().await.client;
    }
}

fn pid_of(server: &tokio::process::Child) -> Pid {
    Pid::from_raw(server.id().unwrap() as i32).unwrap()
}

#[tokio::test]
async fn the_result_is_that_of_gits_own_merge() {
    for more in [
        "",
        "echo 'tr a-z A-Z' > up.sh; git config filter.test.smudge 'sh up.sh'
        git config filter.test.clean 'tr A-Z a-z'",
        "git config core.autocrlf true",
        "git checkout -q next -- changed; echo more >> changed; git rm -q gone/deep/file",
        "rm changed; mkdir was-folder/empty; echo mine > gone/ignored",
        "git stash -q; git sparse-checkout set gone; git stash pop -q",
        "git update-index --split-index",
    ] {
        let checkout = Checkout::new(more).await;
        checkout.assert_merges_as_git_does().await;
        assert_eq!(checkout.sh("git log -1 --format=%s ORIG_HEAD"), "first\n");
    }
}

#[tokio::test]
async fn nothing_of_the_users_is_overwritten() {
    for more in [
        "echo mine > changed",
        "echo mine > changed; git add changed",
        "git update-index --assume-unchanged changed; echo hidden > changed",
        "echo mine > z.dat",
        "echo z.dat >> .git/info/exclude; echo mine > z.dat",
        "echo mine > was-folder/ignored",
        "echo new >> .git/info/exclude; mkdir elsewhere; ln -s elsewhere new",
    ] {
        Checkout::new(more).await.assert_refused("would be overwritten").await;
    }
}

#[tokio::test]
async fn a_failure_at_any_step_changes_nothing() {
    for (more, words) in [
        ("git config filter.test.smudge false; git config filter.test.required true", "z.dat"),
        ("touch .git/index.lock", "another git is at work"),
        ("touch .git/refs/heads/main.lock", "main.lock"),
        ("git rev-parse next > .git/MERGE_HEAD", "in the middle of a merge"),
        ("git switch -qc experiment", "switched branches"),
        ("git switch -q --detach", "no branch is checked out"),
    ] {
        Checkout::new(more).await.assert_refused(words).await;
    }
}

#[tokio::test]
async fn a_file_that_is_saved_during_the_merge_stays() {
    let checkout = Checkout::new("touch -t 200001010000 was-file").await;
    let file = checkout.0.path("project/was-file");
    checkout.sh(&format!("git config filter.test.smudge 'echo saved > {}; cat'", file.display()));
    let refusal = checkout.merge().await.unwrap_err().to_string();
    assert!(refusal.contains("you have changed was-file"), "{refusal}");
    assert_eq!(checkout.sh("cat was-file changed gone/deep/file"), "saved\nold\nold\n");
}

#[tokio::test]
async fn an_interrupt_a_signal_or_a_closed_connection_changes_nothing() {
    for stop in ["interrupt", "signal", "close"] {
        let (bench, mut server) = start("").await;
        let mut checkout = Checkout::on(bench, "");
        let (fifo, before) = (checkout.hang_in_filter(), checkout.state());
        let call = checkout.start_merge().await;
        let filter = Lifeline::held(fifo).await;
        match stop {
            "interrupt" => {
                checkout.0.interrupt("git").await;
                assert_eq!(call.answer().await.data::<Result<(), _>>(), Err(GitError::Interrupted));
            }
            "signal" => kill_process(pid_of(&server), Signal::TERM).unwrap(),
            _ => drop(checkout.0.client.close().await.unwrap()),
        }
        if stop != "interrupt" {
            eventually(server.wait()).await.unwrap();
        }
        filter.released().await;
        assert_eq!(checkout.state(), before, "{stop}");
    }
}

#[tokio::test]
async fn a_signal_at_the_last_step_lets_the_merge_finish() {
    let (bench, mut server) = start("").await;
    let checkout = Checkout::on(bench, "");
    let expected = checkout.state_by_git();
    let _call = checkout.merge_to_last_step().await;
    kill_process(pid_of(&server), Signal::TERM).unwrap();
    checkout.sh("cat .git/logs/refs/heads/main");
    eventually(server.wait()).await.unwrap();
    assert_eq!(checkout.state(), expected);
}

#[tokio::test]
async fn the_next_request_undoes_a_killed_merge_and_keeps_later_edits() {
    for later in [":", "rm changed; echo later > changed; touch -t 203001010000 changed"] {
        let (bench, mut server) = start("").await;
        let mut checkout = Checkout::on(bench, "");
        let expected = checkout.sh(&format!("cp -a . ../then; cd ../then; {later}; {STATE}"));
        let _call = checkout.merge_to_last_step().await;
        kill_process_group(pid_of(&server), Signal::KILL).unwrap();
        eventually(server.wait()).await.unwrap();
        assert_eq!(checkout.sh("cat changed; rm .git/logs/refs/heads/main"), "new\n");
        checkout.sh(later);

        checkout.restart().await;
        checkout.send(Resolve { name: "HEAD".into() }).await.answer().await;
        assert_eq!(checkout.state(), expected);
        checkout.sh("git checkout -q changed");
        checkout.assert_merges_as_git_does().await;
    }
}

#[tokio::test]
async fn a_journal_that_names_a_file_outside_the_checkout_is_not_followed() {
    let checkout = Checkout::new("echo mine > ../outside; touch -d @1 ../outside").await;
    let from = checkout.sh("git rev-parse HEAD").trim().to_owned();
    let (outside, here) = (git::FilePath::from("../outside"), git::FilePath::from(""));
    let journal = json!({"from": from, "to": from, "branch": "refs/heads/main", "prefix": here,
        "old": [], "new": [[outside, [1, 0]]], "folders": [], "deleted": []});
    checkout.0.put("project/.git/planck-merge/journal", json!({"journal": journal}).to_string());
    checkout.send(Resolve { name: "HEAD".into() }).await.answer().await;
    assert_eq!(checkout.sh("cat ../outside"), "mine\n");
}

#[tokio::test]
#[ignore = "needs the right to mount a tmpfs"]
async fn a_full_disk_changes_nothing_however_little_is_missing() {
    // The mounts are the server's own, so all that looks at them goes through the server.
    let mounts = "mkdir project; mount -t tmpfs -o size=2m tmpfs project";
    let again = format!(
        "exec unshare -m sh -ec '{mounts}; exec \"$0\" \"$@\"' \"$0\" --exact --nocapture --ignored \"$1\""
    );
    let checkout = Checkout(start(&again).await.0);
    let run = async |script: &str| {
        let git = "git() { command git -c user.name=t -c user.email=t@t \"$@\"; }";
        checkout.0.bash(&format!("set -e; cd project; {git}\n{script}")).await.ok()
    };
    // A folder that is a mount of its own, as the sandbox makes some, takes copies.
    run(&format!("{PROJECT}; mkdir new; mount --bind new new; echo /room >> .git/info/exclude"))
        .await;
    let commits = run("git rev-parse main next").await;
    let (from, to) = commits.trim().split_once('\n').unwrap();
    let merge = AdvanceHead {
        branch: "next".into(),
        target: "main".into(),
        from: from.into(),
        to: to.into(),
    };
    run("cat /dev/zero > room || :").await;
    for failures in 0.. {
        let before = run(STATE).await;
        match checkout.send(merge.clone()).await.answer().await.data::<Result<(), GitError>>() {
            Ok(()) => {
                assert!(failures > 10, "{failures}");
                break;
            }
            Err(why) => assert_eq!(run(STATE).await, before, "{why}"),
        }
        run("test -s room; truncate -s -4096 room").await;
    }
    let merged = run("rm room; git status --porcelain; cat new/deep/file").await;
    assert_eq!(merged, " M edited\nM  staged\n?? untracked\nnew\n");
}
