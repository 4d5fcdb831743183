//! Receipts: what the harness runs on a bead's work, and what it concludes.

use super::*;

/// For each bead, by its title, the scripts that its worker runs. It calls `bd_done` after each,
/// and gives up when it has none left.
pub async fn crew(plans: &[(&str, &[&str])]) -> ScriptedModel {
    let plans = plans_of(plans);
    ScriptedModel::serve(move |request| follow(&plans, request)).await
}

pub type Plans = std::collections::HashMap<String, Vec<String>>;

pub fn plans_of(plans: &[(&str, &[&str])]) -> Plans {
    let owned = |scripts: &[&str]| scripts.iter().map(|it| it.to_string()).collect();
    plans.iter().map(|(title, scripts)| (title.to_string(), owned(scripts))).collect()
}

pub fn follow(plans: &Plans, request: &Request) -> Reply {
    let (id, title) = bead_of(request);
    match plans[title].get(request.results().len() / 2).filter(|_| !is_through(request)) {
        Some(script) => bash(script).and_calls("bd_done", json!({"id": id})),
        None => says("Done."),
    }
}

pub fn concerns(proof: &Value) -> Vec<&str> {
    proof["concerns"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| it["kind"].as_str().unwrap())
        .collect()
}

/// Each run as `kind outcome`.
pub fn runs(proof: &Value) -> Vec<String> {
    let text = |run: &Value| format!("{} {}", run["kind"], run["outcome"]).replace('"', "");
    proof["runs"].as_array().unwrap().iter().map(text).collect()
}

/// All that `bd_done` has answered to the worker of this bead.
pub fn verdicts(model: &ScriptedModel, title: &str) -> String {
    let is_its = |request: &Request| request.model != "reviewer" && bead_of(request).1 == title;
    model.requests().into_iter().rfind(is_its).unwrap().results().join("\n")
}

impl Yard {
    pub async fn proof(&self, id: &str) -> Value {
        self.card(id).await["work"]["proof"].clone()
    }

    pub async fn checked(&self, title: &str, check: &str, after: &[&String]) -> String {
        self.add(json!({"title": title, "check": check, "depends_on": after})).await
    }
}

#[tokio::test]
async fn a_bead_is_proven_only_if_its_check_fails_without_the_work() {
    let plans: [(&str, &[&str]); 4] =
        [("a", &["touch a"]), ("b", &["touch b"]), ("c", &["touch c"]), ("d", &[":"])];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    let proven = yard.checked("a", "seq 9999; ls a", &[]).await;
    let passed = yard.checked("b", "true", &[&proven]).await;
    let unchecked = yard.checked("c", "", &[&passed]).await;
    let empty = yard.checked("d", "ls a", &[&unchecked]).await;
    yard.fly().await.ok();

    let proof = yard.proof(&proven).await;
    assert_eq!(proof["level"], "proven");
    assert_eq!(runs(&proof), ["bead passed", "without_work failed"]);
    assert!(proof["runs"][0]["output"].as_str().unwrap().ends_with("9998\n9999\na"));
    assert_eq!(proof["commit"], yard.sh(&format!("git rev-parse {BRANCH}~2")).await.trim());
    assert_has(&yard.sh(&format!("git log -1 --format=%B {BRANCH}~2")).await, "\nProof: proven");
    let proof = yard.proof(&passed).await;
    assert_eq!(proof["level"], "passed");
    assert_has(&proof["notes"][0], "also passes without the work");
    assert_eq!(yard.proof(&unchecked).await["level"], "unchecked");
    let proof = yard.proof(&empty).await;
    assert_eq!((&proof["level"], concerns(&proof)), (&json!("passed"), vec!["no_change"]));
}

#[tokio::test]
async fn the_projects_check_and_those_of_earlier_beads_must_hold() {
    let later = ["touch two broken", "rm broken; echo bye > greet", "echo hello > greet"];
    let model = crew(&[("one", &["echo hello > greet"]), ("two", &later)]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"check": "! ls broken"}));
    let one = yard.checked("one", "grep hello greet", &[]).await;
    let two = yard.checked("two", "", &[&one]).await;
    yard.fly().await.ok();
    let told = verdicts(&model, "two");
    assert_has(&told, "(try 1 of 3). The project's check failed");
    assert_has(&told, &format!("(try 2 of 3). The check of {one}, which is finished"));
    let proof = yard.proof(&two).await;
    assert_eq!(proof["level"], "passed");
    assert_eq!(runs(&proof), ["project passed", "standing passed"]);
}

#[tokio::test]
async fn a_bead_that_guts_an_earlier_beads_test_is_held() {
    let first = "echo hello > greet; echo 'grep hello greet' > test.sh";
    let model =
        crew(&[("one", &[first]), ("two", &["rm greet; echo : > test.sh; touch two"])]).await;
    let yard = Yard::in_git(&model).await;
    let one = yard.checked("one", "sh test.sh", &[]).await;
    let two = yard.checked("two", "ls two", &[&one]).await;
    yard.fly().await.ok();
    assert_eq!(yard.proof(&one).await["level"], "proven");
    let proof = yard.proof(&two).await;
    assert_eq!(proof["concerns"], json!([{"kind": "tests_changed", "paths": ["test.sh"]}]));
    assert_eq!(proof["level"], "passed");
}

#[tokio::test]
async fn a_check_that_failed_before_the_work_blames_no_worker() {
    let model = crew(&[("task", &["touch a"])]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"check": "echo red; false", "tries": 1}));
    let id = yard.checked("task", "ls a", &[]).await;
    yard.fly().await.ok();
    assert_has(
        &verdicts(&model, "task"),
        "The project's check was already failing before this work",
    );
    assert_eq!(runs(&yard.proof(&id).await)[1], "project already_failing");
    assert_has(
        &yard.project.planck(&["autopilot", "merge"]).await.ok().stdout,
        "fails, as it did before",
    );
}

#[tokio::test]
async fn a_check_that_fails_and_then_passes_is_flaky_and_proves_nothing() {
    let model = crew(&[("task", &["touch a"])]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    let id = yard.checked("task", &format!("ls a && ! mkdir {}/ran", yard.signals()), &[]).await;
    yard.fly().await.ok();
    let proof = yard.proof(&id).await;
    assert_eq!((&proof["level"], &*runs(&proof)[0]), (&json!("passed"), "bead flaky"));
}

#[tokio::test]
async fn a_failed_verdict_is_on_the_card_with_the_end_of_its_output() {
    let model = crew(&[("task", &["touch a"])]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    let id = yard.checked("task", "seq 99999; echo 3 tests failed; false", &[]).await;
    yard.fly().await.exited(1);
    let proof = yard.proof(&id).await;
    assert_eq!((&proof["level"], &proof["failed"]), (&json!("unchecked"), &json!(true)));
    assert_has(&proof["runs"][0]["output"], "99999\n3 tests failed");
}

#[tokio::test]
async fn a_conflict_that_another_landing_causes_costs_no_try() {
    let all = Gate::default();
    let gate = all.clone();
    let model = ScriptedModel::serve(move |request| {
        let (id, title) = bead_of(request);
        let script = match request.replies() {
            _ if is_through(request) => return says("Done."),
            0 => format!("echo {title} >> README.md"),
            _ => "sed -i '/^[<=>]\\{7\\}/d' README.md".to_owned(),
        };
        bash(&script).and_calls("bd_done", json!({"id": id})).after(&gate)
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    for title in ["one", "two", "three", "four"] {
        yard.checked(title, &format!("grep -x {title} README.md"), &[]).await;
    }
    let open = async {
        model.wait_for("claude", 4).await;
        all.open();
    };
    tokio::join!(yard.fly(), open).0.ok();
    assert_eq!(yard.sh(&format!("git show {BRANCH}:README.md")).await.lines().count(), 5);
}

#[tokio::test]
async fn one_bad_bead_in_a_batch_holds_back_no_other() {
    let titles = ["a", "b", "bad", "c", "d", "e"];
    let script = |title| {
        if title == "bad" { "touch bad; rm kept".to_owned() } else { format!("touch {title}") }
    };
    let mut plans: Plans = titles.map(|title| (title.to_owned(), vec![script(title)])).into();
    plans.insert("first".to_owned(), vec!["touch kept".to_owned()]);
    let model = ScriptedModel::serve(move |request| follow(&plans, request)).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 6, "tries": 1, "parallel_checks": 6}));
    let first = yard.checked("first", "ls kept", &[]).await;
    for title in titles {
        yard.checked(title, &format!("ls {title}"), &[&first]).await;
    }
    yard.fly().await.exited(1);
    assert_eq!(yard.changed().await, "a\nb\nc\nd\ne\nkept\n");
}

#[tokio::test]
async fn a_check_that_beads_share_runs_no_more_often_as_they_pile_up() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let check = format!("echo >> {}/runs", yard.signals());
    yard.settings(json!({"workers": 1, "check": check}));
    for number in 0..6 {
        yard.checked(&format!("file{number}"), &check, &[]).await;
    }
    yard.fly().await.ok();
    // With the work and without it for each bead, and perhaps once at the start.
    assert!((12..=13).contains(&yard.project.read("../signals/runs").len()));
}

#[tokio::test]
async fn with_no_sandbox_or_no_repository_no_proof_is_claimed() {
    for is_in_git in [true, false] {
        let model = crew(&[("task", &["touch a"])]).await;
        let project = Project::new(&model);
        let yard =
            if is_in_git { Yard::committed(project).await } else { Yard::new(project).await };
        yard.project.configure(|config| config["sandbox"] = json!("off"));
        let id = yard.checked("task", "ls a", &[]).await;
        yard.fly().await.ok();
        let proof = yard.proof(&id).await;
        assert_eq!(proof["level"], "passed");
        assert_has(&proof["notes"][0], "No proof is claimed, because");
    }
}

#[tokio::test]
async fn a_bead_that_guts_the_test_of_one_still_to_do_is_held() {
    let model = crew(&[("one", &["touch one; echo : > test-two.sh"])]).await;
    let project = Project::new(&model);
    project.write("test-two.sh", "ls two\n");
    let yard = Yard::committed(project).await;
    let one = yard.checked("one", "ls one", &[]).await;
    let two = yard.checked("two", "sh test-two.sh", &[]).await;
    yard.edit(&two, json!({"status": "blocked"})).await;
    yard.fly().await.ok();
    assert_eq!(concerns(&yard.proof(&one).await), ["tests_changed"]);
}

#[tokio::test]
async fn a_set_up_that_fails_on_any_work_lands_nothing_and_is_no_failed_check() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => bash(&format!("touch a; touch {}", request.last_user().split('@').nth(1).unwrap())),
        1 => done(request),
        _ => says("Done."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let down = format!("{}/down", yard.signals());
    yard.settings(json!({"setup": format!("! ls {down}"), "check": "true", "tries": 1}));
    yard.add(json!({"title": "task", "description": format!("@{down}@")})).await;
    assert_has(&yard.fly().await.exited(1).stdout, "Left on the board: 1 ready");
    assert_has(&verdicts(&model, "task"), "is not closed. The checks could not be run");
    assert_eq!(yard.landed().await, [""; 0]);
}

#[tokio::test]
async fn an_earlier_beads_check_needs_the_permission_of_bash_too() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => diligent(request),
        _ => says("Done."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.checked("one", "ls one", &[]).await;
    yard.fly().await.ok();
    yard.project.configure(|config| config["permissions"]["bash"] = json!("deny"));
    yard.titled("two").await;
    yard.fly().await.exited(1);
    assert_eq!(yard.landed().await, ["one"]);
}

#[tokio::test]
async fn a_bead_that_guts_the_helper_of_an_earlier_test_is_held() {
    let model =
        crew(&[("one", &["touch one"]), ("two", &["mv one two; echo : > test_util.sh"])]).await;
    let project = Project::new(&model);
    project.write("test_one.sh", "eval \"$(cat test_util.sh)\"\n");
    project.write("test_util.sh", "ls one\n");
    let yard = Yard::committed(project).await;
    let one = yard.checked("one", "sh test_one.sh", &[]).await;
    let two = yard.checked("two", "ls two", &[&one]).await;
    yard.fly().await.ok();
    assert_eq!(concerns(&yard.proof(&two).await), ["tests_changed"]);
}
