//! `session_search`, fed as the harness feeds it.

use super::*;
use crate::support::assert_has;

async fn count(batteries: &Batteries, query: &str) -> usize {
    headings(&ask(batteries, "session_search", query).await).len()
}

fn with(mut message: Value, field: &str, value: Value) -> Value {
    message[field] = value;
    message
}

#[tokio::test]
async fn a_hit_names_its_session_date_and_speaker() {
    let batteries = project().batteries().await;
    let call = json!([{"id": "1", "name": "bash", "args": {"command": "cd zoo\nfeed --zebra"}}]);
    let log = [
        with(message(1, "s1", "user", "Hello.\nMind the giraffe."), "session_name", json!("")),
        with(message(2, "s1", "assistant", "The gnu is next."), "tool_calls", call),
        with(
            message(3, "s1", "tool", &format!("hyena{}jackal", " x".repeat(1_000))),
            "name",
            json!("bash"),
        ),
        with(message(4, "s1", "user", "An eland got out."), "name", json!("keeper")),
    ];
    deliver(&batteries, 0, &log, &[]).await;
    for (query, hit) in [
        ("giraffe", "user to lead:\n  Mind the giraffe.\n"),
        ("gnu", "lead:\n  The gnu is next.\n"),
        ("feed", "lead called:\n  feed --zebra\n"),
        ("hyena", "bash to lead:\n  hyena x x"),
        ("eland", "keeper to lead:\n  An eland got out.\n"),
    ] {
        let hit = format!("About s1 (session s1), 2026-03-04 05:06 UTC, {hit}");
        assert_has(&ask(&batteries, "session_search", query).await, &hit);
    }
    assert_eq!(count(&batteries, "jackal").await, 0);
}

#[tokio::test]
async fn echoes_of_the_query_do_not_crowd_out_what_was_said() {
    let batteries = project().batteries().await;
    let (mut log, query) = (Vec::new(), "staging database port");
    log.push(message(1, "old", "assistant", "After some thought we put the database on 5544."));
    log.push(message(2, "now", "user", "Before I forget, note that staging moved to a new rack."));
    for round in 1..=12 {
        let (id, session) =
            (round * 3, if round == 12 { "now".into() } else { format!("s{round}") });
        let call = json!([{"id": "1", "name": "session_search", "args": {"query": query}}]);
        let asked = match round {
            12 => "Please look up the staging database port, and write it into my notes for later.",
            _ => "What was the staging database port again?",
        };
        log.push(message(id, &session, "user", asked));
        log.push(with(message(id + 1, &session, "assistant", query), "tool_calls", call));
        log.push(with(
            message(id + 2, &session, "tool", "a meerkat"),
            "name",
            json!("session_search"),
        ));
    }
    deliver(&batteries, 0, &log, &[]).await;

    let answer =
        batteries.call_as("session_search", json!({"query": query}), json!({"session": "now"}));
    let answer = answer.await.unwrap();
    let hits = Vec::from_iter(answer.split("\n\n"));
    assert_has(&hits[..2].concat(), "database on 5544");
    assert_has(
        &hits[..2].concat(),
        "(this session now), 2026-03-04 05:06 UTC, user to lead:\n  Before",
    );
    assert_eq!(headings(&answer).len(), 4, "{answer}");
    assert_eq!(count(&batteries, "meerkat").await, 0);
}

#[tokio::test]
async fn the_log_may_come_twice_have_a_gap_or_start_again() {
    let project = project();
    let batteries = project.batteries().await;
    let said = |id| message(id, &format!("s{id}"), "assistant", &format!("kudu number{id}"));
    assert_eq!(deliver(&batteries, 0, &[], &[]).await, None);
    assert_eq!(deliver(&batteries, 0, &[said(1)], &[]).await, None);
    assert_eq!(deliver(&batteries, 1, &[said(2)], &[]).await, None);
    let again = with(said(2), "text", json!("kudu twice"));
    assert_eq!(deliver(&batteries, 1, &[again, said(4)], &[]).await, None);
    assert_eq!(deliver(&batteries, 7, &[said(8)], &[]).await, Some(4));
    assert_eq!(count(&batteries, "kudu").await, 3);

    let other = project.batteries().await;
    let nothing_new = json!({"after": 4, "through": 6});
    assert_eq!(other.ok("sessions", nothing_new).await, r#"{"resend_after":null}"#);
    assert_eq!(deliver(&batteries, 7, &[said(8)], &["s1"]).await, Some(6));
    assert_eq!(count(&other, "kudu").await, 2);

    assert_eq!(deliver(&other, 0, &[said(3)], &[]).await, None);
    assert_eq!((count(&batteries, "kudu").await, count(&batteries, "number3").await), (1, 1));
    fs::remove_dir_all(index_folder(&project, "sessions")).unwrap();
    assert_eq!(deliver(&batteries, 3, &[], &[]).await, Some(0));
}

#[tokio::test]
async fn a_purged_session_leaves_no_text_on_disk() {
    let project = project();
    let batteries = project.batteries().await;
    let holders = |word: &str| {
        let holds = |file: &PathBuf| {
            fs::read(file).unwrap_or_default().windows(word.len()).any(|it| it == word.as_bytes())
        };
        files_below(project.workspace().state_dir()).into_iter().filter(holds).count()
    };
    for round in 0..10 {
        let kept = |id| message(round * 10 + id, "kept", "assistant", "an aardvark");
        let mut log = Vec::from_iter((1..10).map(kept));
        log.push(message(round * 10 + 10, "doomed", "assistant", "qzjxkvw"));
        deliver(&batteries, round * 10, &log, &[]).await;
    }
    assert_eq!(count(&batteries, "qzjxkvw").await, 3);
    assert!(holders("qzjxkvw") > 0 && holders("doomed") > 0);

    deliver(&batteries, 100, &[message(101, "doomed", "user", "qzjxkvw")], &["doomed"]).await;
    assert_eq!((holders("qzjxkvw"), holders("doomed")), (0, 0));
    assert_eq!((count(&batteries, "qzjxkvw").await, count(&batteries, "aardvark").await), (0, 3));
}

#[tokio::test]
async fn a_purged_session_is_hidden_while_the_index_cannot_be_written() {
    let project = project();
    let batteries = project.batteries().await;
    deliver(&batteries, 0, &[message(1, "gone", "assistant", "marzipan")], &[]).await;
    let lock = index_folder(&project, "sessions.lock");
    std::fs::remove_file(&lock).and_then(|()| std::fs::create_dir(&lock)).unwrap();
    batteries.fails("sessions", json!({"after": 1, "through": 2, "purged": ["gone"]})).await;
    assert!(ask(&batteries, "session_search", "marzipan").await.starts_with("Nothing found"));
}
