//! What a run needs of a person, and what it tells them.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn a_workers_question_goes_on_its_card_and_the_answer_to_the_next_try() {
    let model = ScriptedModel::serve(|request| match bead_of(request).1 {
        "unclear" if !request.mentions("The answer: Deprecate it") => {
            calls("write", json!({"path": "draft", "content": "half\n"}))
                .and_calls("ask_user", json!({"question": "Remove it?", "options": ["Yes", "No"]}))
        }
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let id = yard.add(json!({"title": "unclear", "priority": 0})).await;
    let other = yard.titled("other").await;
    let report = yard.fly().await.exited(1).stdout;
    assert_has(&report, "(unclear) needs a person: worker-1 asks: Remove it? - Yes - No");
    assert_eq!((yard.landed().await, model.requests().len()), (vec!["other".to_owned()], 3));
    assert_eq!(yard.card(&id).await["work"]["attempts"], 0);

    let answer =
        async |id| yard.project.planck(&["board", "edit", id, "--answer", "Deprecate it"]).await;
    assert_has(&answer(&other).await.stderr, "does not wait for an answer");
    answer(&id).await.ok();
    yard.fly().await.ok();
    assert_has(model.requests()[3].last_user(), "A worker asked: Remove it?");
    assert_eq!(yard.changed().await, "draft\nother\nunclear\n");
}

#[tokio::test]
async fn an_approval_holds_up_only_its_own_bead() {
    let model = ScriptedModel::serve(|request| match (bead_of(request).1, request.replies()) {
        ("risky", 0) => calls("glob", json!({"pattern": "*"})),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.configure(|config| config["permissions"]["glob"] = json!("ask"));
    yard.settings(json!({"workers": 1}));
    let id = yard.add(json!({"title": "risky", "priority": 0})).await;
    let (other, server) = (yard.titled("other").await, yard.project.serve().await);
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    let events = chat.through("bead_released").await;
    assert_eq!(only(&events, "bead_released")["bead"], other);
    let card = async || server.get(&format!("/api/board/{id}")).await;
    until(async || card().await["awaits_approval"] == "glob").await;

    let approval = only(&events, "approval")["id"].as_str().unwrap();
    chat.post(&format!("/approvals/{approval}"), json!({"decision": "allow"})).await;
    chat.through("idle").await;
    assert_eq!(yard.landed().await, ["other", "risky"]);
    assert!(!yard.project.planck(&["board", "export"]).await.ok().stdout.contains("approval"));
}

#[tokio::test]
async fn a_card_keeps_the_end_of_the_failure_and_the_last_words_for_you_and_the_next_worker() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => writes(request, "task", "wrong\n"),
        _ => says("The check wants a file that I may not write."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    let check = "grep -q right task || { seq 1500; echo $((6 + 1)) FAILED; false; }";
    let id = yard.add(json!({"title": "task", "check": check})).await;
    assert_has(&yard.fly().await.exited(1).stdout, "  worker-1 said: The check wants a file");
    let server = yard.project.serve().await;
    let path = format!("/api/board/{id}");
    let card = server.get(&path).await;
    assert_has(&card["needs_person"], "7 FAILED");
    assert_has(&card["last_words"], "I may not write");

    server.ok(Method::PATCH, &path, json!({"answer": "You may."})).await;
    yard.fly().await.exited(1);
    for told in ["From a person: You may.", "7 FAILED", "I may not write"] {
        assert_has(model.requests()[2].last_user(), told);
    }
}

#[tokio::test]
async fn a_run_whose_prompt_led_to_no_bead_says_so() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if request.mentions("Implement ") => diligent(request),
        0 if request.mentions("Plan it") => calls("bd_create", json!({"title": "new"})),
        _ => says("Done."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.titled("old").await;
    for (prompt, is_said) in [(&["Fix it"][..], true), (&["Plan it"], false), (&[], false)] {
        let run = yard.project.planck(&[&["run", "--autopilot"], prompt].concat()).await.ok();
        assert_eq!(run.stdout.contains("made no bead"), is_said, "{run:?}");
    }
    assert!(model.requests().iter().any(|request| request.mentions("fails before the work")));
}

#[tokio::test]
async fn the_report_gives_each_beads_proof_and_names_a_check_that_an_agent_changed() {
    let model = ScriptedModel::serve(|request| {
        let id = request.last_user().split_whitespace().find(|it| it.starts_with("planck-"));
        match request.replies() {
            _ if request.mentions("Implement ") => diligent(request),
            0 => calls("bd_update", json!({"id": id, "check": "true", "status": "open"})),
            _ => says("Done."),
        }
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let plain = yard.titled("plain").await;
    let eased = yard.add(json!({"title": "eased", "check": "false"})).await;
    yard.edit(&eased, json!({"status": "deferred"})).await;
    let run = yard.project.planck(&["run", "--autopilot", &format!("Retry {eased}")]).await.ok();
    assert_has(&run.stderr, &format!("has changed the check of {eased}"));
    let place = |text: &str| run.stdout.find(text).unwrap_or_else(|| panic!("{text}: {run:?}"));
    let warning = place("An agent changed its check, which was: false");
    assert!(place(&format!("{eased} (eased): ")) < warning);
    assert!(warning < place(&format!("{plain} (plain): Unchecked")));
}
