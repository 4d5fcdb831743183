//! `bd_update` and `planck board edit`.

use super::*;

fn checked(id: &str, status: &str, work: Value) -> Value {
    let metadata = json!({"planck_check": "make test", "planck_work": work});
    with(bead(id, "Task", &[]), json!({"status": status, "metadata": metadata}))
}

/// Has a lead with these tools make each call, and returns the results.
async fn lead_calls(
    beads: &[Value],
    tools: &[&str],
    all: &[(&str, Value)],
) -> (Project, Vec<String>) {
    let replies = all.iter().map(|(tool, arguments)| calls(tool, arguments.clone()));
    let model = ScriptedModel::sequence(replies.chain([says("ok")]).collect::<Vec<_>>()).await;
    let project = Project::new(&model).with_team(&[member("lead", tools)]);
    project.import_beads(beads).await;
    project.run(&["go"]).await.ok();
    let results = model.requests().pop().unwrap().results().into_iter().map(String::from).collect();
    (project, results)
}

#[tokio::test]
async fn the_lead_edits_and_reopens_a_bead_and_its_links_stay() {
    let stuck = checked("a", "blocked", json!({"attempts": 3, "needs_person": "No", "cost": 9.0}));
    let beads = [stuck, bead("b", "Later", &["a"]), bead("c", "Earlier", &[])];
    let edit =
        json!({"id": "a", "title": "New", "priority": 0, "depends_on": ["c"], "status": "open"});
    let same_check = json!({"id": "a", "check": "make test", "status": ""});
    let edits = [("bd_update", edit), ("bd_update", same_check)];
    let (project, results) = lead_calls(&beads, &["bd_update"], &edits).await;
    assert_eq!(results, ["Updated a [P0, open, blocked by c] New"; 2]);
    let exported = project.exported_beads().await;
    // Unlike a person's reopening, this allows no more spending.
    assert_eq!(exported[0]["metadata"]["planck_work"], json!({"cost": 9.0}));
    assert_eq!(exported[1]["dependencies"][0]["depends_on_id"], "a");
}

#[tokio::test]
async fn an_agent_cannot_get_around_a_check_unseen() {
    let beads = [
        checked("held", "in_progress", json!({"autopilot": true})),
        checked("landed", "closed", json!({"commit": "abc"})),
        checked("open", "open", json!({})),
    ];
    let attempts = [
        ("bd_update", json!({"id": "open", "status": "closed"})),
        ("bd_update", json!({"id": "held", "check": "true", "status": "open"})),
        ("bd_update", json!({"id": "landed", "check": ""})),
        ("bd_delete", json!({"id": "landed"})),
        ("bd_update", json!({"id": "open", "check": "true"})),
        ("bd_update", json!({"id": "open", "check": ""})),
    ];
    let (project, results) =
        lead_calls(&beads, &["bd_update", "bd_delete", "bash"], &attempts).await;
    let expected =
        ["call bd_done", "is being worked on", "is closed", "Only a person", "Updated", "Updated"];
    results.iter().zip(expected).for_each(|(result, expected)| assert_has(result, expected));
    let show = async |id| project.planck(&["board", "show", id]).await.ok().stdout;
    assert_has(&show("held").await, "Check: make test");
    assert_has(&show("landed").await, "Check: make test");
    assert_has(&show("open").await, "An agent changed its check, which was: make test");
    project.planck(&["board", "edit", "open", "--check", "make all"]).await.ok();
    assert!(!show("open").await.contains("An agent"));

    let (_, results) = lead_calls(&beads, &["bd_update"], &attempts[5..]).await;
    assert_has(&results[0], "may use or grant `bash`");
}

#[tokio::test]
async fn an_agent_cannot_undo_a_review() {
    let reviewed = |id, status, kind: Option<&str>| {
        let decision =
            kind.map(|kind| json!({"kind": kind, "by": "zoë", "at": "2030-01-01T00:00:00Z"}));
        let metadata =
            json!({"planck_work": {"commit": "abc"}, "planck_review": {"decision": decision}});
        with(bead(id, "Task", &[]), json!({"status": status, "metadata": metadata}))
    };
    let beads = [
        reviewed("accepted", "closed", Some("accept")),
        reviewed("landed", "closed", None),
        reviewed("rejected", "deferred", Some("reject")),
    ];
    let attempts = [
        ("bd_update", json!({"id": "rejected", "status": "open"})),
        ("bd_update", json!({"id": "accepted", "status": "open"})),
        ("bd_done", json!({"id": "rejected"})),
        ("bd_delete", json!({"id": "rejected"})),
        ("bd_delete", json!({"id": "landed"})),
        ("bd_delete", json!({"id": "accepted"})),
    ];
    let (_, results) = lead_calls(&beads, &["bd_update", "bd_done", "bd_delete"], &attempts).await;
    assert_eq!(results.len(), attempts.len());
    results.iter().for_each(|result| assert_has(result, "nly a person can"));
}

#[tokio::test]
async fn an_agent_cannot_delete_work_by_reopening_its_card() {
    let decision = json!({"kind": "rework", "by": "zoë", "at": "2030-01-01T00:00:00Z"});
    let review = json!({"metadata": {"planck_review": {"decision": decision}}});
    let beads = [
        checked("landed", "closed", json!({"commit": "abc"})),
        with(bead("sent-back", "Task", &[]), review),
    ];
    let attempts = [
        ("bd_update", json!({"id": "landed", "status": "open"})),
        ("bd_delete", json!({"id": "landed"})),
        ("bd_delete", json!({"id": "sent-back"})),
    ];
    let (project, results) = lead_calls(&beads, &["bd_update", "bd_delete"], &attempts).await;
    results[1..].iter().for_each(|result| assert_has(result, "Only a person can delete it"));
    assert_eq!(project.exported_beads().await.len(), 2);
}

#[tokio::test]
async fn a_person_edits_and_reads_a_bead_on_the_command_line() {
    let project = Project::bare();
    project.import_beads(&[checked("a", "closed", json!({})), bead("b", "Other", &[])]).await;
    let board = async |line: &[&str]| project.planck(&[&["board"], line].concat()).await;
    let text = ["--title", "New", "--description", "- one\nCheck: two"];
    let rest = ["--priority", "1", "--after", "b", "--status", "open"];
    board(&[&["edit", "a"], &text[..], &rest[..]].concat()).await.ok();
    let show = async || board(&["show", "a"]).await.ok().stdout;
    assert_eq!(
        show().await.split_once("History:").unwrap().0,
        "a  P1  open         New  (waits for b)\nDescription:\n  | - one\n  | Check: two\n\
         After: b\nCheck: make test\nIts check has not run yet.\n"
    );
    board(&["edit", "a", "--after", "", "--check", "", "--description", ""]).await.ok();
    assert_eq!(show().await.split_once("History:").unwrap().0, "a  P1  open         New\n");
    assert_has(&show().await, "person edited the description, check and dependencies\n");
    board(&["edit", "a"]).await.exited(2);
    assert_has(&board(&["show", "c"]).await.stderr, "There is no bead");
}
