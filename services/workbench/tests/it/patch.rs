//! Patches.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Answer, Bench};

async fn send(bench: &Bench, tool: &'static str, body: &str) -> Answer {
    bench.call(tool, json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")})).await
}

#[tokio::test]
async fn hunks_change_only_their_own_lines() {
    let bench = Bench::start().await;
    #[rustfmt::skip]
    let cases = [
        ("\u{FEFF}a\r\nb\nc", "-a\n+x\n b\n c\n+d", "\u{FEFF}x\r\nb\nc\nd"),
        ("def f():\n  x\ndef g():\n  x\n", "@@ def g():\n-  x\n+  y", "def f():\n  x\ndef g():\n  y\n"),
        ("x\nx\n", "@@\n-x\n+a\n\n@@\n-x\n+b", "a\nb\n"),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ("a\tb\t1\n", "-a b 1\n+a b 2", "a\tb\t2\n"),
        ("f:\nx\nx\n", "@@ f:\n-x\n+a\n@@ f:\n-x\n+b", "f:\na\nb\n"),
        ("a\n", "@@\n+b", "a\nb\n"),
        ("a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c", "a\n\nc\n"),
        ("\tif a: \n\t\tb\n", "     if a:\n-        b\n+        c", "\tif a: \n\t\tc\n"),
    ];
    for (before, hunks, after) in cases {
        bench.put("f", before);
        send(&bench, "edit", &format!("*** Update File: f\n{hunks}")).await.ok();
        assert_eq!(String::from_utf8(bench.get("f")).unwrap(), after, "{hunks:?}");
    }
}

#[tokio::test]
async fn a_moved_file_keeps_its_mode_and_a_replaced_one_its_endings() {
    let bench = Bench::start().await;
    bench.put("run", "a\n");
    bench.put("f", "old\r\n");
    fs::set_permissions(bench.path("run"), PermissionsExt::from_mode(0o700)).unwrap();
    let body = "*** Update File: run\n*** Move to: bin/run\n-a\n+b\n*** Delete File: f\n\
                *** Add File: f\n+new";
    send(&bench, "write", body).await.ok_with("Moved `run` to `bin/run`.");
    assert_eq!((bench.get("bin/run"), bench.get("f")), (b"b\n".into(), b"new\r\n".into()));
    assert_eq!(bench.path("bin/run").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!bench.path("run").exists());
}

#[tokio::test]
async fn one_failure_leaves_every_file_as_it_was() {
    let bench = Bench::start().await;
    bench.put("a", "one\n");
    bench.put("b", "x\nx\n");
    bench.put("c.pdf", "%PDF-1.4\n");
    bench.put("d", "f:\nx\ng:\ny\nh:\nx\n");
    symlink("b", bench.path("link")).unwrap();
    let start = "*** Update File: a\n-one\n+two\n*** Add File: new/file\n+hi";
    for (rest, words) in [
        ("*** Update File: b\n-x\n+y", "several places"),
        ("*** Update File: b\n@@ def f\n-x", "`def f`, which was not found"),
        ("*** Update File: b\n@@ x\n+y", "no old lines"),
        ("*** Update File: b\nx", "line 8 of the patch"),
        ("*** Update File: b\n*** Move to: a", "`a` exists"),
        ("*** Update File: b\n*** Move to: link", "the same file"),
        ("*** Update File: d\n@@ g:\n-y\n@@ f:\n-x", "also fits above"),
        ("*** Update File: c.pdf\n+more", "is a PDF"),
        ("*** Add File: c.pdf\n+text", "is a PDF"),
        ("*** Delete File: none", "does not exist"),
        ("*** Delete File: link", "symbolic link"),
        // This fails only as it is saved, after the others have been.
        ("*** Add File: new/file/inner\n+hi", "Cannot write `new/file/inner`"),
    ] {
        send(&bench, "write", &format!("{start}\n{rest}")).await.fails_with(words);
        assert_eq!((bench.get("a"), bench.get("b")), (b"one\n".into(), b"x\nx\n".into()));
        assert!(!bench.path("new").exists(), "{rest}");
    }
    send(&bench, "edit", start).await.fails_with("only `write` may add");
}
