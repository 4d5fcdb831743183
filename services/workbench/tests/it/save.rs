//! How `write` and `edit` store files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use futures::future::join_all;
use rustix::fs::XattrFlags;
use serde_json::{Value, json};

use crate::support::Bench;

#[tokio::test]
async fn write_makes_folders_and_stores_exactly_its_content() {
    let bench = Bench::start().await;
    bench.write("a/b/c", "\u{FEFF}x\r\ny").await.ok_with("Created");
    assert_eq!(bench.get("a/b/c"), "\u{FEFF}x\r\ny".as_bytes());
    bench.put("ordinary", "");
    let mode = |name| bench.path(name).metadata().unwrap().mode();
    assert_eq!(mode("a/b/c"), mode("ordinary"));

    bench.write("a/b/c", "x\ny").await.ok_with("Nothing changed. Its BOM is kept. Its CRLF");
    bench.write("ordinary", "x\r\ny\n").await.ok_with("Overwrote");
    assert_eq!(bench.get("ordinary"), b"x\r\ny\n");
    bench.write("ordinary", "").await.ok_with("Overwrote");
    assert_eq!(bench.get("ordinary"), b"");
}

#[tokio::test]
async fn write_replaces_only_regular_files() {
    let bench = Bench::start().await;
    bench.put("folder/file", "");
    bench.fifo("fifo");
    symlink("loop", bench.path("loop")).unwrap();
    bench.write("folder", "x").await.fails_with("is a folder");
    bench.write("new/", "x").await.fails_with("name of a file");
    bench.write("folder/file/a", "x").await.fails_with("is a file, not a folder");
    bench.write("fifo", "x").await.fails_with("FIFO");
    bench.write("loop", "x").await.fails_with("symbolic links");
}

#[tokio::test]
async fn links_and_metadata_are_kept() {
    let bench = Bench::start().await;
    bench.put("real/file", "one");
    let real = bench.path("real/file");
    symlink("real/file", bench.path("link")).unwrap();
    // Not every user can give a file away, and not every file system has attributes.
    let _ = chown(&real, Some(1234), Some(5678));
    let _ = rustix::fs::setxattr(&real, "user.note", b"kept", XattrFlags::empty());
    fs::set_permissions(&real, Permissions::from_mode(0o2751)).unwrap();
    let describe = || {
        let (file, mut note) = (real.metadata().unwrap(), [0; 4]);
        let _ = rustix::fs::getxattr(&real, "user.note", &mut note[..]);
        (file.mode(), file.uid(), file.gid(), note)
    };
    let before = describe();
    bench.write("link", "two").await.ok();
    bench.edit("link", "two", "three").await.ok();
    assert!(bench.path("link").is_symlink());
    assert_eq!(bench.get("real/file"), b"three");
    assert_eq!(describe(), before);
}

#[tokio::test]
async fn hard_links_stay_joined_and_dangling_links_get_their_file() {
    let bench = Bench::start().await;
    bench.put("a", "one");
    fs::hard_link(bench.path("a"), bench.path("b")).unwrap();
    bench.edit("a", "one", "much longer").await.ok();
    assert_eq!(bench.get("b"), b"much longer");
    bench.write("b", "short").await.ok();
    assert_eq!(bench.get("a"), b"short");

    symlink("later/file", bench.path("link")).unwrap();
    bench.write("link", "text").await.ok();
    assert!(bench.path("link").is_symlink());
    assert_eq!(bench.get("later/file"), b"text");
}

#[tokio::test]
async fn permissions_count_as_they_would_for_a_plain_write() {
    let bench = Bench::start().await;
    bench.put("read-only", "old");
    bench.put("closed/file", "old");
    let chmod = |name, mode| fs::set_permissions(bench.path(name), Permissions::from_mode(mode));
    chmod("read-only", 0o444).unwrap();
    chmod("closed", 0o555).unwrap();
    let privileged = fs::File::options().write(true).open(bench.path("read-only")).is_ok();
    assert_eq!(bench.write("read-only", "new").await.failed, !privileged);
    bench.write("closed/file", "new").await.ok();
    assert_eq!(bench.get("closed/file"), b"new");
    chmod("closed", 0o755).unwrap();
}

#[tokio::test]
async fn edits_of_one_file_apply_in_call_order_under_any_name() {
    for hard_link in [false, true] {
        let bench = Bench::start().await;
        bench.put("sub/other", "");
        bench.put("file", "<0>");
        let link = if hard_link { fs::hard_link } else { symlink };
        link(bench.path("file"), bench.path("sub/link")).unwrap();
        let mut calls = Vec::new();
        for (step, path) in ["file", "sub/link", "sub/../file"].iter().cycle().take(30).enumerate()
        {
            let (old, new) = (format!("<{step}>"), format!("<{}>", step + 1));
            let arguments = json!({"path": path, "old_string": old, "new_string": new});
            calls.push(bench.send("edit", arguments, Value::Null).await);
        }
        for call in calls {
            call.answer().await.ok();
        }
        assert_eq!(bench.get("file"), b"<30>");
    }
}

#[tokio::test]
async fn two_workbenches_lose_no_edit() {
    let benches = [Bench::start().await, Bench::start().await];
    let marks: Vec<_> = (0..40).map(|number| format!("<{number}>")).collect();
    benches[0].put("file", marks.concat());
    let path = benches[0].path("file").display().to_string();
    let edits =
        marks.iter().zip(benches.iter().cycle()).map(|(mark, bench)| bench.edit(&path, mark, "."));
    for answer in join_all(edits).await {
        answer.ok();
    }
    assert_eq!(benches[0].get("file"), [b'.'; 40]);
}
