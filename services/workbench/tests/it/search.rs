//! `grep` and `glob`.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Answer, Bench, utf16};

async fn project() -> Bench {
    let bench = Bench::start().await;
    bench.put(".gitignore", "build/\n*.log\n");
    let names = "z.rs src/b.rs src/a.rs src/deep/c.ts src/x.log build/out.rs .github/ci.yml
        .env src/.env.local .env.example vendor/.git/config";
    for name in names.split_whitespace() {
        bench.put(name, "first\nneedle\n");
    }
    bench
}

async fn grep(bench: &Bench, pattern: &str, path: &str) -> Answer {
    bench.call("grep", json!({"pattern": pattern, "path": path})).await
}

async fn glob(bench: &Bench, pattern: &str) -> Answer {
    bench.call("glob", json!({"pattern": pattern})).await
}

#[tokio::test]
async fn grep_is_sorted_and_skips_what_is_ignored_or_secret() {
    let bench = project().await;
    bench.put("binary", b"needle\0");
    bench.fifo("fifo");
    symlink(".env", bench.path("link")).unwrap();
    symlink(".", bench.path("loop")).unwrap();
    let hits = |names: &str| -> String {
        names.split(' ').map(|name| format!("{name}:2:needle\n")).collect()
    };
    assert_eq!(
        bench.call("grep", json!({"pattern": "(?i)NE+DLE"})).await.ok(),
        hits(".env.example .github/ci.yml src/a.rs src/b.rs src/deep/c.ts z.rs")
    );
    assert_eq!(grep(&bench, "needle", "src").await.ok(), hits("src/a.rs src/b.rs src/deep/c.ts"));
    for name in [".env", "src/x.log", "vendor/.git/config"] {
        assert_eq!(grep(&bench, "needle", name).await.ok(), hits(name));
    }
    assert_eq!(grep(&bench, "needle", "build").await.ok(), hits("build/out.rs"));
}

#[tokio::test]
async fn an_ignore_file_above_a_repository_does_not_hide_it() {
    let bench = Bench::start().await;
    bench.put(".gitignore", "*\n");
    bench.put("repository/a", "");
    bench.bash("git init -q repository").await.ok();
    assert_eq!(glob(&bench, "repository/**").await.ok(), "repository/a\n");
}

#[tokio::test]
async fn a_named_folder_is_searched_though_all_that_it_holds_is_ignored() {
    let bench = Bench::start().await;
    bench.put(".gitignore", "dist/*\n!dist/.gitkeep\n");
    bench.put("dist/.gitkeep", "");
    bench.put("given/.gitignore", "*\n");
    for folder in ["dist", "given"] {
        let name = format!("{folder}/deep/a.txt");
        bench.put(&name, "needle");
        assert_eq!(grep(&bench, "needle", folder).await.ok(), format!("{name}:1:needle\n"));
        assert_eq!(glob(&bench, &format!("{folder}/**/*.txt")).await.ok(), name + "\n");
    }
    grep(&bench, "needle", ".").await.ok_with("No matches");
}

#[tokio::test]
async fn grep_reads_the_same_text_as_read() {
    let bench = Bench::start().await;
    bench.put("bom", "\u{FEFF}needle\r\n");
    bench.put("latin", b"caf\xE9\nneedle");
    bench.put("wide", utf16("x\r\nneedle\r\n", u16::to_le_bytes));
    let found = grep(&bench, "^needle$", ".").await.ok();
    assert_eq!(found, "bom:1:needle\nlatin:2:needle\nwide:2:needle\n");
}

#[tokio::test]
async fn grep_shows_the_match_in_a_long_line_and_owns_up_to_what_it_skips() {
    let bench = Bench::start().await;
    bench.put("f", format!("{}needle{}\nneedle\n", "<".repeat(5000), ">".repeat(10_000_000)));
    let found = grep(&bench, "needle", "f").await.ok_with("could not be read in full: 1");
    let first = format!("f:1:[cut]{}needle{}[cut]", "<".repeat(100), ">".repeat(194));
    assert_eq!(found.lines().take(2).collect::<Vec<_>>(), [&first, "f:2:needle"]);
}

#[tokio::test]
async fn results_are_bounded_with_a_marked_cut() {
    let bench = Bench::start().await;
    for number in 0..1001 {
        bench.put(&format!("{number:04}"), "x\n");
    }
    for (tool, pattern) in [("grep", "x"), ("glob", "*")] {
        let all = bench.call(tool, json!({"pattern": pattern})).await.ok_with("more results");
        assert_eq!(all.lines().count(), 1001);
        let few = bench.call_with(tool, json!({"pattern": pattern}), json!({"max_bytes": 1000}));
        let few = few.await.ok_with("more results");
        assert!(all.starts_with(few.split_once('[').unwrap().0));
    }
    assert!(glob(&bench, "0*").await.ok().ends_with("0999\n"));
}

#[tokio::test]
async fn glob_matches_paths_from_the_root() {
    let bench = project().await;
    bench.put("app/[id]/page.js", "");
    let absolute = bench.path("src/a.*").display().to_string();
    let cases = [
        ("**/*.rs", "src/a.rs\nsrc/b.rs\nz.rs\n"),
        ("*.rs", "z.rs\n"),
        ("./src/**/*.{ts,log}", "src/deep/c.ts\n"),
        ("*/?.rs", "src/a.rs\nsrc/b.rs\n"),
        ("src/b.rs", "src/b.rs\n"),
        (".env*", ".env\n.env.example\n"),
        ("build/*", "build/out.rs\n"),
        (r"app/\[id\]/*", "app/[id]/page.js\n"),
        (&absolute, "src/a.rs\n"),
    ];
    for (pattern, expected) in cases {
        assert_eq!(glob(&bench, pattern).await.ok(), expected, "{pattern}");
    }
    glob(&bench, "**/config").await.ok_with("No files match");
    glob(&bench, "none/*").await.ok_with("No files match");
}

#[tokio::test]
async fn mistakes_are_explained() {
    let bench = project().await;
    bench.put("binary", b"\0");
    grep(&bench, "absent", ".").await.ok_with("No matches");
    grep(&bench, "call(", ".").await.fails_with("not a valid regex");
    grep(&bench, "x", "none").await.fails_with("does not exist");
    grep(&bench, "x", "binary").await.fails_with("binary file");
    glob(&bench, "src/[a").await.fails_with("not a valid glob");
    glob(&bench, "src/").await.fails_with("`src/**`");
}

#[tokio::test]
async fn grep_names_the_files_in_which_an_encoding_may_hide_a_match() {
    let bench = Bench::start().await;
    bench.put("latin.csv", b"name\nJo\xE3o\n");
    for pattern in ["João", "Jo.o", "Jo"] {
        grep(&bench, pattern, ".")
            .await
            .ok_with("not UTF-8, where only ASCII matches: 1 (latin.csv)");
    }
    assert_eq!(grep(&bench, "name", ".").await.ok(), "latin.csv:1:name\n");
}

#[tokio::test]
async fn grep_filters_files_and_shows_each_line_of_context_once() {
    let bench = project().await;
    let files = async |glob: &str| {
        let arguments = json!({"pattern": ".", "path": "src", "glob": glob, "files_only": true});
        bench.call("grep", arguments).await.ok()
    };
    assert_eq!(files("*.{ts,log}").await, "src/deep/c.ts\n");
    assert_eq!(files("src/*.rs").await, "src/a.rs\nsrc/b.rs\n");
    assert_eq!(files("deep/**").await, "src/deep/c.ts\n");
    assert_eq!(files("!deep/").await, "src/a.rs\nsrc/b.rs\n");
    assert!(files(".env*").await.starts_with("No file matches"));
    bench.put("f", "1\n2\nX\n4\nx\n6\n7\n8\nx");
    let arguments = json!({"pattern": "x", "path": "f", "context": 1, "ignore_case": true});
    let expected = "f-2-2\nf:3:X\nf-4-4\nf:5:x\nf-6-6\nf-8-8\nf:9:x\n";
    assert_eq!(bench.call("grep", arguments).await.ok(), expected);
}

#[tokio::test]
async fn glob_starts_from_its_path_and_lists_folders_when_asked() {
    let bench = project().await;
    let from = |path, pattern| bench.call("glob", json!({"pattern": pattern, "path": path}));
    assert_eq!(from("src", "deep/*").await.ok(), "src/deep/c.ts\n");
    assert_eq!(from("src", "*/").await.ok(), "src/deep/\n");
    from("z.rs", "*").await.fails_with("not a folder");
}
