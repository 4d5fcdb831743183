//! Nothing in a bead's sandbox touches the user's checkout, another bead or a later check.

use std::os::unix::ffi::OsStrExt;

use super::*;

/// As [`yard_with`], where a bead has one try.
pub async fn one_try(work: &str) -> (ScriptedModel, Yard) {
    let (model, yard) = yard_with(work).await;
    yard.settings(json!({"tries": 1}));
    (model, yard)
}

/// As [`one_try`], once for the best sandbox of this machine and once for Landlock.
pub async fn each_sandbox(work: &str) -> [(ScriptedModel, Yard); 2] {
    let yards = [one_try(work).await, one_try(work).await];
    yards[1].1.project.configure(|config| config["sandbox"] = json!("landlock"));
    yards
}

/// What the worker's command printed.
pub fn printed(model: &ScriptedModel) -> String {
    model.requests()[1].last_result().to_owned()
}

#[tokio::test]
async fn a_worker_cannot_harm_the_users_files_stash_or_branches() {
    let work = r#"cd "$(cat "$(git config merge.signals)/workspace")" || exit
        cat notes.md README.md; git checkout -- .; git clean -fdxq; git stash clear
        git branch -D topic; git tag -d v1; echo trampled > README.md"#;
    for (model, yard) in each_sandbox(work).await {
        yard.project.write("README.md", "stashed");
        yard.sh("git -c user.name=t -c user.email=t@t stash -q; git branch topic; git tag v1")
            .await;
        yard.sh(&format!("git config merge.signals {0}; pwd -P > {0}/workspace", yard.signals()))
            .await;
        yard.project.write("README.md", "my day");
        yard.project.write("notes.md", "my notes");
        yard.project.write("signals/data", "my data");
        let state = || yard.sh("cat README.md notes.md signals/data; git show-ref stash topic v1");
        let before = state().await;
        yard.titled("task").await;
        yard.fly().await.ok();
        assert_eq!(state().await, before);
        assert!(!printed(&model).contains("my "), "{}", printed(&model));
        yard.assert_tidy().await;
    }
}

#[tokio::test]
async fn nothing_that_a_worker_or_a_check_writes_reaches_a_later_check() {
    let places = r#"~/mark "$TMPDIR/mark" signals/mark signals/large/mark"#;
    let work = format!("touch {places} $PLANCK_BEAD; echo doctored > signals/tool");
    for (_model, yard) in each_sandbox(&work).await {
        yard.sh(
            "mkdir -p signals/large; echo tool > signals/tool; cd signals/large; touch $(seq 300)",
        )
        .await;
        let check = format!(
            "for mark in {places}; do test ! -e $mark && touch $mark || exit; done
            grep -x tool signals/tool && echo doctored > signals/tool && rm signals/large/300"
        );
        let first = yard.add(json!({"title": "first", "check": check})).await;
        yard.add(json!({"title": "second", "check": check, "depends_on": [first]})).await;
        yard.fly().await.ok();
        assert_eq!(yard.sh("cat signals/tool; find signals -type f | wc -l").await, "tool\n301\n");
    }
}

#[tokio::test]
async fn what_a_worker_does_to_its_own_git_stays_there() {
    let work = r#"echo ok > work; git add -A; git commit -qm 'Forged' -m 'Bead: another'
        git update-ref refs/heads/main HEAD; git update-ref refs/heads/planck/integration HEAD
        git config user.name Impostor; git tag planted; rm -rf .git"#;
    for (_model, yard) in each_sandbox(work).await {
        yard.sh("git config user.name Ann; git config user.email ann@example.org").await;
        let id = yard.titled("task").await;
        yard.fly().await.ok();
        let log = yard.sh(&format!("git log --format='%an %B' main..{BRANCH}; git tag")).await;
        assert_eq!(log.trim(), format!("Ann task\n\nBead: {id}\nProof: unchecked"));
        assert_eq!(
            yard.sh("git log --format=%s main; git fsck --strict").await.lines().next(),
            Some("mine")
        );
    }
}

#[tokio::test]
async fn a_clone_has_the_users_tags_and_git_settings_and_no_token() {
    let work = r#"git describe --tags; command git config user.name; git remote get-url origin
        touch local.note; git check-ignore local.note; git check-attr flavour README.md
        [ "$PLANCK_WORKSPACE" = "$PWD" ] && echo $PLANCK_BEAD; rm local.note"#;
    for (model, yard) in each_sandbox(work).await {
        yard.sh("git tag v1; git config user.name Ann; echo '*.note' >> .git/info/exclude
            echo '*.md flavour=mint' > .git/info/attributes
            git remote add origin https://ann:dummy-token-0123456789@example.test/a.git")
            .await;
        let id = yard.titled("task").await;
        yard.fly().await.ok();
        let expected = "v1\nAnn\nhttps://example.test/a.git\nlocal.note\nREADME.md: flavour: mint";
        assert_eq!(printed(&model).trim(), format!("{expected}\n{id}"));
    }
}

#[tokio::test]
async fn a_workers_ignored_files_are_kept_and_come_back_with_the_bead() {
    let work = r#"cat signals/result || echo results > signals/result
        mkdir -p signals/node_modules/a; touch signals/node_modules/a/b work
        ln -sf "$(dirname "$HOME")/../../planck.db" signals/link; ln -sfn / signals/all
        mkdir -p ~/closed/inner; chmod 0 ~/closed/inner; chmod 500 ~/closed"#;
    for (model, yard) in each_sandbox(work).await {
        yard.sh("mkdir signals; cd signals; touch $(seq 300)").await;
        let id = yard.add(json!({"title": "task", "check": "false"})).await;
        let kept = format!(
            "cd {}; find . ! -type d; cat */result",
            yard.state("kept").join(&id).display()
        );
        yard.fly().await.exited(1);
        assert_eq!(yard.sh(&kept).await, "./signals/result\nresults\n");
        yard.assert_tidy().await;

        let earlier = model.requests().len();
        yard.edit(&id, json!({"status": "open", "check": "test -e work"})).await;
        yard.fly().await.ok();
        assert_eq!(model.requests()[earlier + 1].last_result().trim(), "results");
        assert_eq!(yard.sh(&kept).await, "./signals/result\nresults\n");
        assert!(!yard.project.path("signals/result").exists());
    }
}

#[tokio::test]
async fn a_worker_carries_on_in_its_sandbox_after_a_crash() {
    let killed = Gate::default();
    let gate = killed.clone();
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => bash("echo draft > work; echo built > signals/cache"),
        1 => bash("cat signals/cache >> work").after(&gate),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.sh("mkdir signals; cd signals; touch $(seq 300)").await;
    yard.add(json!({"title": "task", "check": "test -e work"})).await;
    let server = yard.project.serve().await;
    let chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 2).await;
    let session = chat.id.clone();
    server.kill().await;
    killed.open();
    yard.project.serve().await.rejoin(&session, Some(0)).await.through("idle").await;
    assert_eq!(yard.sh(&format!("git show {BRANCH}:work")).await, "draft\nbuilt\n");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn a_workspace_whose_path_is_not_utf8_is_refused_before_any_worker_starts() {
    let (model, yard) = yard_with("true").await;
    let odd = yard.project.home().join(std::ffi::OsStr::from_bytes(b"caf\xE9"));
    std::fs::rename(yard.project.path(""), &odd).unwrap();
    let mut run = yard.project.command(&["run", "--autopilot"]);
    let run = Run::from(eventually(run.current_dir(odd).output()).await.unwrap());
    assert_has(&run.exited(2).stderr, "path is not UTF-8");
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
#[ignore = "needs bubblewrap and Python"]
async fn a_worker_has_the_projects_path_and_its_server_answers_no_check() {
    let port = ReservedPort::new().number();
    let connect = format!("(exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null");
    let wait = format!("until {connect}; do sleep 0.05; done; echo $PWD > work");
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => {
            let command = format!("python3 -m http.server {port} -b 127.0.0.1");
            calls("bash", json!({"command": command, "background": true}))
        }
        1 => bash(&wait),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.configure(|config| {
        (config["sandbox"], config["expose_ports"]) = (json!("bubblewrap"), json!([port]));
    });
    yard.add(json!({"title": "task", "check": format!("test -e work && ! {connect}")})).await;
    assert!(!yard.fly().await.ok().stderr.contains("in use"));
    let own_path = yard.sh("pwd -P").await;
    assert_eq!(yard.sh(&format!("git show {BRANCH}:work")).await, own_path);
    assert_has(&model.requests()[0].system, &format!("is {}. It is a clone", own_path.trim()));
    assert_has(&model.requests()[0].system, "your clone was on branch autopilot/");
}

#[tokio::test]
async fn under_landlock_a_check_that_a_server_could_answer_proves_nothing() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("(exec 3<>/dev/tcp/127.0.0.1/{})", server.local_addr().unwrap().port());
    let (_model, yard) = one_try("touch $PLANCK_BEAD").await;
    yard.project.configure(|config| config["sandbox"] = json!("landlock"));
    let alone = yard.checked("alone", "ls $PLANCK_BEAD", &[]).await;
    let served = yard.checked("served", &format!("ls $PLANCK_BEAD && {connect}"), &[]).await;
    yard.fly().await.ok();
    assert_eq!(yard.card(&alone).await["work"]["proof"]["level"], "proven");
    let proof = &yard.card(&served).await["work"]["proof"];
    assert_eq!(proof["level"], "passed");
    assert_has(&proof["notes"][0], "a worker's server could have answered it");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn env_files_have_placeholders_wherever_they_are_and_edits_stay_in_the_clone() {
    const SECRET: &str = "sk_live_dummy0123456789abcdef";
    let work = "rev .env signals/.env; cat .env signals/.env; echo A=1 >> .env; touch work";
    let (model, yard) = one_try(work).await;
    yard.project.configure(|config| config["sandbox"] = json!("bubblewrap"));
    yard.sh("echo .env >> .git/info/exclude; mkdir signals; cd signals; touch $(seq 300)").await;
    let files =
        [(".env", format!("TOP_KEY={SECRET}1\n")), ("signals/.env", format!("IN_KEY={SECRET}2\n"))];
    files.iter().for_each(|(name, text)| yard.project.write(name, text));
    yard.add(json!({"title": "task", "check": "grep placeholder .env && ls work"})).await;
    yard.fly().await.ok();
    let shown = printed(&model);
    assert!(shown.contains("for-TOP_KEY") && shown.contains("for-IN_KEY"), "{shown}");
    assert!(!shown.contains(&String::from_iter(SECRET.chars().rev())), "{shown}");
    files.iter().for_each(|(name, text)| assert_eq!(yard.project.read(name), *text));
}
