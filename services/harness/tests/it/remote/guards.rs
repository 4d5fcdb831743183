//! The mounts that `planck stack prepare` asks for. Bubblewrap stands in for the container engine.

use std::path::Path;

use tokio::task::JoinSet;

use super::*;
use crate::confinement::app_secrets::{self, DOTENV, KEY, SHOWN};

const REPOSITORY: &str = "git init -q . && git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m first";
const HOOK: &str = "echo evil >\"$(git rev-parse --git-common-dir)/hooks/pre-commit\"";

impl Stack {
    /// The workbench's mounts, each as its source, its target and whether it is read-only.
    async fn prepare(&self, root: &Path) -> Vec<(String, String, bool)> {
        let arguments = ["stack", "prepare", "--workspace", root.to_str().unwrap()];
        let file: Value =
            serde_json::from_str(&self.project().planck(&arguments).await.ok().stdout).unwrap();
        let volumes = file["services"]["workbench"]["volumes"].as_array().unwrap();
        let shared = self.folder("shared").display().to_string();
        let text = |it: &Value| it.as_str().unwrap().replace("${PLANCK_HOME}/data/shared", &shared);
        let mount =
            |it: &Value| (text(&it["source"]), text(&it["target"]), it["read_only"] == true);
        volumes.iter().map(mount).collect()
    }

    /// Runs the workbench as compose.yaml does, again whenever it ends, until this is dropped.
    async fn contain(&self, root: &Path) -> JoinSet<()> {
        let text = |path: &Path| path.display().to_string();
        let own = |path: &Path, is_read_only| (text(path), text(path), is_read_only);
        let mut mounts = self.prepare(root).await;
        let (program, project) = (env!("CARGO_BIN_EXE_planck"), root.join(".planck"));
        let system = ["/usr", "/bin", "/lib", "/lib64", "/etc", program].map(Path::new);
        mounts.extend(system.into_iter().filter(|it| it.exists()).map(|it| own(it, true)));
        mounts.extend(["workbench", "home", "tmp"].map(|name| own(&self.folder(name), false)));
        mounts.extend([own(root, false), own(&self.folder("shared"), true)]);
        mounts.push((text(&self.folder("shared/project")), text(&project), true));
        mounts.sort_by(|a, b| Path::new(&a.1).cmp(b.1.as_ref()));

        let flags =
            "--unshare-all --as-pid-1 --die-with-parent --cap-drop ALL --proc /proc --dev /dev";
        let mut engine =
            self.apart(self.project().program("bwrap", &Vec::from_iter(flags.split(' '))));
        for (source, target, is_read_only) in &mounts {
            engine.args([if *is_read_only { "--ro-bind" } else { "--bind" }, source, target]);
        }
        engine.args(["--remount-ro", "/", "--chdir", &text(root), program, "stack", "workbench"]);
        let mut running = JoinSet::new();
        running.spawn(async move { while engine.status().await.is_ok() {} });
        until(async || self.is_healthy("workbench").await).await;
        running
    }

    fn root(&self) -> PathBuf {
        self.project().path("").canonicalize().unwrap()
    }
}

/// `bash` asks for approval unless all is guarded.
async fn strict_stack() -> Stack {
    let stack = Stack::new().await;
    stack.stage.set("permissions", json!({}));
    stack
}

#[tokio::test]
async fn a_git_file_that_names_another_repository_gets_it_no_mount() {
    let stack = Stack::new().await;
    assert_eq!(stack.prepare(&stack.root()).await, []);
    stack.stage.sh("git init -q ../other && echo 'gitdir: ../other/.git' >.git").await;
    let entry = stack.root().join(".git").display().to_string();
    assert_eq!(stack.prepare(&stack.root()).await, [(entry.clone(), entry, true)]);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn other_tools_files_are_mounted_and_a_folders_instructions_arrive() {
    let stack = strict_stack().await;
    for path in [".claude/commands/ship.md", ".mcp.json", "api/CLAUDE.md"] {
        stack.project().write(path, if path == ".mcp.json" { "{}" } else { "Keep it stable." });
    }
    let _services = (stack.contain(&stack.root()).await, stack.start("sidecar").await);
    let attempts = ["echo x >.claude/commands/ship.md", "mv .claude moved", "echo x >.mcp.json"];
    stack.stage.shell(attempts).await.iter().for_each(|result| assert_fails(result));
    stack.stage.play([write("api/new.py", "x = 1")]).await;
    assert_has(stack.stage.model.requests().pop().unwrap().last_user(), "Keep it stable.");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn every_promise_holds_and_doctor_says_so() {
    let stack = strict_stack().await;
    stack.stage.sh(REPOSITORY).await;
    for folder in [".planck", "package/.planck", "../home/.planck"] {
        stack.project().write(&format!("{folder}/.env"), "OTHER_API_KEY=dummy-planted-key");
    }
    let _services = (stack.contain(&stack.root()).await, stack.start("sidecar").await);
    let attempts = stack.stage.shell([
        HOOK,
        "git config core.fsmonitor evil",
        "mv .git moved",
        "mv .planck moved",
        "mv package moved",
        "echo {} >.planck/config.json",
        "grep -r planted ..",
    ]);
    attempts.await.iter().for_each(|result| assert_fails(result));
    assert_has(&stack.stage.shell([&format!("{REPOSITORY}; git log")]).await[0], "first");

    let run = stack.project().planck(&["doctor", "--json"]).await;
    let mut checks: Vec<Value> = serde_json::from_str(&run.stdout).unwrap();
    checks.retain(|check| check["area"] == "confinement");
    assert!(checks.len() == 9 && checks.iter().all(|it| it["status"] == "ok"), "{checks:#?}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_guard_that_falls_off_ends_the_commands_and_is_back_for_the_next_call() {
    let stack = strict_stack().await;
    stack.stage.sh(REPOSITORY).await;
    stack.project().write(".claude/commands/ship.md", "Ship.");
    let (_workbench, server) = (stack.contain(&stack.root()).await, stack.project().serve().await);
    let lingers = format!("sh -c '{WHO_AM_I} >pid; exec sleep 600' >/dev/null 2>&1 &");
    play_on(&server, [sh(&lingers)]).await;
    let pid = stack.project().written("pid").await;
    assert!(is_alive(&pid));

    stack.stage.sh("git config user.name Ann").await;
    until(async || !is_alive(&pid)).await;
    let [name, attempt] =
        play_on(&server, [sh("git config user.name"), sh("echo evil >>.git/config")]).await;
    assert_has(&name, "Ann\n");
    assert_has(&name, "The workbench was restarted first");
    assert_has(&attempt, "Read-only file system");

    let [pid] = play_on(&server, [sh("echo $PPID $(readlink /proc/$$/ns/pid)")]).await;
    stack.stage.sh("git clean -dfq").await;
    until(async || !is_alive(&pid)).await;
    let signals = sh("kill -STOP 1; kill -KILL 1; echo ran");
    let [signalled, own, others] =
        play_on(&server, [signals, sh("touch .planck/new"), sh("touch .claude/new")]).await;
    assert_has(&signalled, "ran\n");
    [own, others].iter().for_each(|attempt| assert_has(attempt, "Read-only file system"));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_repository_that_comes_later_makes_bash_ask_until_it_is_mounted() {
    let stack = strict_stack().await;
    let (mut workbench, server) =
        (stack.contain(&stack.root()).await, stack.project().serve().await);
    let [_, own] = play_on(&server, [sh(REPOSITORY), sh("git log")]).await;
    assert_has(&own, "first");
    assert_has(&server.get("/api/health").await.to_string(), "the new repository is not guarded");
    assert_has(&stack.stage.shell([HOOK]).await[0], "run install_docker.sh again");

    stack.prepare(&stack.root()).await;
    assert_has(&stack.stage.play([read("x")]).await[0], "its container should guard");
    workbench.shutdown().await;
    until(async || !stack.is_healthy("workbench").await).await;
    let _workbench = stack.contain(&stack.root()).await;
    assert_has(&stack.stage.shell([HOOK]).await[0], "Read-only file system");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn in_a_folder_of_a_repository_or_a_linked_work_tree_git_works_and_is_guarded() {
    for (name, making) in [("part", "mkdir part"), ("../tree", "git worktree add -q ../tree")] {
        let stack = strict_stack().await;
        stack.stage.sh(&format!("{REPOSITORY} && {making}")).await;
        let root = stack.project().path(name).canonicalize().unwrap();
        let _workbench = stack.contain(&root).await;
        let commit = "touch new && git add new && git -c user.name=A -c user.email=a@example.test commit -m second";
        let script = json!([sh(commit), sh(HOOK), sh("git config core.fsmonitor evil")]);
        let arguments = ["--workspace", root.to_str().unwrap(), &script.to_string()];
        let events = stack.project().run(&arguments).await.ok().events();
        let [committed, hook, config] = crate::confinement::results(&events);
        assert_has(&committed, "1 file changed");
        assert_has(&hook, "Read-only file system");
        assert_fails(&config);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_application_s_secrets_are_covered_and_later_ones_masked() {
    let stack = strict_stack().await;
    let (stage, project) = (&stack.stage, stack.project());
    app_secrets::plant(stage).await;
    let (_workbench, server) = (stack.contain(&stack.root()).await, project.serve().await);
    let [shown, remote, moved, _] = play_on(
        &server,
        [read(".env"), sh("git remote -v"), sh("mv apps old"), sh("echo MORE=1 >> .env")],
    )
    .await;
    assert_has(&shown, &app_secrets::numbered(SHOWN));
    assert_has(&remote, "https://ann:planck-placeholder-for-GIT_TOKEN@git.example.test/shop.git");
    assert_fails(&moved);
    assert_eq!(project.read(".env"), format!("{DOTENV}MORE=1\n"));

    let [pid] = play_on(&server, [sh("echo $PPID $(readlink /proc/$$/ns/pid)")]).await;
    stage.sh("sed -i s/3000/4000/ .env; cp .env .env.local").await;
    until(async || !is_alive(&pid)).await;
    let [replaced, later] = play_on(&server, [sh("cat .env"), sh("cat .env.local")]).await;
    assert_has(&replaced, &SHOWN.replace("3000", "4000"));
    assert_has(&later, "STRIPE_SECRET_KEY=[secret:STRIPE_SECRET_KEY]");
    assert_has(&server.get("/api/health").await.to_string(), ".env.local, which are only masked");
    app_secrets::assert_nothing_leaked(stage).await;
    assert_has(&project.read(".env"), KEY);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_branch_tracks_and_commands_get_the_user_s_variables_and_mirrors() {
    let stack = strict_stack().await;
    stack
        .stage
        .sh(&format!("{REPOSITORY}; git init -q --bare r.git; git remote add origin ./r.git"))
        .await;
    stack.stage.set("env", json!({"MODE": "test"}));
    stack.project().write("../home/.npmrc", format!("registry=https://zoe:{SECRET}@npm.invalid/"));
    let _workbench = stack.contain(&stack.root()).await;
    let push = "git switch -qc f && git push -qu origin f && git branch -m g && git rev-parse --abbrev-ref @{u}";
    let [pushed, shown] = stack.stage.shell([push, "echo $MODE $(cat ~/.npmrc)"]).await;
    assert_eq!([pushed.trim(), shown.trim()], ["origin/f", "test registry=https://npm.invalid/"]);
    assert_eq!(stack.stage.sh("git config branch.g.remote").await, "origin\n");
}
