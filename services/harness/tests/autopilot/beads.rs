//! Autopilot on Beads, also while that is down.

use stand_ins::beads::FakeBeads;

use super::*;

async fn on_beads(model: &ScriptedModel) -> (FakeBeads, Yard) {
    let beads = FakeBeads::start().await;
    let yard = Yard::committed(Project::new(model).with_beads(&beads)).await;
    (beads, yard)
}

#[tokio::test]
async fn an_epic_is_worked_after_its_children() {
    let model = ScriptedModel::serve(diligent).await;
    let (beads, yard) = on_beads(&model).await;
    let child = |id: &str| json!({"id": id, "title": id, "dependencies": [{"depends_on_id": "shop-e", "type": "parent-child"}]});
    let epic = json!({"id": "shop-e", "title": "epic", "issue_type": "epic", "priority": 0,
        "metadata": {"planck_check": "cat shop-e.1 shop-e.2"}});
    let jsonl = format!("{epic}\n{}\n{}", child("shop-e.1"), child("shop-e.2"));
    yard.board(json!({"op": "import", "jsonl": jsonl})).await;
    assert_has(&yard.fly().await.ok().stdout, "It closed 3 beads");
    assert_eq!(yard.landed().await[2..], ["epic"]);
    assert!(beads.database().issues.values().all(|issue| issue["status"] == "closed"));
    let work = &yard.card("shop-e").await["work"];
    assert_eq!((&work["attempts"], &work["diff_summary"]), (&json!(0), &json!("1 file, +1 -0")));
}

#[tokio::test]
async fn a_worker_is_given_the_design_and_the_acceptance_criteria() {
    let model = ScriptedModel::serve(diligent).await;
    let (_beads, yard) = on_beads(&model).await;
    let issue = json!({"id": "shop-a", "title": "task", "description": "Add a cart.",
        "design": "One table.", "acceptance_criteria": "It survives a reload."});
    yard.board(json!({"op": "import", "jsonl": issue.to_string()})).await;
    yard.fly().await.ok();
    assert_has(
        model.requests()[0].last_user(),
        "Add a cart.\n\nDesign: One table.\n\nAcceptance criteria: It survives a reload.\n\n",
    );
}

#[tokio::test]
async fn it_waits_for_a_board_that_is_down_and_does_not_start_on_one() {
    let down = Gate::default();
    let gate = down.clone();
    let model = ScriptedModel::serve(move |request| match request.replies() {
        1 => says("The board is down."),
        _ => diligent(request).after(&gate),
    })
    .await;
    let (beads, yard) = on_beads(&model).await;
    let id = yard.titled("task").await;
    beads.database().is_down = true;
    assert_has(&yard.fly().await.exited(1).stderr, "Beads (BEADS_URL) answers 503");

    beads.database().is_down = false;
    let outage = async {
        model.wait_for("claude", 1).await;
        beads.database().is_down = true;
        down.open();
        model.wait_for("claude", 2).await;
        // The worker is at rest, so these are autopilot's own: more than one request's four tries.
        let before = beads.database().refused;
        until(async || beads.database().refused > before + 8).await;
        beads.database().is_down = false;
    };
    tokio::join!(yard.fly(), outage).0.ok();
    assert_has(model.requests()[1].last_result(), "answers 503");
    assert_eq!((yard.landed().await.len(), &yard.card(&id).await["status"]), (1, &json!("closed")));
}

#[tokio::test]
async fn a_claim_that_an_outage_has_stranded_is_released_by_the_next_run() {
    let model = ScriptedModel::serve(super::switch::stuck).await;
    let (beads, yard) = on_beads(&model).await;
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 2).await;
    assert_has(&yard.fly().await.ok().stdout, "1 held by others");

    beads.database().is_down = true;
    let events = chat.abort().await;
    assert_has(&only(&events, "autopilot_stopped")["report"], "cannot be read");
    beads.database().is_down = false;
    assert_eq!(yard.card(&id).await["status"], "in_progress");
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "draft\ntask\n");
}
