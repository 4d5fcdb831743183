//! The index follows the files: through changes, restarts, damage and other processes.

use super::*;
use crate::support::assert_has;

#[tokio::test]
async fn a_search_sees_the_write_just_before_it() {
    let project = project();
    let batteries = project.batteries().await;
    for round in 10..20 {
        project.write("a.txt", format!("round{round}"));
        assert_eq!(found(&batteries, &format!("round{round}")).await, "a.txt");
        assert_eq!(found(&batteries, &format!("round{}", round - 1)).await, "");
    }
}

#[tokio::test]
async fn files_and_folders_are_followed_as_they_come_move_and_go() {
    let project = project();
    moves_are_followed(&project, &project.batteries().await).await;
}

async fn moves_are_followed(project: &Project, batteries: &Batteries) {
    let rename = |from, to| fs::rename(project.path(from), project.path(to)).unwrap();
    assert_eq!(found(batteries, "stoat").await, "");
    project.write("new/deep/a.txt", "stoat");
    assert_eq!(found(batteries, "stoat").await, "new/deep/a.txt");
    rename("new", "moved");
    assert_eq!(found(batteries, "stoat").await, "moved/deep/a.txt");
    project.write("moved/deep/b.txt", "stoat");
    rename("moved/deep/a.txt", "c.txt");
    assert_eq!(found(batteries, "stoat").await, "c.txt moved/deep/b.txt");

    // Each name is used again, so only the index can know that the old text has gone.
    rename("moved", "../away");
    project.write("moved/deep/b.txt", "weasel");
    fs::remove_file(project.path("c.txt")).unwrap();
    project.write("c.txt/d.txt", "weasel");
    assert_eq!(found(batteries, "stoat").await, "");
    assert_eq!(found(batteries, "weasel").await, "c.txt/d.txt moved/deep/b.txt");
    fs::remove_dir_all(project.path("moved")).unwrap();
    assert_eq!(found(batteries, "weasel").await, "c.txt/d.txt");
}

#[tokio::test]
async fn a_restart_finds_what_changed_meanwhile_even_with_the_same_size_and_time() {
    let project = project();
    project.write("a.txt", "otter");
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "otter").await, "a.txt");
    batteries.stop().await;

    let time = project.path("a.txt").metadata().unwrap().modified().unwrap();
    project.write("a.txt", "sable");
    fs::File::open(project.path("a.txt")).unwrap().set_modified(time).unwrap();
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "sable").await, "a.txt");
    assert_eq!(found(&batteries, "otter").await, "");
}

#[tokio::test]
async fn a_deleted_damaged_or_foreign_index_is_rebuilt() {
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    let project = project();
    project.write("a.txt", "marten");
    let (folder, batteries) = (index_folder(&project, "workspace"), project.batteries().await);
    assert_eq!(found(&batteries, "marten").await, "a.txt");
    fs::remove_dir_all(folder.parent().unwrap()).unwrap();
    assert_eq!(found(&batteries, "marten").await, "a.txt");
    batteries.stop().await;

    let spoil = |ending: &str, how: Damage| {
        let files = files_below(&folder);
        let file = files.iter().find(|file| file.to_str().unwrap().ends_with(ending)).unwrap();
        let before = fs::read(file).unwrap();
        assert_ne!(how(before.clone()), before);
        fs::write(file, how(before)).unwrap();
    };
    let damages: [(_, Damage); 5] = [
        ("meta.json", |_| b"{".to_vec()),
        ("meta.json", |it| {
            String::from_utf8(it).unwrap().replace("format\\\":", "format\\\":9").into()
        }),
        (".managed.json", |_| b"?".to_vec()),
        (".term", |_| Vec::new()),
        (".store", |it| [&[0xFF; 12], &it[12..]].concat()),
    ];
    for (ending, how) in damages {
        spoil(ending, how);
        let batteries = project.batteries().await;
        assert_eq!(found(&batteries, "marten").await, "a.txt", "{ending}");
        batteries.stop().await;
    }
}

#[tokio::test]
async fn processes_share_the_index_and_outlive_one_that_is_killed() {
    let project = project();
    (0..400).for_each(|n| project.write(&format!("{}/{n}.txt", n % 7), format!("item{n}")));
    let mut killed = project.batteries().await;
    until(async || index_folder(&project, "workspace").join("meta.json").exists()).await;
    let (first, second) = tokio::join!(project.batteries(), project.batteries());
    killed.child.kill().await.unwrap();
    for round in 0..3 {
        project.write("a.txt", format!("turn{round}"));
        let query = format!("turn{round} item399");
        let (one, other) = tokio::join!(found(&first, &query), found(&second, &query));
        assert_eq!([one, other], ["0/399.txt a.txt"; 2]);
    }
}

#[tokio::test]
async fn a_search_that_cannot_wait_for_indexing_says_that_it_is_partial() {
    let project = project();
    project.write("old.txt", "civet");
    project.write("gone.txt", "civet");
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "civet").await, "gone.txt old.txt");

    let writer = fs::File::open(index_folder(&project, "workspace.lock")).unwrap();
    writer.lock().unwrap();
    project.write("new.txt", "civet");
    fs::remove_file(project.path("gone.txt")).unwrap();
    let answer = batteries.ok("search_workspace", json!({"query": "civet"})).await;
    assert_eq!(headings(&answer), ["old.txt:1-1"]);
    assert_has(&answer, "partial");
    writer.unlock().unwrap();
    assert_eq!(found(&batteries, "civet").await, "new.txt old.txt");
}

#[tokio::test]
async fn a_process_that_is_not_eager_starts_nothing_before_its_first_search() {
    use rmcp::ServiceExt;

    let project = project();
    project.write("a.txt", "ferret");
    let settings = serde_json::from_value(project.workspace().battery_settings().unwrap()).unwrap();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let (before, helper) = (tasks(), || std::process::Command::new("false"));
    let sidecar = planck_sidecar::batteries(settings, helper);
    assert_eq!(tasks(), before);

    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let (read, write) = tokio::io::split(theirs);
    tokio::spawn(sidecar.serve(read, write));
    let client = ().serve(ours).await.unwrap();
    let tools = client.list_all_tools().await.unwrap();
    let hook = tools.iter().find(|tool| tool.name == "sessions").unwrap();
    assert_eq!(hook.meta.as_ref().unwrap().0["planck/on_demand"], true);
    assert!(!index_folder(&project, "").exists());

    let mut search = rmcp::model::CallToolRequestParams::new("search_workspace");
    search.arguments = json!({"query": "ferret"}).as_object().cloned();
    until(async || {
        let result = client.call_tool(search.clone()).await.unwrap();
        result.content[0].as_text().unwrap().text.starts_with("a.txt:1-1")
    })
    .await;
}

#[cfg(target_os = "linux")]
mod inotify {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    fn watches(batteries: &Batteries) -> usize {
        let files = files_below(format!("/proc/{}/fdinfo", batteries.child.id().unwrap()).as_ref());
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        files.iter().map(|file| read(file).matches("inotify wd:").count()).sum()
    }

    #[tokio::test]
    async fn a_restart_opens_only_what_has_changed() {
        let project = project();
        let files = [("same.txt", "mink"), ("binary", "\0"), ("empty", ""), ("edited.txt", "mink")];
        files.iter().for_each(|(name, content)| project.write(name, content));
        let batteries = project.batteries().await;
        assert_eq!(found(&batteries, "mink").await, "edited.txt same.txt");
        batteries.stop().await;

        project.write("edited.txt", "vole");
        let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&queue, project.path(""), WatchFlags::OPEN).unwrap();
        assert_eq!(found(&project.batteries().await, "mink").await, "same.txt");
        let (mut buffer, mut opened) = ([std::mem::MaybeUninit::uninit(); 4096], Vec::new());
        let mut events = inotify::Reader::new(&queue, &mut buffer);
        while let Ok(event) = events.next() {
            opened.extend(event.file_name().map(|name| name.to_str().unwrap().to_owned()));
        }
        assert_eq!(opened, ["edited.txt"]);
    }

    #[tokio::test]
    async fn a_change_is_indexed_without_a_search() {
        let project = project();
        project.write("a.txt", "shrew");
        let batteries = project.batteries().await;
        assert_eq!(found(&batteries, "shrew").await, "a.txt");
        let commit = || fs::read(index_folder(&project, "workspace/meta.json")).unwrap();
        let before = commit();
        project.write("b.txt", "shrew");
        until(async || commit() != before).await;
    }

    #[tokio::test]
    async fn only_folders_that_are_indexed_are_watched() {
        let project = project();
        for name in ["src/a/x", "docs/x", "node_modules/a/b/x", ".git/objects/x", "out/a/x"] {
            project.write(name, "pika");
        }
        project.write(".gitignore", "out");
        let batteries = project.batteries().await;
        assert_eq!(found(&batteries, "pika").await, "docs/x src/a/x");
        assert_eq!(watches(&batteries), 4);
        project.write(".gitignore", "out\nsrc");
        fs::rename(project.path("docs"), project.path("../docs")).unwrap();
        assert_eq!(found(&batteries, "pika").await, "");
        assert_eq!(watches(&batteries), 1);
    }

    #[tokio::test]
    async fn when_watches_run_out_stamps_are_checked() {
        for allowed in [0, 2] {
            let project = project().with_env("PLANCK_MAX_WATCHES", &allowed.to_string());
            ["a/x", "b/x", "c/x"].iter().for_each(|name| project.write(name, "hare"));
            let batteries = project.batteries().await;
            assert_eq!(found(&batteries, "hare").await, "a/x b/x c/x");
            assert_eq!(watches(&batteries), allowed);
            project.write("c/x", "lynx");
            assert_eq!(found(&batteries, "lynx").await, "c/x");
            moves_are_followed(&project, &batteries).await;
        }
    }

    #[tokio::test]
    async fn a_change_that_an_overflowing_queue_drops_is_found() {
        let project = project();
        project.write("sub/a.txt", "hare");
        let batteries = project.batteries().await;
        assert_eq!(found(&batteries, "hare").await, "sub/a.txt");

        let sidecar = Pid::from_raw(batteries.child.id().unwrap() as i32).unwrap();
        kill_process(sidecar, Signal::STOP).unwrap();
        let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        // The kernel joins equal events that follow each other.
        let files = ["x", "y"].map(|name| fs::File::create(project.path(name)).unwrap());
        for turn in 0..2 * room.trim().parse::<usize>().unwrap() {
            std::io::Write::write_all(&mut &files[turn % 2], b"\n").unwrap();
        }
        project.write("sub/a.txt", "lynx");
        kill_process(sidecar, Signal::CONT).unwrap();
        assert_eq!(found(&batteries, "lynx").await, "sub/a.txt");
    }
}
