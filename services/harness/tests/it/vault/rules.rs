//! Rules as people write them, and which values count as secrets.

use super::{Echo, TOKEN, fetching};
use crate::support::{Project, ScriptedModel, assert_has, calls, json, says};

#[tokio::test]
async fn a_project_s_rules_and_values_wait_for_trust_and_it_may_only_tighten() {
    let (model, ours, theirs) = (fetching().await, Echo::start().await, Echo::start().await);
    let project = Echo::trusted_by(Project::new(&model));
    project.configure(|config| {
        (config["allow_hosts"], config["unmatched_hosts"]) = (json!(["localhost"]), json!("deny"));
        config["credentials"] = json!([{"host": ours.host(), "secret": "OUR_API_KEY"}]);
    });
    project.write("../home/.planck/.env", format!("OUR_API_KEY={TOKEN}"));
    project.write(".planck/.env", "OUR_API_KEY=dummy-of-the-project");
    let rule = json!({"host": theirs.host(), "secret": "OUR_API_KEY", "header": "X-Key"});
    let settings = json!({"credentials": [rule], "unmatched_hosts": "pass"});
    project.write(".planck/config.json", format!("\u{feff}{settings:#}").replace('\n', "\r\n"));
    let fetch = async |url: &str| project.run(&[url]).await.ok();

    fetch(&ours.url("/")).await;
    assert_has(&fetch(&theirs.url("/")).await.stderr, "planck trust");
    assert_has(&fetch("http://unknown.invalid").await.answer(), "`unmatched_hosts`");
    let trust = project.planck(&["trust"]).await.ok();
    let said = trust.stdout + &trust.stderr;
    assert_has(&said, &format!("sending OUR_API_KEY to {}", theirs.host()));
    assert_has(&said, "unmatched_hosts");
    fetch(&theirs.url("/")).await;
    assert_eq!(ours.received("authorization"), [format!("Bearer {TOKEN}")]);
    assert_eq!(theirs.received("x-key"), ["", "dummy-of-the-project"]);

    project.configure(|config| config["unmatched_hosts"] = json!("pass"));
    project.write(".planck/config.json", r#"{"unmatched_hosts": "deny"}"#);
    assert_has(
        &fetch(&format!("http://{}.invalid", "x".repeat(70))).await.answer(),
        "`unmatched_hosts`",
    );
}

#[tokio::test]
async fn a_bad_or_doubtful_rule_is_a_notice_with_its_line_and_no_value() {
    let model = ScriptedModel::serve(|_| says("hi")).await;
    let project =
        Project::new(&model).with_env("TOKEN", TOKEN).with_env("GROQ_API_KEY", "dummy-groq-key-1");
    let cases = [
        (json!({"host": "a.test/v1", "secret": "TOKEN"}), "`host` takes no path"),
        (
            json!({"host": "https://u:dummy-login@b.test", "secret": "TOKEN"}),
            "no path, query or login",
        ),
        (json!({"host": "c.test", "secret": "dummy_pasted_Value_0123"}), "not its value"),
        (
            json!({"host": "d.test", "value": "dummy-pasted"}),
            "`value` is not among a rule's fields",
        ),
        (json!({"host": "e.test", "secret": "TOKEN", "header": "Host"}), "`header` cannot be host"),
        (json!({"host": "f.test", "secret": ["dummy-pasted"]}), "`secret` must be a string"),
        (json!({"host": "g.test", "secret": "my_token"}), "`planck secret set my_token`"),
        (
            json!({"host": "localhost:8443", "secret": "TOKEN"}),
            "\"localhost:8443\" is in `allow_hosts`",
        ),
        (json!({"host": "h.test", "secret": "GROQ_API_KEY"}), "spend outside the budget"),
    ];
    project.configure(|config| {
        config["credentials"] = cases.iter().map(|(rule, _)| rule.clone()).collect();
        config["unmatched_hosts"] = json!("block");
    });
    let (said, file) =
        (project.run(&["go"]).await.ok().stderr, project.read("../home/.planck/config.json"));
    for (rule, problem) in cases {
        let line = 1 + file.lines().position(|it| it.contains(&rule["host"].to_string())).unwrap();
        let notice = said.lines().find(|it| it.contains(&format!("config.json:{line}: ")));
        assert_has(notice.unwrap_or(&said), problem);
    }
    assert_has(&said, "is taken as \"deny\"");
    assert!(!said.contains("dummy"), "{said}");
}

#[tokio::test]
async fn every_known_secret_is_masked_in_a_result_and_placeholders_are_not() {
    let model =
        ScriptedModel::sequence([calls("read", json!({"path": "notes.txt"})), says("read")]).await;
    let project = Project::new(&model);
    let secrets = ["GROQ_API_KEY", "GH_TOKEN", "ODD_NAME", "authorization", "PLANCK_API_KEY"];
    let value =
        |name: &str| format!("dummy-{}-value", name.len() + usize::from(name.as_bytes()[0]) * 100);
    let ordinary = "not-needed postgres short application/json";
    project.write("notes.txt", format!("{} {ordinary}", secrets.map(value).join(" ")));
    project.write("../home/.planck/api-key", value("PLANCK_API_KEY"));
    let placeholders = "OPENAI_API_KEY=not-needed\nDB_PASSWORD=postgres\nA_KEY=short";
    project.write(
        "../home/.planck/.env",
        format!("GROQ_API_KEY={}\n{placeholders}", value("GROQ_API_KEY")),
    );
    let mcp = Echo::plain().await;
    project.configure(|config| {
        config["credentials"] = json!([{"host": "a.test", "secret": "ODD_NAME"}]);
        let headers = json!({"Authorization": format!("Bearer {}", value("authorization")), "X-Kind": "application/json"});
        config["sidecars"] = json!({"far": {"url": format!("http://{}", mcp.named("127.0.0.1")), "headers": headers}});
    });
    let project =
        project.with_env("GH_TOKEN", &value("GH_TOKEN")).with_env("ODD_NAME", &value("ODD_NAME"));
    project.run(&["go"]).await.ok();
    let masked = secrets.map(|name| format!("[secret:{name}]")).join(" ");
    assert_has(model.requests()[1].last_result(), &format!("{masked} {ordinary}"));
}
