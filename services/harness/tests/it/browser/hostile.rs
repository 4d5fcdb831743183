//! Text from people, models and tools stays text.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::rendering::page;
use super::*;

/// Markdown that tries to run a script, to load from `url`, or to pass for one of the page's controls.
fn attack(url: &str) -> String {
    format!(
        "<script>window.ran = 1</script>\n\n<img src=\"{url}/a\" onerror=\"window.ran = 1\">\n\n\
         ![secret]({url}/b?key=1) [![inner]({url}/c)]({url}/d) ![by name][ref]\n\n[ref]: {url}/e\n\n\
         [run](javascript:window.ran=1) [data](data:text/html,x) [own](/api/sessions) \
         [quote]({url} \"\\\" onmouseover=\\\"window.ran=1\")\n\n\
         <button data-do=\"delete\" id=\"send\">Click</button> <style>@import url({url}/f)</style>\n\n\
         ```\"><iframe/src={url}/g>\n</code></pre><svg onload=\"window.ran = 1\">\n```\n\n\
         | <form action={url}> |\n|---|\n| </table><meta http-equiv=refresh content=\"0;{url}/h\"> |\n\n\
         {}deep\n\nThe last line.",
        ">".repeat(500)
    )
}

/// Puts the attack wherever outside text is shown.
fn script(text: &str) -> [Reply; 3] {
    let work = says(text)
        .thinking(text)
        .and_calls("write", json!({"path": "<img src=x>", "content": text}))
        .and_calls("read", json!({"path": "<img src=x>", "<img src=y>": text}))
        .and_calls("call_agent", json!({"agent_id": "<img src=x>", "question": text}));
    let question = json!({"question": text, "options": ["\"><img src=x>"]});
    [work, calls("ask_user", question), says(text)]
}

#[tokio::test]
async fn the_page_has_a_strict_policy_and_no_markup_from_outside() {
    let text = attack("https://example.invalid");
    let model = ScriptedModel::sequence(script(&text)).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt(&text).await;
    chat.through("question").await;
    let path = format!("/sessions/{}", chat.id);
    let html = page(&server, &path).await;
    let (_, body) = html.split_once("<body>").unwrap();
    for markup in [
        "<script",
        "<img",
        "<svg",
        "<iframe",
        "<style",
        "<meta",
        "<form action",
        "href=\"javascript",
        "href=\"data",
        "href=\"/api/sessions\"",
    ] {
        assert!(!body.contains(markup), "{markup} in {body}");
    }
    assert_has(body, "<a href=\"https://example.invalid/b?key=1\"");
    assert_has(body, "Image: secret</a>");
    let response = server.request(reqwest::Method::GET, &path).send().await.unwrap();
    let policy = response.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, "default-src 'none'; script-src 'self'; style-src 'self'");
    assert!(!policy.contains("unsafe") && !policy.contains("http") && !policy.contains('*'));
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn hostile_markdown_runs_nothing_and_loads_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let text = attack(&format!("http://localhost:{}", listener.local_addr().unwrap().port()));
    let model = ScriptedModel::sequence(script(&text)).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let browser = visit(&server, &chat.id).await;
    let assert_inert = async || {
        let foreign = ":is(main, nav) :is(img, script, svg, iframe, style, meta, [onmouseover], [data-do=delete])";
        browser.counts(foreign, 0).await;
        browser.counts(".prose a[href]:not([href^='http://localhost'][rel~=noreferrer])", 0).await;
        assert_eq!(browser.eval("window.ran").await, Value::Null);
    };
    chat.prompt(&text).await;
    browser.shows(".question", "The last line.").await;
    browser
        .eval("document.querySelectorAll('#messages details').forEach((fold) => fold.open = true)")
        .await;
    browser.counts("#messages .body:empty", 0).await;
    assert_inert().await;
    browser.click(".options button").await;
    browser.counts(".reply:not(#draft)", 2).await;
    browser.shows(".reply", "<script>window.ran = 1</script>").await;
    assert_inert().await;
    browser.assert_no_errors("hostile").await;
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
