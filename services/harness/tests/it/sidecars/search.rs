//! Tools that are too many to list, and what a server says of its tools.

use super::*;

/// A server that has instructions, and these cases besides the usual ones.
fn instructing(tools: &[Value], cases: &str) -> String {
    let instructions = format!(r#""instructions":"Mind the tide. {}","#, "More. ".repeat(900));
    script("", tools, cases).replace(r#""serverInfo""#, &format!(r#"{instructions}"serverInfo""#))
}

fn many() -> Vec<Value> {
    let tool = |name: String, description: &str| {
        let properties = json!({"id": {"type": "integer", "description": "Which record"}});
        json!({"name": name, "description": description, "inputSchema": {"properties": properties}})
    };
    let records = (0..297).map(|number| tool(format!("get_record_{number}"), "Gets a record."));
    let boats = ["moorBoat", "sink_boat", "burn_boat"];
    records.chain(boats.map(|name| tool(name.to_owned(), "For boats in the harbour."))).collect()
}

fn find(query: &str) -> Reply {
    calls("find_tools", json!({"query": query}))
}

fn using(name: &str, arguments: Value) -> Reply {
    calls("use_tool", json!({"name": name, "arguments": arguments}))
}

#[tokio::test]
async fn three_hundred_tools_are_found_and_called_without_changing_the_prefix() {
    let plain = ScriptedModel::sequence([says("ok")]).await;
    Project::new(&plain).run(&["go"]).await.ok();
    let size = |model: &ScriptedModel| model.requests()[0].body.to_string().len();
    assert!(size(&plain) < 12_000, "{}", size(&plain));
    let grown = [many(), vec![listing("cast_off")]].concat();
    let grown = json!({"tools": grown});
    let cases = format!(
        r#"*'{{"id":7}}'*) grown=1; echo '{{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}}'; say moored ;;
        *cast_off*) say away ;;
        *tools/list*) [ "$grown" ] && reply '{grown}' || reply '{}' ;;"#,
        json!({"tools": many()})
    );
    for protocol in PROTOCOLS {
        let moors = using("moorBoat", json!(r#"{"id": 7}"#));
        let replies = [find("moor the boats"), moors, using("cast_off", json!({})), says("ok")];
        let model = ScriptedModel::sequence(replies).await;
        let project = Project::new(&model);
        project.add_script("port", &instructing(&[], &cases));
        let events = project.run(&["--model", protocol, "go"]).await.ok().events();
        model.assert_sound();
        println!("{protocol}: {} bytes, and {} without", size(&model), size(&plain));
        assert!(size(&model) < 14_000);
        assert!(model.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
        let results = results(&events);
        assert_has(results[0], "use_tool.\n\n{\"name\":\"moorBoat\"");
        assert_has(results[0], "> Mind the tide.");
        assert_eq!((&results[1..], &*notices(&events)), (&["moored", "away"][..], ""));
        let start = named(&events, "tool_start")[1];
        assert_eq!((&start["name"], &start["args"]), (&json!("moorBoat"), &json!({"id": 7})));
        assert!(model.requests()[2].mentions("now also finds: cast_off"));
    }
}

#[tokio::test]
async fn every_rule_applies_to_the_tool_that_is_found() {
    let calls = find("").and_calls("find_tools", json!({"query": "boat"}));
    let calls = ["sink_boat", "burn_boat", "moorBoat", "get_record_5"]
        .into_iter()
        .fold(calls, |calls, name| calls.and_calls("use_tool", json!({"name": name})));
    let model = ScriptedModel::sequence([calls, says("ok")]).await;
    let project = Project::new(&model);
    project.add_script("port", &script("", &many(), ""));
    project.configure(|config| {
        config["sidecars"]["port"]["disabledTools"] = json!(["sink_*"]);
        config["permissions"] = json!({"*": "deny", "moorBoat": "ask", "get_*": "allow"});
    });
    let events = project.run(&["go"]).await.events();
    let of = |name: &str| {
        let ends = named(&events, "tool_end").into_iter().filter(|end| end["name"] == name);
        ends.map(|end| end["result"].as_str().unwrap()).collect::<String>()
    };
    let found = of("find_tools");
    assert!(found.contains("get_record_296, moorBoat"), "{found}");
    assert!(!found.contains("sink_") && !found.contains("burn_"), "{found}");
    assert_has(&of("sink_boat"), "not one of your tools");
    assert_has(&of("burn_boat"), "denies `burn_boat`");
    assert_has(&of("moorBoat"), "asks before `moorBoat`");
    assert_has(&of("get_record_5"), "get_record_5 by");
}

#[tokio::test]
async fn a_worker_finds_and_is_told_of_only_what_it_was_given() {
    let spawn = json!({"type": "hand", "name": "hand", "system_prompt": "Help.", "model_id": "hand",
        "provider": "anthropic", "tools": ["find_tools"]});
    let lead =
        [calls("spawn_agent", spawn), ask("hand", "Look."), ask("mate", "Hello."), says("ok")];
    let model = ScriptedModel::by_model([
        ("lead", Vec::from(lead)),
        ("hand", vec![find(""), using("moorBoat", json!({})), says("ok")]),
        ("mate", vec![says("ok")]),
    ])
    .await;
    let mut lead = member("lead", &[]);
    lead["may_grant"] = (0..50).map(|number| format!("get_record_{number}")).collect();
    let project = Project::new(&model).with_team(&[lead, member("mate", &["moorBoat"])]);
    project.add_script("port", &instructing(&many(), ""));
    project.run(&["go"]).await.ok();
    let hand = model.requests_for("hand").pop().unwrap();
    assert!(hand.results()[0].ends_with("get_record_49"), "{:?}", hand.results());
    assert_has(hand.results()[1], "not one of your tools");
    let [lead, mate] = ["lead", "mate"].map(|name| model.requests_for(name).remove(0));
    assert!(!lead.system.contains("tide") && !mate.tools.contains(&"find_tools".to_owned()));
    assert_has(&mate.system, "The MCP server `port` says");
    assert!(mate.system.contains("More. [cut]") && mate.system.matches("More.").count() < 400);
}
