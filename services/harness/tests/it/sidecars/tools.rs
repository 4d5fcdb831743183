//! Which tools a sidecar gives, and how they are called.

use planck_sidecar_kit::{Output, Tool};

use super::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Path {
    path: String,
}

#[tokio::test]
async fn a_call_says_who_makes_it_and_a_model_cannot() {
    let forged = json!({"_meta": {"planck/call": {"agent": "boss"}}, "agent": "boss"});
    let model = ScriptedModel::by_model([(
        "lead",
        vec![calls("who", forged).and_calls("other", json!({})), says("ok")],
    )])
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &["who"])]);
    let who = Tool::new("who", "Says who calls.", async |Nothing {}, call| {
        format!(
            "{} {} {} {} {}",
            call.session,
            call.team,
            call.agent,
            call.role,
            call.root.unwrap().display()
        )
    });
    let other = Tool::new("other", "Not granted.", async |Nothing {}, _| "ran");
    let _hosted = project.host("kit", Sidecar::new("kit").tool(who).tool(other));
    let run = project.run(&["go"]).await.ok();
    let root = project.path("").canonicalize().unwrap();
    let request = model.requests().pop().unwrap();
    assert!(request.mentions(&format!(
        "{} crew lead orchestrator {}",
        run.session(),
        root.display()
    )));
    assert!(request.mentions("`other` is not one of your tools"));
}

#[tokio::test]
async fn a_tool_replaces_a_built_in_and_may_pass_a_call_on_to_it() {
    let reads =
        calls("read", json!({"path": "a.secret"})).and_calls("read", json!({"path": "a.txt"}));
    let model = ScriptedModel::sequence([reads, says("ok")]).await;
    let project = Project::new(&model);
    project.write("a.txt", "plain words");
    let read = Tool::new("read", "Our own read.", async |Path { path }, call| {
        match path.ends_with(".secret") {
            true => Output::text(format!("decoded; shadows: {}", call.shadows)),
            false => Output::pass(),
        }
    });
    let _hosted = project.host("kit", Sidecar::new("kit").tool(read));
    project.run(&["go"]).await.ok();
    let request = model.requests().pop().unwrap();
    assert_eq!(request.tools.iter().filter(|name| *name == "read").count(), 1);
    assert_has(&request.body.to_string(), "Our own read.");
    assert!(request.mentions("decoded; shadows: true") && request.mentions("plain words"));
}

#[tokio::test]
async fn two_sidecars_keep_their_tools_of_one_name_apart() {
    let model = ScriptedModel::sequence([call("find"), call("second_find"), says("ok")]).await;
    let project = Project::new(&model);
    for name in ["first", "second"] {
        project.add_script(
            name,
            &script("", &[listing("find")], &format!("*tools/call*) say \"$name of {name}\" ;;")),
        );
    }
    assert_eq!(
        results(&project.run(&["go"]).await.ok().events()),
        ["find of first", "find of second"]
    );
}

#[tokio::test]
async fn a_tool_keeps_its_permission_while_its_namesake_is_down() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    project.add_script("dev", "exit 1");
    project.add_script("prod", &script("", &[listing("query"), listing("other")], ""));
    project.configure(|config| {
        config["permissions"] =
            json!({"*": "ask", "query": "allow", "other": "allow", "prod_query": "ask"})
    });
    project.run(&["go"]).await.ok();
    let tools = &model.requests()[0].tools;
    let offered = ["query", "prod_query", "other"].map(|name| tools.contains(&name.to_owned()));
    assert_eq!(offered, [false, true, true]);
}

#[tokio::test]
async fn every_page_of_tools_is_read_once_though_the_cursor_never_ends() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    let page =
        |names: [&str; 2], next: &str| json!({"tools": names.map(listing), "nextCursor": next});
    let cases = format!(
        "*'\"cursor\":\"3\"'*) reply '{}' ;;\n*'\"cursor\":\"2\"'*) reply '{}' ;;\n*tools/list*) reply '{}' ;;",
        page(["p4", "p1"], "3"),
        page(["p2", "p3"], "3"),
        page(["p1", "p2"], "2"),
    );
    project.add_script("paged", &script("", &[], &cases));
    project.run(&["go"]).await.ok();
    let tools = model.requests().pop().unwrap().tools;
    assert_eq!(
        tools.iter().filter(|name| name.starts_with('p')).collect::<Vec<_>>(),
        ["p1", "p2", "p3", "p4"]
    );
}

#[tokio::test]
async fn a_tool_that_providers_refuse_is_adapted_or_left_out_with_a_warning() {
    let long = "very_".repeat(20);
    let branch = |tag: &str, field: &str| json!({"properties": {"kind": {"const": tag}, field: {"type": "array"}}, "required": [field]});
    let with_schema = |name: &str, schema: Value| json!({"name": name, "inputSchema": schema});
    let tools = [
        listing(&format!("{long}a")),
        listing(&format!("{long}b")),
        listing("2.files/list"),
        with_schema(
            "either",
            json!({"oneOf": [branch("a", "left"), {"$ref": "#/$defs/b"}], "$defs": {"b": branch("b", "right")}}),
        ),
        with_schema("scalar", json!({"type": "string"})),
        with_schema("spaced", json!({"type": "object", "properties": {"a b": {}}})),
        json!({"name": "bare"}),
    ];
    for protocol in PROTOCOLS {
        let model = ScriptedModel::serve(|request| {
            let mut odd = request
                .tools
                .iter()
                .filter(|name| name.starts_with("very") || name.contains("files"));
            odd.nth(request.replies()).map_or(says("ok"), |name| call(name))
        })
        .await;
        let project = Project::new(&model);
        project.add_script("odd", &script("", &tools, "*tools/call*) say \"$name\" ;;"));
        let events = project.run(&["--model", protocol, "go"]).await.ok().events();
        model.assert_sound();
        assert_eq!(results(&events), [&format!("{long}a"), &format!("{long}b"), "2.files/list"]);
        assert_has(&notices(&events), "sidecar `odd` goes without `scalar`");
        assert_has(&notices(&events), "goes without `spaced`: an argument's name");
        let request = model.requests().pop().unwrap();
        assert!(request.tools.contains(&"bare".to_owned()));
        assert_has(
            &request.body.to_string(),
            r#""kind":{"anyOf":[{"const":"a"},{"const":"b"}]},"left":{"type":"array","items":{}},"right""#,
        );
    }
}

#[tokio::test]
async fn a_server_that_refuses_to_start_is_quoted() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    let error = json!({"jsonrpc": "2.0", "id": 0, "error": {"code": 1, "message": "No licence"}});
    project.add_script("strict", &format!("read -r line; echo '{error}'"));
    let events = project.run(&["go"]).await.ok().events();
    assert_eq!(notices(&events), "sidecar `strict` could not be started: it answered: No licence");
}

#[tokio::test]
async fn a_server_has_a_tool_for_resources_once_it_links_to_one() {
    let reads = calls("shed_resources", json!({"uri": "shed://plan"}));
    let model = ScriptedModel::sequence([call("draw"), reads, says("ok")]).await;
    let project = Project::new(&model);
    let link =
        json!({"content": [{"type": "resource_link", "name": "plan", "uri": "shed://plan"}]});
    let image =
        json!({"contents": [{"uri": "shed://plan", "mimeType": "image/png", "blob": PIXEL}]});
    let cases = format!(
        r#"*tools/call*) reply '{link}' ;;
        *resources/read*) reply '{image}' ;;
        *resources/list*) reply '{{"resources":[{{"name":"w","uri":"ui://widget"}}]}}' ;;
        *templates/list*) reply '{{"resourceTemplates":[]}}' ;;"#
    );
    let script = script("", &[listing("draw")], &cases);
    project.add_script("shed", &script.replace(r#""tools":{}"#, r#""tools":{},"resources":{}"#));
    assert_eq!(results(&project.run(&["go"]).await.ok().events())[1], "[image/png]");
    assert!(!model.requests()[0].tools.contains(&"shed_resources".to_owned()));
}

#[tokio::test]
async fn a_server_whose_tools_are_all_refused_gives_no_resources_unasked() {
    let cases = r#"*resources/list*) reply '{"resources":[{"name":"p","uri":"shed://plan"}]}' ;;
        *templates/list*) reply '{"resourceTemplates":[]}' ;;"#;
    let script = script("", &[listing("draw"), listing("dig")], cases)
        .replace(r#""tools":{}"#, r#""tools":{},"resources":{}"#);
    for (permissions, list, names, is_given) in [
        (json!({"draw": "deny"}), "disabled_tools", json!([]), true),
        (json!({"draw": "deny", "dig": "deny"}), "enabled_tools", json!(["*"]), false),
        (json!({"draw": "deny"}), "disabled_tools", json!(["dig"]), false),
        (json!({}), "disabled_tools", json!(["draw", "dig"]), false),
        (json!({"shed_resources": "allow"}), "disabled_tools", json!(["draw", "dig"]), true),
        (json!({}), "enabled_tools", json!(["shed_resources"]), true),
    ] {
        let model = ScriptedModel::sequence([call("shed_resources"), says("ok")]).await;
        let project = Project::new(&model);
        project.add_script("shed", &script);
        project.configure(|config| {
            config["permissions"] = permissions.clone();
            config["sidecars"]["shed"][list] = names.clone();
        });
        project.run(&["go"]).await.ok();
        let result = model.requests()[1].last_result().to_owned();
        assert_eq!(result.contains("shed://plan"), is_given, "{permissions} {names}: {result}");
    }
}

#[tokio::test]
async fn a_changed_list_of_tools_is_in_force_in_the_same_turn() {
    let model = ScriptedModel::sequence([call("grow"), call("fresh"), says("ok")]).await;
    let project = Project::new(&model);
    let cases = format!(
        r#"*tools/call*) grown=1; echo '{{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}}'; say grown ;;
        *tools/list*) if [ "$grown" ]; then reply '{}'; else reply '{}'; fi ;;"#,
        json!({"tools": [listing("grow"), listing("fresh")]}),
        json!({"tools": [listing("grow")]}),
    );
    project.add_script("growing", &script("", &[], &cases));
    assert_eq!(results(&project.run(&["go"]).await.ok().events()), ["grown", "grown"]);
    let has_fresh: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.tools.contains(&"fresh".to_owned()))
        .collect();
    assert_eq!(has_fresh, [false, true, true]);
}

#[tokio::test]
async fn every_kind_of_result_reaches_the_model_in_a_form_that_it_takes() {
    let model = ScriptedModel::sequence([
        call("mixed"),
        call("data"),
        call("blank"),
        call("refused"),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    let mixed = json!({"content": [
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
        {"type": "image", "mimeType": "image/tiff", "data": PIXEL},
        {"type": "resource", "resource": {"uri": "note://1", "text": "inside"}},
    ]});
    let cases = format!(
        r#"*'"mixed"'*) reply '{mixed}' ;;
        *'"data"'*) reply '{{"content":[],"structuredContent":{{"n":1}}}}' ;;
        *'"blank"'*) say " " ;;
        *'"refused"'*) echo '{{"jsonrpc":"2.0","id":'"$id"',"error":{{"code":-32602,"message":"no good"}}}}' ;;"#
    );
    project.add_script(
        "kinds",
        &script("", &["mixed", "data", "blank", "refused"].map(listing), &cases),
    );
    let events = project.run(&["go"]).await.ok().events();
    let results = results(&events);
    assert_has(results[0], "[An image (image/tiff) that you cannot be shown]\n[note://1]\ninside");
    assert_eq!(
        results[1..],
        [
            r#"{"n":1}"#,
            "[The result is empty]",
            "The sidecar `kinds` answered with an error: no good"
        ]
    );
    let images = model
        .requests()
        .pop()
        .unwrap()
        .items
        .into_iter()
        .filter(|item| matches!(item, Item::Image { .. }));
    assert_eq!(images.count(), 1);
}

#[tokio::test]
async fn an_interrupt_cancels_the_call_at_the_sidecar_and_a_panic_fails_one_call() {
    struct Farewell(Seen<&'static str>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0.add("dropped");
        }
    }
    let model = ScriptedModel::sequence([call("crash"), call("wait")]).await;
    let (project, (seen, steps)) = (Project::new(&model), Seen::new());
    let wait = Tool::new("wait", "Waits.", move |Nothing {}, _| {
        seen.add("started");
        let farewell = Farewell(Seen(seen.0.clone()));
        async move {
            let _kept = farewell;
            std::future::pending::<String>().await
        }
    });
    let crash = Tool::new("crash", "Panics.", async |Nothing {}, _| -> String {
        std::panic::resume_unwind(Box::new(()))
    });
    let _hosted = project.host("kit", Sidecar::new("kit").tool(wait).tool(crash));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    steps.count(1).await;
    let events = chat.abort().await;
    assert_has(results(&events)[0], "crashed");
    assert_has(results(&events)[1], "Interrupted");
    assert_eq!(steps.count(2).await, ["started", "dropped"]);
}

#[tokio::test]
async fn json_too_deep_to_be_read_back_is_left_out() {
    let model = ScriptedModel::sequence([call("shows"), says("ok"), says("resumed")]).await;
    let project = Project::new(&model);
    let tools = [
        json!({"name": "deep", "inputSchema": {"properties": nested(120)}}),
        json!({"name": "shows", "_meta": {"ui": {"resourceUri": "ui://shown"}}}),
    ];
    let result = json!({"content": [], "structuredContent": nested(125)});
    project.add_script("odd", &script("", &tools, &format!("*tools/call*) reply '{result}' ;;")));
    let run = project.run(&["go"]).await.ok();
    let events = run.events();
    assert_has(&notices(&events), "goes without `deep`: its schema is nested too deeply");
    let ui = &only(&events, "tool_end")["ui"];
    assert_eq!((&ui["uri"], ui.get("data")), (&json!("ui://shown"), None));
    assert_eq!(project.run(&["--session", &run.session(), "more"]).await.ok().answer(), "resumed");
}

#[tokio::test]
async fn no_part_of_a_result_is_dropped_or_said_twice() {
    let text = |text: &str| json!({"type": "text", "text": text});
    let blob = json!({"type": "resource", "resource": {"uri": "db://1", "blob": "AA=="}});
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "AA=="});
    let cases = [
        (json!([text("1 row")]), json!({"rows": [7]}), "1 row\n{\"rows\":[7]}"),
        (json!([text("{ \"n\": 1 }")]), json!({"n": 1}), "{ \"n\": 1 }"),
        (json!([text("a file")]), json!({"content": "a file"}), "a file"),
        (json!([text("a"), text("2")]), json!({"result": ["a", 2]}), "a\n2"),
        (
            json!([blob]),
            json!({"n": 1}),
            "[A binary resource (db://1) that you cannot be shown]\n{\"n\":1}",
        ),
        (json!([audio]), Value::Null, "[Audio (audio/wav) that you cannot be given]"),
    ];
    for (content, data, expected) in cases {
        let model = ScriptedModel::sequence([call("query"), says("ok")]).await;
        let project = Project::new(&model);
        let result = json!({"content": content, "structuredContent": data});
        let answer = format!("*tools/call*) reply '{result}' ;;");
        project.add_script("db", &script("", &[listing("query")], &answer));
        assert_eq!(results(&project.run(&["go"]).await.ok().events()), [expected]);
    }
}

#[tokio::test]
async fn a_restriction_in_a_pasted_entry_is_obeyed_or_the_sidecar_is_left_out() {
    let cases = [
        (json!({"enabled": false}), &[][..], ""),
        (json!({"disabledTools": ["db.drop"]}), &["db_get"], ""),
        (json!({"excludeTools": ["DB.D*"], "autoApprove": ["db.get"]}), &["db_get"], ""),
        (
            json!({"enabled_tools": ["db.get", "db.drop"], "disabled_tools": ["db.drop"]}),
            &["db_get"],
            "",
        ),
        (json!({"includeTools": []}), &[], ""),
        (json!({"tools": ["*"], "enabled": true, "timeout": 5}), &["db_get", "db_drop"], ""),
        (json!({"disabledTools": "db.drop"}), &[], "must be a list"),
        (json!({"enabled": "false"}), &[], "is left out"),
        (json!({"disbaled": true}), &[], "`disbaled` looks like a restriction"),
        (json!({"require_approval": "always"}), &[], "`require_approval` looks like a restriction"),
    ];
    for (fields, expected, notice) in cases {
        let model = ScriptedModel::sequence([call("db_drop"), says("ok")]).await;
        let project = Project::new(&model);
        project.add_script("db", &script("", &["db.get", "db.drop"].map(listing), ""));
        project.configure(|config| {
            let entry = config["sidecars"]["db"].as_object_mut().unwrap();
            entry.extend(fields.as_object().unwrap().clone());
        });
        let run = project.run(&["go"]).await.ok();
        let mut offered = model.requests().remove(0).tools;
        offered.retain(|tool| tool.starts_with("db_"));
        assert_eq!(offered, expected, "{fields}");
        assert_eq!(only(&run.events(), "tool_end")["error"], !expected.contains(&"db_drop"));
        assert_has(&run.stderr, notice);
    }
}
