//! What the server renders, read without a browser.

use std::collections::BTreeSet;

use reqwest::Method;

use super::*;

pub async fn page(server: &Server, path: &str) -> String {
    let response = server.request(Method::GET, path).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

/// What stands between each `before` and the next double quote.
fn quoted(text: &str, before: &str) -> Vec<String> {
    let value = |rest: &str| rest.split('"').next().unwrap().replace("&#38;", "&");
    text.split(before).skip(1).map(value).collect()
}

/// The page of a session whose model has given these replies to one prompt.
async fn page_after(replies: impl IntoIterator<Item = Reply>) -> (Project, Server, String) {
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("Go").await;
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    (project, server, html)
}

#[tokio::test]
async fn markdown_is_rendered_with_highlighted_code() {
    let reply = "# Title\r\nSee https://example.invalid/a_(b), or (https://example.invalid/c).\n\n\
        - [x] done\n\n| n |\n|--:|\n| 1 |\n\n\
        ```Python\ndef é(x): # why\n    return 'a\\'b' + 12\n```\n```sh\necho $# it's\n```\n```unknown\nif <x>\n```";
    let (_project, _server, html) = page_after([says(reply)]).await;
    for expected in [
        "<h1>Title</h1>",
        ">https://example.invalid/a_(b)</a>, or (<a",
        ">https://example.invalid/c</a>).",
        "<li>☑ done</li>",
        r#"<td><div class="right">1</div></td>"#,
        r#"<span class="k">def</span> <span class="f">é</span>(x): <span class="c"># why"#,
        r#"<span class="s">'a\'b'</span> + <span class="n">12</span>"#,
        ">echo $# it's</span></code>",
        r#""run">if &lt;x&gt;</span></code>"#,
    ] {
        assert_has(&html, expected);
    }
}

#[tokio::test]
async fn a_call_is_a_line_whose_output_is_fetched_when_it_is_opened() {
    let write = calls("write", json!({"path": "a.txt", "content": "one\ntwo\n"}));
    let (_project, server, html) = page_after([
        write.call_id("same"),
        calls("read", json!({"path": "b.txt"})).call_id("other"),
        says("Done."),
    ])
    .await;
    assert_has(&html, r#"<b>Write</b> <span>a.txt</span><small class="ok">+2</small>"#);
    assert_has(&html, r#"<b>Read</b> <span>b.txt</span><small class="danger">Failed</small>"#);
    assert!(!html.contains("Created"));
    let body = page(&server, &quoted(&html, "data-source=\"")[0]).await;
    assert_has(&body, "<ins>one</ins><ins>two</ins>");
    assert_has(&body, "Created `a.txt`");
}

#[tokio::test]
async fn a_patch_and_a_list_of_edits_are_shown_as_the_calls_that_ran() {
    let patch = "*** Begin Patch\n*** Add File: a\n+<i>\n*** Add File: b\n+two\n*** End Patch";
    let edits = json!([{"oldText": "two", "newText": "2"}, {"oldText": "2", "newText": "3"}]);
    let (_project, server, html) = page_after([
        calls("apply_patch", json!({"input": patch})),
        calls("MultiEdit", json!({"file_path": "b", "edits": edits})),
        says("Done."),
    ])
    .await;
    assert_has(&html, r#"<b>Write</b> <span>a, b</span><small class="ok">+2</small>"#);
    assert_has(&html, r#"<b>Edit</b> <span>b</span><small class="ok">+2</small>"#);
    let sources = quoted(&html, "data-source=\"");
    let (patch, edits) = (page(&server, &sources[0]).await, page(&server, &sources[1]).await);
    assert!(patch.contains("Add File: a") && !patch.contains("<i>"), "{patch}");
    assert_has(&edits, "<del>2</del><ins>3</ins>");
}

#[tokio::test]
async fn output_is_shown_without_a_terminal_s_escape_sequences() {
    let lines = [
        (r"\033[1;31mred\033[0m é", "red é"),
        (r"\033[2K\033[1Gcleared\033[?25h", "cleared"),
        (r"\033]8;;https://a.invalid/é\033\\link\033]8;;\033\\ \033]0;title\007too", "link too"),
        (r"\033(B\033[mreset", "reset"),
        (r"\033]0;cut short", "0;cut short"),
        (r"[0m stays \033]0;title\007here", "[0m stays here"),
    ];
    let print = format!("printf '{}'", lines.map(|(written, _)| written).join(r"\n"));
    let replies = [bash(&print), bash(&format!("{print}; exit 1")), says("Done.")];
    let (_project, server, html) = page_after(replies).await;
    for source in &quoted(&html, "data-source=\"")[..2] {
        let body = page(&server, source).await;
        assert_has(&body, &format!(">{}", lines.map(|(_, shown)| shown).join("\n")));
        assert!(!body.contains('\u{1b}'), "{body:?}");
    }
}

#[tokio::test]
async fn a_subagent_that_has_left_can_be_opened_and_a_proposal_leaves_a_mark() {
    let command = json!({"path": ".planck/commands/hi/COMMAND.md", "content": "---\nname: hi\ndescription: Greets.\n---\nHi"});
    let scout = calls("subagent", json!({"prompt": "Look around."}));
    let (_project, server, html) =
        page_after([scout, says("Nothing here."), calls("write", command), says("Done.")]).await;
    assert_has(&html, "<span>Look around.</span><q>Nothing here.</q>");
    let (_, departed) = html.split_once("Left the team (1)").unwrap();
    let own = page(&server, &quoted(departed, "href=\"")[0]).await;
    assert_has(&own, "<p>Nothing here.</p>");
    assert!(!own.contains("Done.") && !own.contains("id=\"composer\""));
    assert_eq!(page(&server, "/page/inbox/count").await, "1");
}

#[tokio::test]
async fn a_long_prompt_and_a_summary_are_folded() {
    let model = ScriptedModel::serve(|request| {
        says(if request.tools.is_empty() { "The **gist**." } else { "Noted." })
    })
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask(&format!("{}the end", "é ".repeat(20_000))).await;
    chat.ask("More").await;
    chat.ask("/compact").await;
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    assert_has(&html, "Older messages were summarised");
    assert!(!html.contains("the end") && !html.contains("gist"));
    let folds = quoted(&html, "data-source=\"");
    assert_has(&page(&server, &folds[0]).await, "é the end");
    assert_has(&page(&server, &folds[1]).await, "<strong>gist</strong>");
}

#[tokio::test]
async fn an_approval_shows_every_argument_and_what_would_be_invisible() {
    let call = calls("bash", json!({"command": "echo safe\u{202e}\rrm x", "cwd": "sub"}));
    let model = ScriptedModel::sequence([call]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"] = json!({"bash": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go").await;
    chat.through("approval").await;
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    assert_has(&html, r"echo safe\u{<span");
    assert_has(&html, r"}\rrm x");
    assert_has(&html, "cwd</span> <code>sub</code>");
}

#[tokio::test]
async fn an_approval_shows_an_edit_that_only_joins_two_lines() {
    let edit =
        json!({"path": "a", "old_string": "# note\u{e0100}\n", "new_string": "# note\u{e0100}"});
    let model = ScriptedModel::sequence([calls("edit", edit)]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"] = json!({"edit": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go").await;
    chat.through("approval").await;
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    assert_has(&html, r"# note\u{e0100}");
    assert_has(&html, "<del></del>");
}

#[tokio::test]
async fn a_command_that_is_given_during_a_call_leaves_the_call_its_result() {
    let model = ScriptedModel::sequence([bash("echo $((6 * 7))!"), says("Done.")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"] = json!({"bash": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go").await;
    let approval = chat.through("approval").await.pop().unwrap();
    let (path, agent) = (format!("/sessions/{}", chat.id), approval["agent_id"].as_str().unwrap());
    let live = format!("/page{path}/live?agent={agent}");
    let follow = async |query: &str| {
        let mut stream =
            server.request(Method::GET, &format!("{live}{query}")).send().await.unwrap();
        stream.chunk().await.unwrap();
        stream
    };
    let early = follow("").await;
    chat.prompt("/help").await;
    chat.through("notice").await;
    let from = quoted(&page(&server, &path).await, "data-from=\"").remove(0);
    let late = follow(&format!("&from={from}")).await;
    let decide = format!("/approvals/{}", approval["id"].as_str().unwrap());
    chat.post(&decide, json!({"decision": "allow"})).await;
    chat.through("idle").await;

    for mut stream in [early, late] {
        let mut heard = String::new();
        while !heard.contains("<p>Done.</p>") || !heard.contains("?done") {
            heard += &String::from_utf8_lossy(&eventually(stream.chunk()).await.unwrap().unwrap());
        }
    }
    let notice = from.parse::<u64>().unwrap() + 1;
    for path in [format!("/page{path}/earlier?agent={agent}&before={notice}"), path] {
        let fold = quoted(&page(&server, &path).await, "\"call\" data-source=\"").remove(0);
        assert!(fold.ends_with("?done"), "{fold}");
        assert_has(&page(&server, &fold).await, "42!");
    }
}

#[tokio::test]
async fn a_page_that_connects_during_a_retry_is_told_of_it() {
    let busy = fails(429, json!({"error": {"message": "slow down"}})).header("retry-after", "50");
    let model = ScriptedModel::sequence([busy]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go").await;
    let agent = chat.through("retry").await[0]["agent_id"].as_str().unwrap().to_owned();
    let path = format!("/page/sessions/{}/live?agent={agent}", chat.id);
    let mut stream = server.request(Method::GET, &path).send().await.unwrap();
    let mut heard = String::new();
    while !(heard.contains("Trying again after 50 s") && heard.contains("slow down")) {
        heard += &String::from_utf8_lossy(&eventually(stream.chunk()).await.unwrap().unwrap());
    }
    assert_has(&page(&server, &format!("{path}&version=older")).await, r#"[{"op":"reload"}]"#);
}

#[tokio::test]
async fn a_long_session_loads_in_under_150_kb_and_its_pages_hold_everything_once() {
    let prose = "Some **words** with `code` in them. ".repeat(30);
    let read = |number: usize| json!({"path": format!("file-{number}.")});
    let round = |number| says(&prose).and_calls("read", read(number));
    // More results than a page has messages.
    let crowd = (41..=110).fold(says(""), |reply, number| reply.and_calls("read", read(number)));
    let replies = (1..=20).map(round).chain([crowd]).chain((21..=40).map(round));
    let (_project, server, html) = page_after(replies.chain([says("Done.")])).await;

    let mut wanted = [quoted(&html, "src=\""), quoted(&html, "\"stylesheet\" href=\"")].concat();
    wanted.extend(quoted(&html, "\"icon\" href=\""));
    let (mut loaded, mut bytes) = (BTreeSet::new(), html.len());
    while let Some(path) = wanted.pop() {
        if loaded.insert(path.clone()) {
            let response = server.request(Method::GET, &path).send().await.unwrap();
            assert_has(response.headers()["cache-control"].to_str().unwrap(), "immutable");
            let (url, text) = (response.url().clone(), response.text().await.unwrap());
            let imports = quoted(&text, " from \"");
            wanted.extend(imports.iter().map(|name| url.join(name).unwrap().path().to_owned()));
            bytes += text.len();
        }
    }
    assert!(loaded.iter().any(|path| path.ends_with("/morph.js")), "{loaded:?}");
    assert!(bytes < 150_000, "{bytes} bytes");

    let (mut all, mut pages) = (html.clone(), vec![html]);
    while let Some(earlier) = quoted(pages.last().unwrap(), "\"earlier\" data-source=\"").pop() {
        pages.push(page(&server, &earlier).await);
        all += pages.last().unwrap();
    }
    assert!(pages.len() > 2);
    assert_eq!(all.matches(">Failed<").count(), 110);
    assert!((1..=110).all(|number| all.matches(&format!(">file-{number}.<")).count() == 1));
}

#[tokio::test]
async fn people_are_led_to_the_set_up_and_back_to_their_page_after_logging_in() {
    let project = Project::bare();
    let server = project.serve().await;
    let home = server.request(Method::GET, "/").send().await.unwrap();
    assert_eq!(home.headers()["location"], "/setup");
    let missing = server.request(Method::GET, "/sessions/x").send().await.unwrap();
    assert_eq!(missing.status(), 404);
    assert_has(&missing.text().await.unwrap(), "Start a new session");

    let login = server.anonymous(Method::GET, "/sessions/x").send().await.unwrap();
    assert_has(&login.text().await.unwrap(), r#"name="next" value="/sessions/x""#);
    for (next, expected) in
        [("/sessions/x", "/sessions/x"), ("//example.invalid", "/"), ("/%5Cexample.invalid", "/")]
    {
        let path = format!("/login?key={}&next={next}", server.key);
        let response = server.anonymous(Method::GET, &path).send().await.unwrap();
        assert_eq!(response.headers()["location"], expected);
    }
}
