//! How much a command may print, and how long it may run.

use super::{CAP_KB, assert_carries_on, begin, call, capped, obey, serve};
use crate::support::*;

async fn shell(chat: &mut Chat<'_>, command: &str) -> String {
    call(chat, "bash", json!({"command": command})).await.unwrap()
}

/// The file that a cut result names after `words`.
fn file_named<'a>(result: &'a str, words: &str) -> &'a str {
    assert_has(result, words);
    result.split_once(words).unwrap().1.split_once(']').unwrap().0
}

#[tokio::test]
async fn a_result_has_50_kb_or_a_quarter_of_the_window() {
    // A token counts as four bytes.
    for (window, limit) in [(1_000_000, 50_000), (20_000, 20_000)] {
        let model = ScriptedModel::serve(obey).await;
        let project = Project::new(&model).with_env("PLANCK_TOOLS", "bash");
        project.configure(|config| config["models"][0]["context_window"] = json!(window));
        let text = |length: usize| format!("<{}>", "-".repeat(length - 2));
        project.write("full", text(limit));
        project.write("over", text(limit + 1));
        let server = serve(&project).await;
        let mut chat = begin(&server).await;
        assert!(shell(&mut chat, "cat full").await == text(limit));
        let cut = shell(&mut chat, "cat over").await;
        assert!(cut.len() <= limit && cut.starts_with("<-") && cut.ends_with("->"), "{cut}");
        let saved = file_named(&cut, &format!("{} bytes cut here. Read it all in ", limit + 1));
        let compare = format!("[ \"$(cat {saved})\" = \"$(cat over)\" ] && echo same");
        assert_eq!(shell(&mut chat, &compare).await, "same\n");
        assert_carries_on(&server, chat).await;
    }
}

#[tokio::test]
async fn a_command_may_print_gigabytes_or_go_on_until_its_timeout() {
    let model = ScriptedModel::serve(obey).await;
    let project = Project::new(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    assert_eq!(shell(&mut chat, "ulimit -d").await, format!("{CAP_KB}\n"), "the cap is inherited");

    let cut = shell(&mut chat, "yes | head -c 2000000000; echo end").await;
    assert!(cut.len() <= 50_000 && cut.ends_with("y\nend\n"));
    let saved = file_named(&cut, "2000000004 bytes cut here. Read the first 10000000 bytes in ");
    assert_eq!(shell(&mut chat, &format!("wc -c < {saved}")).await.trim(), "10000000");

    let late =
        call(&mut chat, "bash", json!({"command": "yes", "timeout": 1000})).await.unwrap_err();
    assert!(late.len() <= 50_000);
    assert_has(&late, "timed out after 1000 ms and was killed");
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
#[ignore = "takes two minutes"]
async fn a_command_has_2_minutes_unless_it_is_given_more() {
    let model = ScriptedModel::serve(obey).await;
    let run = async |arguments: Value| {
        let (project, order) = (Project::new(&model), json!(["bash", arguments]).to_string());
        let output = capped(&project, &["run", "--json", &order]).output().await.unwrap();
        let run = Run::from(output).ok();
        assert_eq!(run.answer(), "done");
        only(&run.events(), "tool_end")["result"].as_str().unwrap().to_owned()
    };
    let (killed, spared) = tokio::join!(
        run(json!({"command": "echo begun; sleep 300"})),
        run(json!({"command": "sleep 121; echo finished", "timeout": 300_000})),
    );
    assert_has(&killed, "begun\n[The command timed out after 120000 ms and was killed");
    assert_eq!(spared, "finished\n");
}
