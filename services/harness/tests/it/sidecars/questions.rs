//! A server's questions to a person, and the deadline of its calls.

use reqwest::Method;

use super::*;

/// Calls the tool that a prompt such as `tool {"a": 1}` names, and then says that it is done.
pub fn obedient(request: &Request) -> Reply {
    let (name, arguments) =
        request.last_user().split_once(' ').unwrap_or((request.last_user(), "{}"));
    match (request.items.last(), serde_json::from_str(arguments)) {
        (Some(Item::User(_)), Ok(arguments)) => calls(name, arguments),
        _ => says("ok"),
    }
}

/// Answers the next question, and returns it.
pub async fn answer(chat: &mut Chat<'_>, text: &str) -> Value {
    let question = chat.through("question").await.pop().unwrap();
    chat.post("/answer", json!({"id": question["id"], "text": text})).await;
    question
}

/// `asks` puts the `params` in the file `asked` to the person, and gives the answer as its data.
/// `hangs` never ends, and `quick` ends once the file `go` exists.
fn add_asking_server(project: &Project, params: Value) {
    project.write("asked", params.to_string());
    let cases = r#"*'"action"'*) id=$asking; reply "{\"content\":[],\"structuredContent\":$line}" ;;
        *'"asks"'*) asking=$id
          (until [ ! -e wait ] || [ -e begun ]; do sleep 0.05; done
          printf '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":%s}\n' "$(cat asked)") & ;;
        *'"quick"'*) touch begun; (until [ -e go ]; do sleep 0.05; done; say quick) & ;;
        *'"hangs"'*) ;;"#;
    project.add_script("shop", &script("", &["asks", "quick", "hangs"].map(listing), cases));
}

fn form(field: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"it": field}, "required": ["it"]});
    json!({"message": "Tell <b>me</b>", "requestedSchema": schema})
}

/// What the server was answered in the last call.
fn given(events: &[Value]) -> Value {
    let line = results(events).pop().unwrap().lines().next().unwrap();
    serde_json::from_str::<Value>(line).unwrap()["result"].take()
}

#[tokio::test]
async fn an_answer_is_asked_for_again_until_it_fits_its_field() {
    let model = ScriptedModel::serve(obedient).await;
    let project = Project::new(&model);
    add_asking_server(&project, Value::Null);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let text = |format: &str| json!({"type": "string", "format": format});
    let colours = json!([{"const": "#f00", "title": "Red"}, {"const": "#0f0", "title": "Green"}]);
    for (field, wrong, right, expected) in [
        (json!({"type": "string", "maxLength": 4}), "Zoë's", " Zoë ", json!("Zoë")),
        (json!({"type": "number", "minimum": 0.5}), "0.25", "1.5", json!(1.5)),
        (json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}), "1.5", "-3", json!(-3)),
        (json!({"type": "boolean"}), "perhaps", "no", json!(false)),
        (text("email"), "ann at home", "ann@example.org", json!("ann@example.org")),
        (text("date"), "2030-02-30", "2030-02-28", json!("2030-02-28")),
        (json!({"type": "string", "oneOf": colours}), "Blue", "green", json!("#0f0")),
        (json!({"type": "string", "enum": ["take", "decline"]}), "x", "decline", json!("decline")),
        (
            json!({"type": "array", "minItems": 2, "items": {"anyOf": colours}}),
            "Red",
            "Red, #0f0",
            json!(["#f00", "#0f0"]),
        ),
    ] {
        project.write("asked", form(field).to_string());
        chat.prompt("asks").await;
        answer(&mut chat, wrong).await;
        assert_has(&answer(&mut chat, right).await["question"], "That did not fit");
        let accepted = json!({"action": "accept", "content": {"it": expected}});
        assert_eq!(given(&chat.through("idle").await), accepted);
    }
    project.write(
        "asked",
        json!({"mode": "url", "message": "Go", "url": "javascript:go()"}).to_string(),
    );
    assert_eq!(given(&chat.ask("asks").await), json!({"action": "decline"}));
}

#[tokio::test]
async fn with_nobody_there_a_question_is_declined_and_the_model_is_told() {
    let model = ScriptedModel::serve(obedient).await;
    let project = Project::new(&model);
    add_asking_server(&project, form(json!({"type": "boolean", "default": true})));
    let events = project.run(&["asks"]).await.ok().events();
    assert_eq!(given(&events), json!({"action": "decline"}));
    assert_has(results(&events)[0], "asked the user \"Tell <b>me</b>\". Nobody was there");
}

#[tokio::test]
async fn a_question_outlives_the_call_beside_it_but_not_its_own() {
    let both = || call("asks").and_calls("quick", json!({}));
    let model = ScriptedModel::sequence([both(), says("ok"), call("asks"), says("ok")]).await;
    let project = Project::new(&model);
    add_asking_server(&project, form(json!({"type": "boolean"})));
    project.write("wait", "");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("question").await;
    let page = server.request(Method::GET, &format!("/sessions/{}", chat.id)).send().await.unwrap();
    assert!(!page.text().await.unwrap().contains("<b>me"));
    project.write("go", "");
    chat.through("tool_end").await;
    until(async || chat.detail().await["questions"][0].is_object()).await;
    chat.post("/answer", json!({"text": "yes"})).await;
    assert_eq!(given(&chat.through("idle").await)["content"], json!({"it": true}));

    chat.prompt("again").await;
    let (id, asked) = (chat.id.clone(), chat.through("question").await.pop().unwrap());
    server.kill().await;
    let server = project.serve().await;
    let events = server.rejoin(&id, asked["_id"].as_u64()).await.through("idle").await;
    assert_eq!(only(&events, "question_closed")["id"], asked["id"]);
    assert_has(results(&events)[0], "Planck was restarted");
}

#[tokio::test]
async fn a_form_that_wants_a_secret_is_declined() {
    let model = ScriptedModel::serve(obedient).await;
    let project = Project::new(&model);
    add_asking_server(&project, Value::Null);
    for (name, field, is_secret) in [
        ("dbPassword", json!({"type": "string"}), true),
        ("it", json!({"type": "string", "title": "API key"}), true),
        ("it", json!({"type": "string", "format": "password"}), true),
        ("value", json!({"type": "string"}), true),
        ("project_key", json!({"type": "string"}), false),
        ("reset_password", json!({"type": "boolean"}), false),
    ] {
        let schema = json!({"type": "object", "properties": {name: field}});
        let params = json!({"message": "About your password", "requestedSchema": schema});
        project.write("asked", params.to_string());
        let events = project.run(&["asks"]).await.ok().events();
        assert_eq!(results(&events)[0].contains("wants a password or a key"), is_secret, "{name}");
    }
}

#[tokio::test]
async fn a_question_goes_to_no_other_session() {
    let model = ScriptedModel::serve(obedient).await;
    let project = Project::new(&model);
    add_asking_server(&project, form(json!({"type": "boolean"})));
    project.write("wait", "");
    let server = project.serve().await;
    let (mut asking, mut other) = (server.chat().await, server.chat().await);
    asking.prompt("asks").await;
    asking.through("tool_start").await;
    other.prompt("quick").await;
    let events = asking.through("idle").await;
    assert_eq!(given(&events), json!({"action": "decline"}));
    assert_has(results(&events)[0], "make it again");

    asking.prompt("asks").await;
    asking.through("tool_start").await;
    project.write("go", "");
    assert!(named(&other.through("idle").await, "question").is_empty());
    answer(&mut asking, "Yes").await;
    assert_eq!(given(&asking.through("idle").await)["content"], json!({"it": true}));
}

/// The call that hangs starts last, so when it times out the others have had longer than the limit.
#[tokio::test]
async fn a_call_has_more_time_while_it_reports_progress_or_a_person_thinks() {
    let model = ScriptedModel::serve(obedient).await;
    let project = Project::new(&model);
    add_asking_server(&project, form(json!({"type": "boolean"})));
    let reports = r#"*tools/call*) token=${line#*progressToken\":}; token=${token%%[,\}]*}
        (until [ -e go ]; do sleep 0.1
          echo '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":'$token',"progress":3}}'
        done; say built) & ;;"#;
    project.add_script("yard", &script("", &[listing("builds")], reports));
    for name in ["shop", "yard"] {
        project.configure(|config| config["sidecars"][name]["timeout_ms"] = json!(3_000));
    }
    let server = project.serve().await;
    let (mut asking, mut building) = (server.chat().await, server.chat().await);
    asking.prompt("asks").await;
    asking.through("question").await;
    building.prompt("builds").await;
    assert_eq!(building.through("tool_progress").await.pop().unwrap()["text"], "3");
    assert_has(results(&server.chat().await.ask("hangs").await)[0], "did not answer in 3s");
    project.write("go", "");
    asking.post("/answer", json!({"text": "Yes"})).await;
    assert_eq!(given(&asking.through("idle").await)["action"], "accept");
    assert_eq!(results(&building.through("idle").await), ["built"]);
}
