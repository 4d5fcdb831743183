//! The tool list, call metadata and the scratch folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Bench;

async fn listed() -> Vec<Value> {
    let tools = Bench::start().await.client.list_all_tools().await.unwrap();
    tools.iter().map(|tool| serde_json::to_value(tool).unwrap()).collect()
}

#[tokio::test]
async fn six_tools_are_listed_in_order_with_their_marks() {
    let tools = listed().await;
    let names = |keep: fn(&Value) -> bool| -> Vec<_> {
        tools.iter().filter(|tool| keep(tool)).map(|tool| tool["name"].as_str().unwrap()).collect()
    };
    assert_eq!(names(|_| true), ["read", "write", "edit", "bash", "grep", "glob"]);
    assert_eq!(names(|tool| tool["_meta"]["planck/ordered"] == true), ["write", "edit"]);
    assert_eq!(names(|tool| tool["annotations"]["readOnlyHint"] == true), ["read", "grep", "glob"]);
}

#[tokio::test]
async fn schemas_are_plain_and_small() {
    let tools = listed().await;
    let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    for schema in tools.iter().map(|tool| &tool["inputSchema"]) {
        assert_eq!(keys(schema), ["type", "properties", "required"]);
        assert!(schema["required"].is_array());
        for property in schema["properties"].as_object().unwrap().values() {
            assert!(property["type"].is_string(), "{property}");
            assert!(
                keys(property).iter().all(|key| ["type", "description", "items"].contains(&&**key))
            );
        }
    }
    let bash = &tools[3]["inputSchema"]["properties"];
    assert_eq!(keys(bash), ["command", "cwd", "timeout", "background"]);
    assert!(bash["background"]["description"].as_str().unwrap().len() <= 45);
    let size = |tools: &[Value]| json!(tools).to_string().len();
    assert!(size(&tools[..4]) < 2050, "{}", size(&tools[..4]));
    assert!(size(&tools) < 2950, "{}", size(&tools));
}

#[tokio::test]
async fn bad_calls_get_results_that_name_the_mistake() {
    let bench = Bench::start().await;
    bench.call("read", json!({})).await.fails_with("missing field `path`");
    bench.call("read", json!({"path": "a", "offset": "two"})).await.fails_with("offset");
    bench.call("read", json!({"path": "a", "limit": -1})).await.fails_with("limit");
    bench.call("bash", json!({"command": "touch a", "workdir": "b"})).await.fails_with("`cwd`");
    bench.call("paint", json!({})).await.fails_with("no tool `paint`");
    let meta = json!({"images": "yes"});
    bench.call_with("bash", json!({"command": "touch a"}), meta).await.fails_with("images");
    assert!(!bench.path("a").exists());
}

#[tokio::test]
async fn nulls_and_whole_floats_are_accepted() {
    let bench = Bench::start().await;
    bench.put("a", "1\n2\n");
    let arguments = json!({"path": "a", "offset": 2.0, "limit": null});
    assert_eq!(bench.call("read", arguments).await.ok(), "2\t2\n[Lines 2-2 of 2.]");
}

#[tokio::test]
async fn every_tool_works_in_the_root_of_its_call() {
    let bench = Bench::start().await;
    bench.put("a", "outer");
    let meta = json!({"root": bench.path("tree"), "agent": "builder", "session": 7});
    let call = |tool, arguments| bench.call_with(tool, arguments, meta.clone());
    call("write", json!({"path": "a", "content": "one"})).await.ok();
    call("edit", json!({"path": "a", "old_string": "one", "new_string": "two"})).await.ok();
    assert_eq!(call("read", json!({"path": "a"})).await.ok(), "1\ttwo");
    assert_eq!(call("bash", json!({"command": "cat a"})).await.ok(), "two");
    assert_eq!(call("grep", json!({"pattern": "o"})).await.ok(), "a:1:two\n");
    assert_eq!(call("glob", json!({"pattern": "**"})).await.ok(), "a\n");
    assert_eq!(bench.get("a"), b"outer");
}

#[tokio::test]
async fn an_error_that_repeats_a_long_argument_keeps_to_the_limit() {
    let bench = Bench::start().await;
    let arguments = json!({"path": "日".repeat(5000)});
    bench.call_with("read", arguments, json!({"max_bytes": 1000})).await.fails_with("[cut]");
}

async fn spill(bench: &Bench, text: &str) -> PathBuf {
    bench.call("planck_spill", json!({"text": text})).await.ok().into()
}

#[tokio::test]
async fn spilled_text_is_private_readable_and_bounded() {
    let bench = Bench::start().await;
    let path = spill(&bench, "the rest").await;
    assert_eq!(bench.read(path.to_str().unwrap()).await.ok(), "1\tthe rest");
    let folder = path.parent().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    fs::remove_dir_all(folder).unwrap();
    let saved = fs::read(spill(&bench, &format!("a{}z", "-".repeat(11_000_000))).await).unwrap();
    assert!(saved.len() <= 10_000_000 && saved.starts_with(b"a") && saved.ends_with(b"z"));
}

#[tokio::test]
async fn the_scratch_folder_drops_its_oldest_files() {
    let bench = Bench::start().await;
    let oldest = spill(&bench, "old").await;
    for _ in 0..22 {
        let arguments = json!({"command": "head -c 10000000 /dev/zero"});
        bench.call_with("bash", arguments, json!({"max_bytes": 1000})).await.ok_with("Read it all");
    }
    assert!(!oldest.exists());
    let files = fs::read_dir(oldest.parent().unwrap()).unwrap();
    let total: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert_eq!(total, 200_000_000);
}
