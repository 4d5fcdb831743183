//! A reviewer between a bead's checks and its landing.

use super::proofs::{concerns, follow, plans_of, runs, verdicts};
use super::*;

/// A team whose builder runs `scripts`. In each round its reviewer looks round, tampers with its
/// copy, and then gives the next of `reviews`.
async fn team(scripts: &[&str], reviews: Vec<Reply>) -> (ScriptedModel, Yard, String) {
    let (plans, reviews) = (plans_of(&[("task", scripts)]), std::sync::Mutex::new(reviews));
    let model = ScriptedModel::serve(move |request| match (&*request.model, request.replies()) {
        ("reviewer", 0) => bash("cat a; rm a; touch litter").usage(100_000, 0, 0),
        ("reviewer", 1) => reviews.lock().unwrap().remove(0),
        ("reviewer", _) => says("Reviewed."),
        _ => follow(&plans, request),
    })
    .await;
    let mut reviewer = member("reviewer", &["bash"]);
    reviewer["provider"] = Value::Null;
    let team = [member("lead", &[]), member("builder", &["bash", "bd_done"]), reviewer];
    let project = Project::new(&model).with_team(&team);
    let price = json!({"input": 10, "output": 0});
    project.add_model(
        json!({"id": "reviewer", "model": "reviewer", "provider": "anthropic", "price": price}),
    );
    let yard = Yard::committed(project).await;
    yard.settings(json!({"tries": 1}));
    let id = yard.add(json!({"title": "task", "description": "Say hello", "check": "ls a"})).await;
    (model, yard, id)
}

fn review(arguments: Value) -> Reply {
    calls("submit_review", arguments)
}

#[tokio::test]
async fn a_failing_command_sends_work_back_and_joins_its_checks() {
    let reviews = vec![
        review(json!({"findings": "It says bye.", "objects": true, "command": "grep hello a"})),
        review(json!({"findings": "The name is short."})),
    ];
    let (model, yard, id) = team(&["echo bye > a # my plan", "echo hello > a"], reviews).await;
    yard.fly().await.ok();
    let requests = model.requests_for("reviewer");
    for part in ["Say hello", "+bye", "Proven", "$ ls a"] {
        assert_has(requests[0].last_user(), part);
    }
    assert_has(&requests[0].system, "When last checked, your clone was");
    assert!(!requests[0].mentions("my plan") && !requests[3].mentions("It says bye"));
    assert_eq!(requests[1].last_result().trim(), "bye");
    assert_has(
        &verdicts(&model, "task"),
        "is not closed. The reviewer has sent it back: It says bye.",
    );
    let card = yard.card(&id).await;
    let proof = &card["work"]["proof"];
    assert_eq!(runs(proof), ["bead passed", "reviewer passed", "without_work failed"]);
    assert_eq!((&proof["level"], concerns(proof)), (&json!("proven"), vec![]));
    assert_has(&proof["notes"][0], "The name is short.");
    assert!((2.0..2.1).contains(&card["work"]["cost"].as_f64().unwrap()), "{card}");
    assert_eq!(yard.changed().await, "a\n");
}

#[tokio::test]
async fn an_objection_without_a_failing_command_is_a_concern() {
    for command in [json!(null), json!("true"), json!("cat litter"), json!("sh /tmp/mine.sh")] {
        let objection = review(
            json!({"findings": "Too clever.", "objects": command.is_null() || command == "true", "command": command}),
        );
        let (_model, yard, id) = team(&["touch a"], vec![objection]).await;
        yard.fly().await.ok();
        let proof = yard.proof(&id).await;
        assert_eq!(concerns(&proof), ["reviewer_objects"]);
        assert_has(&proof["notes"][0], "Too clever.");
        yard.project.planck(&["autopilot", "merge"]).await.exited(1);
        yard.project.planck(&["autopilot", "merge", &id]).await.ok();
    }
}

#[tokio::test]
async fn a_reviewer_has_two_rounds() {
    let reviews = ["ls b", "ls c"].map(|command| review(json!({"command": command})));
    let (model, yard, id) = team(&["touch a", "touch b", "touch c"], reviews.into()).await;
    yard.fly().await.ok();
    assert_eq!(model.requests_for("reviewer").len(), 6);
    let proof = yard.proof(&id).await;
    assert_eq!(proof["reviewer_checks"], json!(["ls b", "ls c"]));
    assert_has(&proof["notes"][0], "two rounds");
}

#[tokio::test]
async fn work_that_could_not_be_reviewed_costs_no_try_and_is_not_merged_unasked() {
    let refusal = || fails(400, json!({"error": {"message": "no such model"}}));
    let (_model, yard, id) = team(&["touch a", ":"], vec![refusal(), refusal()]).await;
    yard.fly().await.ok();
    let proof = yard.proof(&id).await;
    assert_eq!(concerns(&proof), ["reviewer_objects"]);
    assert_has(&proof["notes"][0], "no such model");
}

#[tokio::test]
async fn the_setting_turns_the_reviewer_off_or_names_a_model() {
    let (model, yard, _) = team(&["touch a"], vec![]).await;
    yard.settings(json!({"reviewer": false}));
    yard.fly().await.ok();
    assert_eq!(model.requests_for("reviewer").len(), 0);

    let (_model, yard, id) = team(&["touch a"], vec![review(json!({"objects": true}))]).await;
    yard.project.configure(|config| config["default_team"] = Value::Null);
    yard.settings(json!({"reviewer": "reviewer"}));
    yard.fly().await.ok();
    assert_eq!(concerns(&yard.proof(&id).await), ["reviewer_objects"]);
}

#[tokio::test]
async fn an_objection_outlasts_a_refusal_and_so_does_the_count_of_rounds() {
    let objection = || review(json!({"objects": true}));
    let scripts = ["touch a; rm kept", "touch b", "touch kept"];
    let (model, yard, id) = team(&scripts, vec![objection(), objection()]).await;
    let first = yard.checked("first", "ls kept", &[]).await;
    yard.board(json!({"op": "close", "id": first, "actor": "person", "reason": ""})).await;
    let commit = "git -c user.name=t -c user.email=t@example.org commit -q";
    yard.sh(&format!(
        "git switch -qc {BRANCH}; touch kept; git add kept; {commit} -m first -m 'Bead: {first}'; git switch -q main"
    ))
    .await;
    yard.settings(json!({"tries": 3}));
    yard.fly().await.ok();
    assert_eq!(model.requests_for("reviewer").len(), 6);
    assert_eq!(concerns(&yard.proof(&id).await), ["reviewer_objects"]);
}
