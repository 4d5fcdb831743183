//! What a clone is given besides its commit: ignored files, submodules and downloaded crates.

use super::sandboxes::{each_sandbox, one_try, printed};
use super::*;

const GIT: &str =
    "git() { command git -c user.name=t -c user.email=t@t -c protocol.file.allow=always \"$@\"; }";

#[tokio::test]
async fn dependencies_are_there_and_lead_to_the_beads_code() {
    for (_model, yard) in each_sandbox("mkdir -p src; echo fixed > src/code").await {
        yard.sh(r#"mkdir -p src node_modules .venv/bin; echo broken > src/code
            printf 'node_modules\n.venv\n.env\n' >> .gitignore; echo MODE=dev > .env
            ln -s ../src node_modules/own; ln -s "$(pwd -P)/src" node_modules/absolute
            echo "cat $(pwd -P)/src/code" > .venv/bin/tool; cd node_modules; touch $(seq 300)"#)
            .await;
        yard.commit().await;
        let check = "grep MODE .env && test $({ sh .venv/bin/tool; cat node_modules/*/code; } | grep -c fixed) = 3";
        yard.add(json!({"title": "task", "check": check})).await;
        yard.fly().await.ok();
        assert_eq!(yard.changed().await, "src/code\n");
    }
}

#[tokio::test]
async fn where_bubblewrap_has_no_overlays_folders_are_copied() {
    let (_model, yard) = one_try("rm -r signals && touch work").await;
    yard.sh("mkdir signals; cd signals; touch $(seq 300)").await;
    // With no bubblewrap at all, Landlock copies them too.
    let real = yard.sh("command -v bwrap || echo false").await;
    let old = format!(
        "#!/bin/sh\ncase \"$*\" in *--overlay*) exit 1;; esac\nexec {} \"$@\"",
        real.trim()
    );
    yard.project.write_program("../bin/bwrap", &old);
    let folder = yard.project.path("../bin").canonicalize().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let yard = Yard { project: yard.project.with_env("PATH", &path), ..yard };
    yard.add(json!({"title": "task", "check": "ls work signals/300"})).await;
    yard.fly().await.ok();
}

#[tokio::test]
async fn the_users_build_outputs_cannot_pass_a_check_unless_they_are_named() {
    let (model, yard) = one_try("ls . web; [ web/app.ts -nt target/cache ] && echo newer").await;
    yard.sh("mkdir -p web dist build target; touch web/app.ts web/app.js web/vendor.js
        touch dist/app.js build/generated target/cache main.o; cp /bin/sh program
        printf '*.js\n*.o\ndist\nbuild\ntarget\nprogram\n' >> .gitignore")
        .await;
    yard.commit().await;
    yard.project.configure(|config| config["writable_paths"] = json!(["build"]));
    yard.titled("task").await;
    yard.fly().await.ok();
    let printed = printed(&model);
    let mut names = Vec::from_iter(printed.split_whitespace().filter(|it| !it.ends_with(':')));
    names.sort();
    assert_eq!(names, ["README.md", "app.ts", "build", "newer", "target", "vendor.js", "web"]);
}

#[tokio::test]
async fn the_users_ignored_files_do_not_land_when_the_ignore_file_is_rewritten() {
    let (_model, yard) = one_try("echo other > .gitignore; touch logs/README").await;
    yard.sh("echo '*.log' >> .gitignore").await;
    yard.commit().await;
    yard.sh(
        "mkdir signals logs; touch signals/private logs/a.log not-yet; echo not-yet >> .gitignore",
    )
    .await;
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, ".gitignore\nlogs/README\n");
}

#[tokio::test]
async fn a_worker_cannot_commit_over_an_installed_tool() {
    let (model, yard) = one_try("echo true > .venv/bin/test; git add -f .venv/bin/test").await;
    yard.sh("mkdir -p .venv/bin; echo false > .venv/bin/test; echo '*' > .venv/.gitignore").await;
    yard.add(json!({"title": "task", "check": "sh .venv/bin/test"})).await;
    yard.fly().await.exited(1);
    assert_has(model.requests()[2].last_result(), "that you were given:\n.venv/bin/test");
    assert_eq!(yard.changed().await, "");
}

#[tokio::test]
async fn a_set_up_that_links_dependencies_is_told_to_stop() {
    let (model, yard) = one_try("true").await;
    yard.sh("echo node_modules >> .git/info/exclude; mkdir node_modules; touch node_modules/a")
        .await;
    yard.settings(json!({"setup": r#"ln -s "$PLANCK_WORKSPACE/node_modules" ."#}));
    yard.titled("task").await;
    let run = yard.fly().await;
    assert_has(
        &(run.stdout + &run.stderr),
        "remove from `autopilot.setup` whatever links or copies",
    );
    assert_eq!(model.requests().len(), 0);
}

/// Adds the submodule `vendor` at its first commit, of two.
async fn add_submodule(yard: &Yard) {
    yard.sh(&format!(
        "{GIT}; git init -q -b main ../lib; cd ../lib; for n in 1 2; do echo $n > version
        git add -A; git commit -qm $n; done; cd ../work; git submodule -q add ../lib vendor
        git -C vendor checkout -q HEAD~1"
    ))
    .await;
    yard.commit().await;
}

#[tokio::test]
async fn a_submodule_is_at_its_commit_and_may_be_moved_but_not_changed() {
    let work = "cat vendor/version; git -C vendor checkout -q origin/main";
    for (model, yard) in each_sandbox(work).await {
        add_submodule(&yard).await;
        yard.sh("echo mine > vendor/version").await;
        yard.add(json!({"title": "task", "check": "grep 2 vendor/version"})).await;
        yard.fly().await.ok();
        assert_eq!((printed(&model).trim(), &*yard.changed().await), ("1", "vendor\n"));
    }
    for work in ["echo 3 > vendor/version", "cd vendor; git commit -qm 3 --allow-empty"] {
        let (model, yard) = one_try(work).await;
        add_submodule(&yard).await;
        yard.titled("task").await;
        yard.fly().await.exited(1);
        assert_has(model.requests()[2].last_result(), "cannot land, as in:\nvendor");
    }
}

#[tokio::test]
async fn kept_work_does_not_take_a_submodule_back() {
    let (_model, yard) = one_try("touch work").await;
    add_submodule(&yard).await;
    let id = yard.add(json!({"title": "task", "check": "false"})).await;
    yard.fly().await.exited(1);
    yard.sh("git -C vendor checkout -q main").await;
    yard.commit().await;
    yard.settings(json!({"tries": 2}));
    yard.reopen(&id).await;
    yard.fly().await.exited(1);
    assert_eq!(yard.sh(&format!("git diff --name-only main autopilot/{id}")).await, "work\n");
}

#[tokio::test]
async fn a_shallow_clone_works() {
    let (model, yard) = one_try("git log --format=%s; touch work").await;
    yard.project.write("second", "");
    yard.commit().await;
    yard.sh("git clone -q --depth 1 file://$PWD ../shallow; rm -rf .git; mv ../shallow/.git .")
        .await;
    yard.add(json!({"title": "task", "check": "ls work second"})).await;
    yard.fly().await.ok();
    assert_eq!((printed(&model).trim(), &*yard.changed().await), ("mine", "work\n"));
}

#[tokio::test]
async fn cargo_builds_with_the_users_crates_and_cannot_change_them() {
    let home = std::env::home_dir().unwrap();
    let variables =
        [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")].map(|(name, default)| {
            (name, std::env::var(name).unwrap_or(home.join(default).display().to_string()))
        });
    let work = r#"echo 'fn main() { println!("{}", itoa::Buffer::new().format(2)); }' > src/main.rs
        for crate in ${CARGO_HOME:-~/.cargo}/registry/src/*/itoa-*; do
          test -r $crate/src/lib.rs && ! (: >> $crate/src/lib.rs) && echo read-only; done"#;
    for (model, yard) in each_sandbox(work).await {
        let project =
            variables.iter().fold(yard.project, |it, (name, path)| it.with_env(name, path));
        let yard = Yard { project, ..yard };
        let manifest =
            "[package]\nname = \"app\"\nedition = \"2021\"\n[dependencies]\nitoa = \"1\"\n";
        yard.project.write("Cargo.toml", manifest);
        yard.project.write("src/main.rs", "fn main() { println!(\"1\"); }");
        yard.sh("echo target >> .gitignore; cargo build -q --offline").await;
        yard.commit().await;
        yard.add(json!({"title": "task", "check": "cargo run -q --offline | grep -x 2"})).await;
        yard.fly().await.ok();
        assert_has(&printed(&model), "read-only\n");
    }
}

#[tokio::test]
#[ignore = "needs Git LFS"]
async fn files_in_git_lfs_are_there_and_new_ones_are_not_lost() {
    for (_model, yard) in each_sandbox("cat old.bin old.bin > new.bin").await {
        yard.sh("git lfs install --local; git lfs track '*.bin'; echo large > old.bin").await;
        yard.commit().await;
        yard.add(json!({"title": "task", "check": "grep -c large new.bin | grep 2"})).await;
        yard.fly().await.ok();
        assert_eq!(yard.sh(&format!("git merge -q {BRANCH}; cat new.bin")).await, "large\nlarge\n");
    }
}

#[tokio::test]
async fn outputs_beside_a_tracked_file_stay_out_and_a_large_file_is_there() {
    let (model, yard) = one_try("ls dist bin *.d; wc -c < weights; touch work").await;
    yard.sh("mkdir dist bin; touch bin/run bin/my.local dist/.gitkeep dist/app.js main.d; truncate -s 257M weights
        printf 'dist/*\n!.gitkeep\n*.d\n*.local\nweights\n' >> .gitignore")
        .await;
    yard.commit().await;
    yard.titled("task").await;
    yard.fly().await.ok();
    let printed = printed(&model);
    assert!(!printed.contains("app.js") && !printed.contains("main.d"), "{printed}");
    assert_has(&printed, "my.local");
    assert_has(&printed, "269484032");
}

#[tokio::test]
async fn a_worker_cannot_commit_the_users_env_file() {
    let (_model, yard) = one_try("git add -f .env").await;
    yard.sh("echo .env >> .gitignore; echo MODE=dev > .env").await;
    yard.commit().await;
    yard.titled("task").await;
    assert_has(&yard.fly().await.exited(1).stdout, "the `.env` files that you were given");
}

#[tokio::test]
async fn files_of_a_filter_whose_key_is_in_the_git_folder_stay_locked() {
    let work = "cat key.secret; touch key.secret work; [ ! -e spoil ] || echo plain > new.secret";
    let (model, yard) = one_try(work).await;
    // As git-crypt is set up.
    yard.sh(r#"echo 'tr a-z n-za-m' > .git/key; git config filter.crypt.required true
        for way in clean smudge; do git config filter.crypt.$way 'sh "$(git rev-parse --git-dir)/key"'; done
        echo '*.secret filter=crypt' > .gitattributes; echo hush > key.secret"#)
        .await;
    yard.commit().await;
    yard.checked("task", "ls work", &[]).await;
    yard.fly().await.ok();
    assert_eq!((printed(&model).trim(), &*yard.changed().await), ("uhfu", "work\n"));
    yard.project.planck(&["autopilot", "merge"]).await.ok();

    yard.project.write("spoil", "");
    yard.commit().await;
    yard.titled("leak").await;
    yard.fly().await.exited(1);
    assert_has(model.requests().last().unwrap().last_result(), "new.secret cannot be changed here");
    assert_eq!(yard.changed().await, "");
}

#[tokio::test]
async fn workers_and_checks_get_the_user_s_variables_and_mirrors() {
    let shown = "echo $MODE $(cat ~/.npmrc)";
    for (_model, yard) in each_sandbox(&format!("{shown} > work")).await {
        yard.project.configure(|config| config["env"] = json!({"MODE": "test"}));
        yard.project.write("../home/.npmrc", "registry=https://npm.invalid/");
        let check = format!("{shown} | grep 'test registry=' | cmp - work");
        yard.add(json!({"title": "task", "check": check})).await;
        yard.fly().await.ok();
        assert_eq!(yard.changed().await, "work\n");
    }
}
