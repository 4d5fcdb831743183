//! The limits of a checkpoint, and of all of them together.

use super::*;

const MB: u64 = 1 << 20;

fn sparse(project: &Project, name: &str, size: u64) {
    fs::File::create(project.path(name)).unwrap().set_len(size).unwrap();
}

/// Has the checkpoints count files of `actual` bytes for more. Gigabytes take long to hash.
async fn inflate(project: &Project, actual: usize, counted: u64) {
    let sizes = format!(r#"'"size":{actual},', '"size":{counted},'"#);
    project.execute(&format!("UPDATE checkpoints SET changes = replace(changes, {sizes})")).await;
}

#[tokio::test]
async fn a_file_past_its_limit_is_named_and_left() {
    let model = obedient().await;
    let project = Project::new(&model);
    sparse(&project, "large", 50 * MB + 1);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ mv large moved; echo x > small").await;
    assert_has(&server.get(&chat.path("/changes")).await[0]["files"][0]["warning"], "over 50 MB");
    let undone = chat.post("/undo", json!({"overwrite": ["moved"]})).await;
    assert_eq!(
        (paths(&undone["files"]), paths(&undone["kept"])),
        (vec!["small"], vec!["large", "moved"])
    );
}

#[tokio::test]
async fn an_ignored_file_of_10_mb_comes_back_and_a_change_to_a_larger_one_is_named() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write(".gitignore", "*.db");
    [("small.db", 0), ("large.db", 1), ("idle.db", 1)]
        .iter()
        .for_each(|(name, more)| sparse(&project, name, 10 * MB + more));
    project.run(&["$ echo wiped | tee small.db > large.db"]).await.ok();
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    assert!(said.contains("large.db stays as it is") && !said.contains("idle.db"), "{said}");
    assert_eq!(project.path("small.db").metadata().unwrap().len(), 10 * MB);
}

#[tokio::test]
async fn past_1_gb_the_smallest_files_are_kept_and_the_rest_is_named_first() {
    let model = obedient().await;
    let project = Project::new(&model);
    (0..20).for_each(|number| sparse(&project, &format!("part-{number}"), 49 * MB));
    sparse(&project, "a-largest", 50 * MB);
    project.write("thesis", "mine");
    let run = project.run(&["$ rm thesis a-largest"]).await.ok();
    let events = run.events();
    assert_has(&only(&events, "notice")["text"], "all but `a-largest` (a checkpoint holds 1 GB");
    let place = |name| events.iter().position(|event| event == only(&events, name));
    assert!(place("notice") < place("tool_end"));
    assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "a-largest stays as it is");
    assert_eq!(project.read("thesis"), "mine");
}

#[tokio::test]
async fn a_file_of_50_mb_and_one_100_folders_down_come_back_and_a_deeper_one_is_named() {
    let model = obedient().await;
    let project = Project::new(&model);
    let deepest = "d/".repeat(100);
    sparse(&project, "largest", 50 * MB);
    project.write(&format!("{deepest}file"), "old");
    project.write(&format!("{deepest}d/file"), "old");
    project.run(&["$ rm -r largest d"]).await.ok();
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    assert_has(&said, &format!("\n{deepest}d stays as it is"));
    assert_eq!(project.path("largest").metadata().unwrap().len(), 50 * MB);
    assert_eq!(project.read(&format!("{deepest}file")), "old");
}

#[tokio::test]
async fn one_file_past_100_000_leaves_out_a_folder_and_no_more() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a", "old");
    // With `a` and the folder, 100,001. Links are the cheapest files, but one file takes only so many.
    let name = |number: usize| project.path(&format!("many/{number}"));
    fs::create_dir(project.path("many")).unwrap();
    for number in 0..99_999 {
        match number % 1_000 {
            0 => fs::write(name(number), "").unwrap(),
            rest => fs::hard_link(name(number - rest), name(number)).unwrap(),
        }
    }
    let events = project.run(&["$ echo new > a; rm many/5"]).await.ok().events();
    assert_has(
        &only(&events, "notice")["text"],
        "all but `many` (a checkpoint holds 100,000 files",
    );
    assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "many stays as it is");
    assert_eq!(project.read("a"), "old");

    project.write("many/own", "old");
    project
        .run(&[r#"["edit", {"path": "many/own", "old_string": "old", "new_string": "new"}]"#])
        .await
        .ok();
    project.planck(&["undo"]).await.ok();
    assert_eq!(project.read("many/own"), "old");
}

#[tokio::test]
async fn housekeeping_keeps_the_newest_2_gb_and_counts_equal_files_once() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "printf x > a; printf walrus | tee b > twin; printf beluga > c").await;
    let mut sessions = Vec::new();
    for command in ["$ rm a", "$ rm b twin", "$ rm c"] {
        sessions.push(project.run(&[command]).await.ok().session());
    }
    // The last two turns come to 2 GB, and the first to one byte more.
    inflate(&project, "walrus".len(), 1024 * MB).await;
    let server = after_housekeeping(&project).await;

    let mut problems = Vec::new();
    for session in &sessions {
        let undone = server.rejoin(session, None).await.post("/undo", Value::Null).await;
        problems.push(undone["problem"].clone());
    }
    assert_eq!(problems, [json!("its checkpoint has expired"), Value::Null, Value::Null]);
    assert_eq!(["b", "twin", "c"].map(|path| project.read(path)), ["walrus", "walrus", "beluga"]);
    assert!(!project.path("a").exists());
}

#[tokio::test]
async fn with_no_server_each_new_gb_starts_a_pruning_which_spares_the_newest_checkpoint() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "printf walrus > a; printf beluga > b").await;
    let old = project.run(&["$ rm a"]).await.ok().session();
    let newest = project.run(&["$ rm b"]).await.ok().session();
    inflate(&project, "walrus".len(), 3 * 1024 * MB).await;
    let listing = checkpoints(&project).join("git/listing.json");
    for (added, is_kept) in [(1024 * MB, true), (1024 * MB + 1, false)] {
        let mut tree: Value = fs::read_to_string(&listing).unwrap().parse().unwrap();
        tree["added"] = json!(added);
        fs::write(&listing, tree.to_string()).unwrap();
        project.run(&["$ true"]).await.ok();
        assert_eq!(stored_text(&project).await.contains("walrus"), is_kept);
    }
    assert_has(&project.planck(&["undo", "--session", &old]).await.exited(1).stdout, "has expired");
    project.planck(&["undo", "--session", &newest]).await.ok();
    assert_eq!(project.read("b"), "beluga");
}

#[tokio::test]
async fn an_ignored_folder_that_lost_a_file_is_named_unless_tools_generate_it() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "for it in data idle dist .cache node_modules; do
        echo $it/ >> .gitignore; mkdir $it; echo only > $it/a; done";
    shell(&project, files).await;
    let_the_clock_tick(&project).await;
    project.run(&["$ rm data/a dist/a .cache/a node_modules/a"]).await.ok();
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    assert_has(&said, "data stays as it is: it is ignored");
    assert_eq!(said.matches("stays as it is").count(), 1, "{said}");
}
