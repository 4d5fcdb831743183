//! Which files are indexed, and how hits show them.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::support::assert_has;

#[tokio::test]
async fn a_hit_is_a_passage_with_its_matching_lines() {
    let project = project();
    let function = |name| format!("fn {name}() {{\n{}}}\n\n", "    step();\n".repeat(25));
    project.write("src/lib.rs", ["first", "second", "third"].map(function).concat());
    project.write("prose.md", format!("# Title\n{0}A lemur sat. {0}", "Words go by. ".repeat(300)));
    let batteries = project.batteries().await;

    let answer = ask(&batteries, "search_workspace", "second").await;
    assert!(answer.starts_with("src/lib.rs:29-55\n  29: fn second() {\n\n["), "{answer}");
    let answer = ask(&batteries, "search_workspace", "lemur").await;
    assert!(answer.starts_with("prose.md:2-2\n  2: …") && answer.len() < 400, "{answer}");
    assert_has(&answer, "A lemur sat.");

    let small =
        batteries.call_as("search_workspace", json!({"query": "step"}), json!({"max_bytes": 180}));
    let small = small.await.unwrap();
    assert!(small.len() <= 180 && headings(&small).len() == 1, "{small}");
}

#[tokio::test]
async fn files_as_people_save_them_are_found_on_the_right_line() {
    let project = project();
    let text = "\u{feff}one\r\n\r\nthe tapir\r\n";
    project.write("crlf.txt", text);
    project.write("le.txt", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    project.write("be.txt", Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes)));
    project.write("latin1.txt", b"d\xe9j\xe0\n\nthe tapir\n");
    project.write("two\nlines.txt", text);
    let batteries = project.batteries().await;

    let answer = ask(&batteries, "search_workspace", "tapir").await;
    for name in ["crlf.txt", "le.txt", "be.txt", "latin1.txt", "two lines.txt"] {
        assert_has(&answer, &format!("{name}:1-3\n  3: the tapir\n"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn names_that_are_not_utf8_are_kept_apart() {
    use std::os::unix::ffi::OsStrExt;
    let project = project();
    let path = |name: &[u8]| project.path("").join(std::ffi::OsStr::from_bytes(name));
    fs::write(path(b"caf\xe9"), "gecko").unwrap();
    fs::write(path(b"caf\xe8"), "gecko").unwrap();
    let batteries = project.batteries().await;
    assert_eq!(ranked(&batteries, "gecko").await.len(), 2);
    fs::write(path(b"caf\xe8"), "skink").unwrap();
    assert_eq!(ranked(&batteries, "gecko").await, ["caf\u{fffd}"]);
}

#[tokio::test]
async fn secrets_and_clutter_are_left_out() {
    let project = project();
    let left_out = ".git/config node_modules/a/i.js web/node_modules/i.js target/a _build/a deps/a \
        .env .env.production app/.ENV prod.env .planck/.env id_rsa .ssh/config tls.pem tls.key \
        .netrc .npmrc credentials.json aws_credentials secrets.prod.yaml app.min.js \
        example.com.env sample-api.env .planck/config.json.bak .planck/config.json~ #.env# .mcp.json \
        prod.env.local .envrc.local secrets.yaml.orig secrets-prod.yaml secrets/db_password.txt \
        Secrets/prod/db.yaml terraform.tfstate.1700000.backup client_secret_1.json";
    let kept = ".env.example .github/ci.yml .planck/skills/a/NOTES.md bin/target example.env \
        secrets/mod.rs src/credentials.rs";
    [".env copy", "credentials (1).json"].iter().for_each(|name| project.write(name, "X=okapi"));
    left_out.split(' ').chain(kept.split(' ')).for_each(|name| project.write(name, "X=okapi"));
    project.write(".planck/config.json", r#"{"top_skills": 3, "default_team": "okapi"}"#);
    project.write("binary", b"okapi\0");
    project.write("huge.log", "okapi\n".repeat(400_000));
    project.write("bundle.js", "var okapi=function(a,b){return(a+b)};".repeat(100));
    let key = format!("-----BEGIN PRIVATE KEY-----\\n{}\\n", "dummy".repeat(12));
    project.write("account.json", format!(r#"{{"okapi": "{key}"}}"#));
    project.write("src/pem.rs", "// okapi\nconst HEADER: &str = \"-----BEGIN PRIVATE KEY-----\";");
    project.write("../outside/a.txt", "okapi");
    symlink("../outside", project.path("linked")).unwrap();
    symlink("../outside/a.txt", project.path("link.txt")).unwrap();
    let mut pipes = project.program("mkfifo", &["pipe.txt", ".gitignore"]);
    assert!(pipes.status().await.unwrap().success());

    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "okapi").await, format!("{kept} src/pem.rs"));
    left_out.split(' ').for_each(|name| project.write(name, "X=bongo"));
    assert_eq!(found(&batteries, "bongo").await, "");
}

#[tokio::test]
async fn the_index_is_private_and_never_indexes_itself() {
    let project = project();
    let home = project.path("home");
    let project = project.with_env("HOME", home.to_str().unwrap());
    project.write("home/.planck/config.json", r#"{"embeddings": "off"}"#);
    project.write("home/.planck/cache/a.txt", "dingo");
    project.write("home/.planck/api-key", "dingo");
    project.write("a.txt", "dingo");
    let batteries = project.batteries().await;
    batteries.ok("update_memory", json!({"content": "dingo"})).await;
    assert_eq!(found(&batteries, "dingo").await, "a.txt");

    let meta = files_below(&home).into_iter().find(|it| it.ends_with("workspace/meta.json"));
    for folder in meta.unwrap().ancestors().skip(1).take(2) {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[tokio::test]
async fn ignore_files_hold_outside_a_repository_and_when_they_change() {
    let project = project();
    for name in ["a.log", "keep.log", "out/a.txt", "sub/a.log", "sub/b.txt", "sub/out/a.txt"] {
        project.write(name, "koala");
    }
    project.write(".gitignore", "\u{feff}*.log\r\n[\r\n/out/\r\n");
    project.write(".ignore", "!keep.log");
    project.write("sub/.gitignore", "!a.log\nb.txt");
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "koala").await, "keep.log sub/a.log sub/out/a.txt");

    project.write(".gitignore", "sub/");
    assert_eq!(found(&batteries, "koala").await, "a.log keep.log out/a.txt");
    project.write("out/b.txt", "wombat");
    project.write("sub/c.txt", "wombat");
    assert_eq!(found(&batteries, "wombat").await, "out/b.txt");
}

#[tokio::test]
async fn a_repository_above_the_workspace_counts_unless_it_ignores_all_of_it() {
    let project = project();
    ["a.log", "a.tmp", "a.txt"].iter().for_each(|name| project.write(name, "quoll"));
    project.write("../.git/info/exclude", "*.tmp");
    project.write("../.gitignore", "*.log");
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "quoll").await, "a.txt");
    project.write("../.gitignore", "*");
    assert_eq!(found(&batteries, "quoll").await, "a.log a.tmp a.txt");
}

#[tokio::test]
async fn a_tree_past_a_limit_is_searched_in_part_and_says_so() {
    let project = project();
    project.write("near.txt", "bilby");
    project.write(&format!("{}far.txt", "d/".repeat(65)), "bilby");
    let answer = ask(&project.batteries().await, "search_workspace", "bilby").await;
    assert_eq!(headings(&answer), ["near.txt:1-1"]);
    assert_has(&answer, "partial: the index takes 500000 files");
}

#[tokio::test]
async fn acronyms_initials_and_numbers_hide_no_word() {
    let project = project();
    let files = [
        ("a", "parseURLsFromText", "url"),
        ("b", "OAuthToken", "oauth"),
        ("c", "IPv6Addr", "ipv6"),
        ("d", "tenant1", "tenant"),
        ("e", "IService", "service"),
        ("f", "the CAN driver", "CAN bus"),
    ];
    files.iter().for_each(|(name, text, _)| project.write(name, text));
    let batteries = project.batteries().await;
    for (name, _, query) in files {
        assert_eq!(found(&batteries, query).await, name, "{query}");
    }
}

#[tokio::test]
async fn a_worktree_follows_its_repository_s_excludes() {
    let project = project();
    project.write(".git", "gitdir: ../main/.git/worktrees/work\n");
    project.write("../main/.git/worktrees/work/commondir", "../..\n");
    project.write("../main/.git/info/exclude", "private.txt\n");
    ["private.txt", "public.txt"].iter().for_each(|name| project.write(name, "quokka"));
    assert_eq!(found(&project.batteries().await, "quokka").await, "public.txt");
}

#[tokio::test]
async fn a_workspace_that_is_made_anew_is_indexed_anew() {
    let project = project();
    project.write("old.txt", "fig");
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "fig").await, "old.txt");
    std::fs::remove_dir_all(project.path("")).unwrap();
    assert_eq!(found(&batteries, "fig").await, "");
    project.write("new.txt", "fig");
    assert_eq!(found(&batteries, "fig").await, "new.txt");
}
