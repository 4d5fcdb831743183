//! `planck doctor --live`.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

fn has_image(request: &Request) -> bool {
    request.items.iter().any(|item| matches!(item, Item::Image { .. }))
}

fn capable(request: &Request) -> Reply {
    match request.replies() {
        0 => calls("open_box", json!({"number": 271})).thinking("2 + 7 + 1.").usage(5_000, 0, 50),
        _ if has_image(request) => says("Yellow and blue.").usage(5_200, 4_096, 5),
        _ => says(request.last_result()).usage(5_100, 4_096, 5),
    }
}

fn priced(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| {
        let models = config["models"].as_array_mut().unwrap().iter_mut();
        models.for_each(|model| model["price"] = json!({"input": 2, "output": 10}));
    });
    project
}

/// The findings by name, and the exit code.
pub async fn live(project: &Project, flags: &[&str]) -> (Value, Option<i32>) {
    let mut command = project.command(&[&["doctor", "--live", "--yes", "--json"], flags].concat());
    let run = Run::from(command.output().await.unwrap());
    let checks: Vec<Value> =
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let by_name =
        checks.into_iter().map(|check| (check["name"].as_str().unwrap().to_owned(), check));
    (Value::Object(by_name.collect()), run.code)
}

pub fn statuses(found: &Value) -> [&str; 4] {
    ["tool call", "image", "reasoning", "cache"]
        .map(|it| found[it]["status"].as_str().unwrap_or("none"))
}

#[tokio::test]
async fn it_proves_each_protocol_and_counts_what_it_spends() {
    let model = ScriptedModel::serve(capable).await;
    let project = priced(&model);
    for name in PROTOCOLS {
        let (found, code) = live(&project, &["--model", name]).await;
        assert_eq!((statuses(&found), code), (["ok"; 4], Some(0)), "{name}: {found:#}");
        assert_eq!(found["spent"]["detail"], "15300 tokens in and 60 out, $0.0312", "{name}");
        let [first, second, third] = &model.requests_for(name)[..] else { panic!("{name}") };
        assert!(second.extends(first) && third.extends(first), "{name}");
        assert!(first.system.len() > 4_096 * 4);
    }
    assert_eq!(model.rejections(), [""; 0]);
    let row = project.serve().await.get("/api/usage?by=agent").await["rows"][0].clone();
    assert_eq!([&row["agent"], &row["requests"]], [&json!("doctor"), &json!(12)]);
}

#[tokio::test]
async fn each_failure_names_its_fix_and_spoils_no_other_check() {
    let model = ScriptedModel::serve(|request| {
        let refusal = |status, message: &str| fails(status, json!({"error": {"message": message}}));
        let has_thinking = request.items.iter().any(|item| matches!(item, Item::Thinking(_)));
        match (request.model.as_str(), request.replies()) {
            ("locked", _) => refusal(401, "bad key"),
            ("blind", _) if has_image(request) => refusal(400, "content must be a string"),
            ("guessing", _) if has_image(request) => says("Red."),
            ("forgetful", _) if has_thinking => refusal(400, "Invalid `signature` in block"),
            ("talker", 0) => says("It is 271."),
            ("novice", 0) => says("It is 271."),
            ("novice", 4) => calls("open_box", json!({"number": 7})),
            ("plain", 0) => calls("open_box", json!({"number": 271})),
            ("uncached", _) => capable(request).usage(5_000, 0, 5),
            ("talker", _) if !has_image(request) => says("Well."),
            _ => capable(request),
        }
    })
    .await;
    let (project, skipped) = (Project::new(&model), "not_applicable");
    for (name, expected, check, fix) in [
        ("locked", ["none"; 4], "request", "planck secret set"),
        ("blind", ["ok", "failed", "ok", "ok"], "image", r#""images": false"#),
        ("guessing", ["ok", "failed", "ok", "ok"], "image", r#""images": false"#),
        ("forgetful", ["ok", "ok", "failed", "ok"], "reasoning", "pass reasoning on unchanged"),
        ("talker", ["failed", "ok", skipped, "ok"], "tool call", "trained to call tools"),
        ("uncached", ["ok", "ok", "ok", "failed"], "cache", "cache_control"),
    ] {
        project.add_model(
            json!({"id": name, "model": name, "provider": "anthropic", "price": {"input": 1}}),
        );
        let (found, code) = live(&project, &["--model", name]).await;
        assert_eq!((statuses(&found), code), (expected, Some(1)), "{name}: {found:#}");
        assert_has(&found[check]["fix"], fix);
    }
    for provider in ["anthropic", "openai", "responses", "google"] {
        project.add_model(json!({"id": provider, "model": "novice", "provider": provider}));
        let (found, code) = live(&project, &["--model", provider]).await;
        assert_eq!(code, Some(0), "{provider}: {found:#}");
        assert_has(&found["tool call"]["detail"], "only after two worked examples");
    }
    project
        .add_model(json!({"id": "plain", "model": "plain", "provider": "openai", "images": false}));
    let (found, code) = live(&project, &["--model", "plain"]).await;
    assert_eq!((statuses(&found), code), (["ok", skipped, skipped, "ok"], Some(0)), "{found:#}");
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn it_spends_nothing_unasked_and_stops_at_the_budget() {
    let model = ScriptedModel::serve(capable).await;
    let project = priced(&model);
    let said = project.planck(&["doctor", "--live"]).await.exited(2).stderr;
    assert_has(&said, "should cost under $0.08");
    assert_has(&said, "add --yes");
    assert!(model.requests().is_empty());

    project.configure(|config| config["budget"] = json!({"daily_usd": 0.01}));
    let (found, code) = live(&project, &[]).await;
    assert_has(&found["tool call"]["detail"], "the budget is used up");
    let again = project.planck(&["doctor", "--live", "--yes"]).await.exited(1);
    assert_has(&again.stderr, "budget.daily_usd");
    assert_eq!((code, model.requests().len()), (Some(1), 1));
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn at_a_terminal_only_yes_lets_it_spend() {
    let model = ScriptedModel::serve(capable).await;
    let project = priced(&model);
    let command = format!("{} doctor --live", env!("CARGO_BIN_EXE_planck"));
    for (answer, requests) in [("\n", 0), ("y\n", 3)] {
        let mut script = project.program("script", &["-qec", &command, "/dev/null"]);
        let mut child = script.stdin(Stdio::piped()).spawn().unwrap();
        let mut screen = BufReader::new(child.stdout.take().unwrap()).lines();
        while !eventually(screen.next_line()).await.unwrap().unwrap().contains("[y/N]") {}
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).await.unwrap();
        let has_passed = eventually(child.wait()).await.unwrap().success();
        assert_eq!((has_passed, model.requests().len()), (requests > 0, requests));
    }
}
