//! What keyword search promises, whichever index answers.

use super::typesense::Typesense;
use super::*;
use crate::support::assert_has;

#[tokio::test]
async fn tantivy_keeps_the_contract() {
    contract(project()).await;
}

#[tokio::test]
#[ignore = "needs typesense-server"]
async fn typesense_keeps_the_contract() {
    let mut server = Typesense::new();
    server.start();
    contract(server.project()).await;
}

async fn contract(project: Project) {
    let batteries = project.batteries().await;
    assert_eq!(found(&batteries, "anything").await, "");
    splits_identifiers(&project, &batteries).await;
    folds_and_stems(&project, &batteries).await;
    finds_unspaced_scripts(&project, &batteries).await;
    takes_no_syntax(&project, &batteries).await;
    ranks_any_of_the_words(&project, &batteries).await;
    keeps_similar_paths_apart(&project, &batteries).await;
    a_removal_leaves_the_rest(&project, &batteries).await;
    searches_and_purges_sessions(&batteries).await;
}

async fn splits_identifiers(project: &Project, batteries: &Batteries) {
    project.write("a.rs", "fn load_skill() {}");
    project.write("b.js", "function loadSkill() {}");
    project.write("c.go", "type HTTPSkill struct{}");
    project.write("d.md", "Load a skill, load a skill, load a skill.");
    project.write("e.py", "pan.skillet(getURLs())");
    assert_eq!(found(batteries, "skill").await, "a.rs b.js c.go d.md");
    assert_eq!(found(batteries, "http").await, "c.go");
    assert_eq!(found(batteries, "skillet").await, "e.py");
    assert_eq!(found(batteries, "url").await, "e.py");
    assert_eq!(found(batteries, "loadskill").await, "a.rs b.js");
    assert_eq!(ranked(batteries, "load_skill").await[2..], ["d.md", "c.go"]);
}

async fn folds_and_stems(project: &Project, batteries: &Batteries) {
    project.write("composed.txt", "Le CAFÉ de la Straße");
    project.write("decomposed.txt", "un cafe\u{301} noir");
    project.write("russian.txt", "Привет, мир");
    project.write("billing/invoiceTotals.txt", "It was retrying connections.");
    for query in ["cafe", "café", "ＣＡＦＥ"] {
        assert_eq!(found(batteries, query).await, "composed.txt decomposed.txt", "{query}");
    }
    assert_eq!(found(batteries, "strasse").await, "composed.txt");
    assert_eq!(found(batteries, "привет").await, "russian.txt");
    for query in ["retry", "connected", "billing", "invoice"] {
        assert_eq!(found(batteries, query).await, "billing/invoiceTotals.txt", "{query}");
    }
}

async fn finds_unspaced_scripts(project: &Project, batteries: &Batteries) {
    project.write("zh.md", "我们的数据库连接失败了");
    project.write("count.md", "这个数很大");
    project.write("ja.md", "ユーザーのパスワードをRedisに保存する");
    project.write("ko.md", "비밀번호를 변경합니다");
    assert_eq!(found(batteries, "数").await, "count.md zh.md");
    assert_eq!(found(batteries, "数据库").await, "zh.md");
    for query in ["パスワード", "ﾊﾟｽﾜｰﾄﾞ", "redis"] {
        assert_eq!(found(batteries, query).await, "ja.md", "{query}");
    }
    assert_eq!(found(batteries, "비밀번호").await, "ko.md");
}

async fn takes_no_syntax(project: &Project, batteries: &Batteries) {
    project.write("one.txt", "walrus");
    project.write("two.txt", "walrus narwhal");
    let long = format!("walrus {}", Vec::from_iter((0..300).map(|n| format!("ж{n}"))).join(" "));
    for query in ["walrus -narwhal", "\"walrus", "text:walrus^2 AND NOT (", "* `walrus`", &long] {
        assert_eq!(found(batteries, query).await, "one.txt two.txt", "{query}");
    }
    for query in ["walr*", "walrsu", "version"] {
        assert_eq!(found(batteries, query).await, "", "{query}");
    }
    for (query, why) in [("*", "no word"), (" ", "no word"), (&"x ".repeat(2_001), "limit is 4000")]
    {
        assert_has(&batteries.fails("search_workspace", json!({"query": query})).await, why);
    }
}

async fn ranks_any_of_the_words(project: &Project, batteries: &Batteries) {
    for number in 0..30 {
        project.write(&format!("filler/{number}.txt"), "How is the request sent, and when?");
    }
    project.write("limits.txt", "A request is throttled by a token bucket.");
    project.write("paint.txt", "A bucket of paint.");
    let question = "How is the request throttled when a bucket overflows?";
    assert_eq!(ranked(batteries, question).await[..2], ["limits.txt", "paint.txt"]);

    project.write("flood.txt", "heron heron heron\n".repeat(12_000));
    project.write("pond.txt", "Among the reeds and far from the bank stood one heron.");
    let herons = ranked(batteries, "heron").await;
    assert_eq!(herons, ["flood.txt", "flood.txt", "flood.txt", "pond.txt"]);
    fs::remove_file(project.path("flood.txt")).unwrap();
}

async fn keeps_similar_paths_apart(project: &Project, batteries: &Batteries) {
    for name in ["src/a.rs", "src/a-rs", "src/a.rs.in", "src/`a`,[b].rs"] {
        project.write(name, "ocelot");
    }
    assert_eq!(ranked(batteries, "ocelot").await.len(), 4);
    project.write("src/a.rs", "margay");
    assert_eq!(found(batteries, "ocelot").await, "src/`a`,[b].rs src/a-rs src/a.rs.in");
    assert_eq!(found(batteries, "margay").await, "src/a.rs");
}

/// In this order, Typesense 0.24 loses the word if it is sent the repeats.
async fn a_removal_leaves_the_rest(project: &Project, batteries: &Batteries) {
    project.write("once.txt", "tern");
    assert_eq!(found(batteries, "tern").await, "once.txt");
    project.write("repeats.txt", "tern tern tern");
    assert_eq!(found(batteries, "tern").await, "once.txt repeats.txt");
    fs::remove_file(project.path("repeats.txt")).unwrap();
    assert_eq!(found(batteries, "tern").await, "once.txt");
}

async fn searches_and_purges_sessions(batteries: &Batteries) {
    let log =
        [message(1, "s1", "user", "Feed the ibex"), message(2, "s2", "user", "Two ibexes ran")];
    deliver(batteries, 0, &log, &[]).await;
    assert_eq!(headings(&ask(batteries, "session_search", "ibex").await).len(), 2);
    deliver(batteries, 2, &[], &["s1"]).await;
    let answer = ask(batteries, "session_search", "ibex").await;
    assert_eq!(headings(&answer), ["About s2 (session s2), 2026-03-04 05:06 UTC, user to lead:"]);
}
