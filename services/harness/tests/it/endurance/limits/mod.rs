//! The main limits of docs/reference/limits.md, each met and passed, with little memory to spare.

mod documents;
mod pages;
mod requests;
mod results;
mod team;

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use tokio::process::Command;

use crate::support::*;

const MB: usize = 1 << 20;
/// For each process. The largest document fits in it twice, and the floods here not even once.
const CAP_KB: usize = 256 << 10;

/// `planck` with `args`, which like its children aborts if it needs more than the cap.
fn capped(project: &Project, args: &[&str]) -> Command {
    let script = format!("ulimit -d {CAP_KB} && exec \"$0\" \"$@\"");
    let planck = ["-c", &script, env!("CARGO_BIN_EXE_planck")];
    let mut command = project.program("sh", &[&planck, args].concat());
    // Stacks and arenas count too, and by default their number grows with that of the cores.
    command.env("TOKIO_WORKER_THREADS", "2").env("MALLOC_ARENA_MAX", "2");
    command
}

async fn serve(project: &Project) -> Server {
    Server::start(capped(project, &["serve", "--port", "0"])).await
}

/// Makes the call that a new prompt spells as `[tool, arguments]`. Otherwise it says "done".
fn obey(request: &Request) -> Reply {
    let mut news = request.items.iter().rev().map_while(|item| match item {
        Item::User(text) => Some(text),
        _ => None,
    });
    let order = news.find_map(|text| serde_json::from_str::<(String, Value)>(text).ok());
    order.map_or_else(|| says("done"), |(tool, arguments)| calls(&tool, arguments))
}

/// A session that has something to lose.
async fn begin(server: &Server) -> Chat<'_> {
    let mut chat = server.chat().await;
    chat.ask("before").await;
    chat
}

/// Has the lead call `tool`, and gives the result, as an error if it is one.
async fn call(chat: &mut Chat<'_>, tool: &str, arguments: Value) -> Result<String, String> {
    let events = chat.ask(&json!([tool, arguments]).to_string()).await;
    let end = named(&events, "tool_end").pop().unwrap();
    let result = end["result"].as_str().unwrap().to_owned();
    if end["error"] == true { Err(result) } else { Ok(result) }
}

/// The session takes another prompt, and has stored its first one and every result.
async fn assert_carries_on(server: &Server, mut chat: Chat<'_>) {
    assert_eq!(only(&chat.ask("after").await, "turn_end")["text"], "done");
    let mut stored: Vec<Value> = Vec::new();
    loop {
        let after = stored.last().map_or(json!(0), |message| message["id"].clone());
        let page = server.get(&chat.path(&format!("/messages?limit=1000&after={after}"))).await;
        stored.extend_from_slice(page["messages"].as_array().unwrap());
        if page["has_more"] == false {
            break;
        }
    }
    assert_eq!([&stored[0]["text"], &stored[stored.len() - 2]["text"]], ["before", "after"]);
    let results = stored.iter().filter(|it| it["role"] == "tool").map(|it| &it["text"]);
    let announced = named(&chat.listener.seen, "tool_end");
    assert!(results.eq(announced.iter().map(|event| &event["result"])), "a result was lost");
}

/// A megabyte of spaces in a kilobyte. The stream is left open, so that it can be repeated.
fn deflated_megabyte() -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&vec![b' '; MB]).unwrap();
    encoder.flush().unwrap();
    encoder.get_ref().clone()
}
