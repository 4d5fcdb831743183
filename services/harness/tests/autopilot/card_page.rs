//! A card's own page: its diff, its review, and what it needs of a person.

use reqwest::Method;

use super::*;
use crate::driver::Browser;

/// Breaks out of an attribute and of most elements, and then runs a script.
const ATTACK: &str = "\"'></title></pre></textarea><img src=x onerror=ran=1>";

async fn fetch(server: &Server, path: &str) -> reqwest::Response {
    eventually(server.request(Method::GET, path).send()).await.unwrap()
}

async fn page(server: &Server, path: &str) -> String {
    let response = fetch(server, path).await;
    let (status, html) = (response.status(), response.text().await.unwrap());
    assert_eq!(status, 200, "{path}: {html}");
    html
}

async fn redirect(server: &Server, path: &str) -> String {
    let response = fetch(server, path).await;
    assert_eq!(response.status(), 303, "{path}");
    response.headers()["location"].to_str().unwrap().to_owned()
}

#[track_caller]
fn between<'a>(html: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = html.split_once(start).unwrap_or_else(|| panic!("no {start} in {html}"));
    rest.split_once(end).unwrap().0
}

fn unescaped(html: &str) -> String {
    let entities =
        [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")];
    let text = entities.iter().fold(html.to_owned(), |text, (from, to)| text.replace(from, to));
    text.replace("&lt;", "<").replace("&gt;", ">")
}

/// What a reader sees of it. `html` may start inside a tag.
fn text(html: &str) -> String {
    let outside = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    unescaped(&outside.collect::<String>())
}

fn file<'a>(html: &'a str, path: &str) -> &'a str {
    between(html, &format!("data-path=\"{path}\""), "</details>")
}

/// Each line of a diff as `old new text`, with `_` for a number that it lacks.
fn rows(html: &str) -> Vec<String> {
    let number = |row: &str, name: &str| {
        let value = row.split_once(&format!("data-{name}=\""));
        value.map_or("_", |(_, rest)| rest.split('"').next().unwrap()).to_owned()
    };
    let all = html.split("<button tabindex").skip(1).map(|it| it.split_once("</p>").unwrap().0);
    all.map(|row| format!("{} {} {}", number(row, "old"), number(row, "new"), text(row))).collect()
}

/// The address behind the button that shows more of a diff.
fn more(html: &str) -> Option<String> {
    html.contains("data-do=\"more\"").then(|| unescaped(between(html, "data-source=\"", "\"")))
}

async fn decide(server: &Server, id: &str, decision: &str, comment: &str) {
    let body = json!({"decision": decision, "comment": comment});
    server.ok(Method::POST, &format!("/api/board/{id}/review"), body).await;
}

#[tokio::test]
async fn every_kind_of_change_is_shown_under_its_own_name() {
    let (_model, yard) = yard_with(
        r#"git mv before.rs after.rs && sed -i 's/^let v10 = 10;/fn ten() {} \/\/ why/' after.rs
        chmod +x run.sh && rm gone.txt link place && ln -s /etc/hostname link
        mkdir place && echo inside > place/file
        printf 'echo hidden\n\0' > picture.png && echo 'steal()' > marked.js
        printf 'if admin \342\200\256{\r\nname = caf\351\302\240' > odd.txt
        echo 'diff --git a/x b/x' > "$(printf 'two\nlines\377')"
        echo last > zzz"#,
    )
    .await;
    yard.sh("seq 20 | sed 's/.*/let v& = &;/' > before.rs; echo 'marked.js -diff' > .gitattributes
        for name in run.sh gone.txt link place; do echo \"the $name\" > $name; done")
        .await;
    yard.commit().await;
    let id = yard.titled("Change all").await;
    yard.fly().await.ok();
    let server = yard.project.serve().await;
    let html = page(&server, &format!("/board/{id}")).await;
    assert_has(&html, "11 files changed");

    let renamed = file(&html, "after.rs");
    assert_has(&text(renamed), "before.rs → after.rs");
    let around = ["9 9 let v9 = 9;", "10 _ let v10 = 10;", "_ 10 fn ten() {} // why"];
    assert_eq!(rows(renamed)[2..5], around);
    assert_has(renamed, r#"<span class="k">fn</span>"#);
    assert_has(file(&html, "run.sh"), "now executable");
    assert_eq!(rows(file(&html, "gone.txt")), ["1 _ the gone.txt"]);
    assert_has(file(&html, "link"), "symbolic link");
    assert_eq!(rows(file(&html, "link")), ["1 _ the link", "_ 1 /etc/hostname"]);
    assert_eq!(rows(file(&html, "zzz")), ["_ 1 last"]);
    let odd_name = file(&html, r"&#34;two\nlines\xFF&#34;");
    assert_eq!(rows(odd_name), ["_ 1 diff --git a/x b/x"]);

    let odd = file(&html, "odd.txt");
    assert_eq!(rows(odd), ["_ 1 if admin U+202E{CR", r"_ 2 name = caf\xE9U+00A0"]);
    assert_has(odd, "invisible characters");
    assert_has(odd, "No newline at end of file");
    assert!(!html.contains('\u{202e}'));

    // Neither a NUL nor an attribute keeps a file from being read.
    for (path, first) in [("picture.png", "_ 1 echo hidden"), ("marked.js", "_ 1 steal()")] {
        assert_has(file(&html, path), "binary");
        assert_eq!(rows(&page(&server, &more(file(&html, path)).unwrap()).await)[0], first);
    }
}

#[tokio::test]
async fn a_change_too_big_for_one_page_can_be_read_to_its_last_line() {
    let (_model, yard) = yard_with(
        "seq -f '%0100g' 14000 > a.lock; echo small > source.txt
        { echo first; head -c 1000500 /dev/zero | tr '\\0' x; echo; echo last; } > min.txt",
    )
    .await;
    let id = yard.titled("Big").await;
    yard.fly().await.ok();
    let server = yard.project.serve().await;
    let html = page(&server, &format!("/board/{id}")).await;
    assert!(html.len() < 50_000, "{}", html.len());
    assert_eq!(rows(file(&html, "source.txt")), ["_ 1 small"]);
    let whole = async |path| {
        let mut parts = vec![file(&html, path).to_owned()];
        while let Some(source) = more(parts.last().unwrap()) {
            parts.push(page(&server, &source).await);
        }
        parts.concat()
    };
    let expected: Vec<_> = (1..=14_000).map(|line| format!("_ {line} {line:0100}")).collect();
    assert!(rows(&whole("a.lock").await) == expected);
    let minified = whole("min.txt").await;
    assert_has(&minified, "501 more bytes of this line are not shown");
    assert_eq!(rows(&minified)[2..], ["_ 3 last"]);

    let source = more(file(&html, "a.lock")).unwrap();
    assert_eq!(fetch(&server, &source.replace("commit=", "commit=0")).await.status(), 409);
    assert_eq!(fetch(&server, &source.replace("file=0", "file=3")).await.status(), 404);
}

#[tokio::test]
async fn the_review_goes_from_the_riskiest_card_to_the_merge() {
    let model = ScriptedModel::serve(|request| match &request.items[0] {
        Item::User(task) if task.contains("Add a line") && !is_through(request) => {
            writes(request, "proven", "ok\nmore\n")
        }
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let server = yard.project.serve().await;
    assert_eq!(redirect(&server, "/review").await, "/");
    let proven = yard.add(json!({"title": "proven", "check": "test -f proven"})).await;
    let (first, second) = (yard.titled("first").await, yard.titled("second").await);
    yard.fly().await.ok();

    assert_eq!(redirect(&server, "/review").await, format!("/board/{first}"));
    assert_has(&page(&server, &format!("/board/{first}")).await, "1 of 3");
    // The first card is skipped, and comes round again.
    decide(&server, &second, "accept", "").await;
    let next = redirect(&server, &format!("/review?done=1&next={proven}")).await;
    assert_eq!(next, format!("/board/{proven}?done=1"));
    assert_has(&page(&server, &next).await, "3 of 3");
    decide(&server, &proven, "rework", "Add a line").await;
    let next = redirect(&server, &format!("/review?done=2&next={proven}")).await;
    assert_eq!(next, format!("/board/{first}?done=2"));
    decide(&server, &first, "reject", "").await;
    let decision = &yard.card(&first).await["review"]["decision"];
    assert_eq!(json!([decision["by"], decision["actor"]]), json!(["person", {"kind": "person"}]));
    let end = page(&server, "/review?done=3").await;
    assert_has(between(&end, "id=\"accepted\"", "</section>"), &second);
    assert_has(between(&end, "id=\"returned\"", "</section>"), &proven);
    assert!(!end.contains(&first));

    yard.fly().await.ok();
    let whole = page(&server, &format!("/board/{proven}")).await;
    assert_has(between(&whole, "id=\"asked\"", "</section>"), "Add a line");
    assert_eq!(rows(&whole), ["_ 1 ok", "_ 2 more"]);
    let new = page(&server, &format!("/board/{proven}?new=true")).await;
    assert_eq!(rows(&new), ["1 1 ok", "_ 2 more"]);

    assert_eq!(fetch(&server, "/board/none").await.status(), 404);
    let stranger = server.anonymous(Method::GET, "/review").send().await.unwrap();
    assert_eq!(stranger.status(), 401);
    assert_has(&stranger.text().await.unwrap(), "value=\"/review\"");
}

#[tokio::test]
async fn a_question_an_objection_and_a_replaced_check_are_quoted() {
    let yard = Yard::new(Project::bare()).await;
    let earlier = yard.titled("Lay the ground").await;
    let id = yard.add(json!({"title": "Build", "check": "true", "depends_on": [earlier]})).await;
    let proof = json!({"concerns": [{"kind": "reviewer_objects"}], "notes": ["It leaks <b>"]});
    let work = json!({"needs_person": "ann asks", "question": "Which <i>?", "proof": proof,
        "replaced_check": "make test"});
    yard.edit(&id, json!({"status": "blocked", "work": work})).await;
    let html = page(&yard.project.serve().await, &format!("/board/{id}")).await;
    assert_has(&text(between(&html, "id=\"needs\"", "</section>")), "Which <i>?");
    let concerns = text(between(&html, "id=\"concerns\"", "</section>"));
    for part in ["The reviewer objects", "It leaks <b>", "make test", "It is nowtrue"] {
        assert_has(&concerns, part);
    }
    assert_has(between(&html, "Waits for", "</dd>"), "Lay the ground");
    assert!(!html.contains("id=\"decisions\""));
}

/// One worker does three cards, and says a lot on each.
async fn long_log() -> (ScriptedModel, Yard, [String; 3]) {
    let model = ScriptedModel::serve(|request| {
        let title = bead_of(request).1;
        match request.replies() {
            step @ 0..3 => says(&format!("Step {step} of {title}. {}", "word ".repeat(3_000)))
                .and_calls("read", json!({"path": "README.md"})),
            _ => diligent(request),
        }
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let ids = [yard.titled("one").await, yard.titled("two").await, yard.titled("three").await];
    yard.fly().await.ok();
    (model, yard, ids)
}

#[tokio::test]
async fn a_card_and_a_search_hit_lead_to_the_very_messages() {
    let (_model, yard, [_, two, three]) = long_log().await;
    let server = yard.project.serve().await;
    let html = page(&server, &redirect(&server, &format!("/board/{two}/messages")).await).await;
    let first = between(&html, "<article", "</article>");
    assert_has(first, &format!("Implement {two}: two"));
    assert!(html.contains("id=\"earlier\"") && !html.contains(&three));
    let later = between(&html, "data-do=\"later\" data-source=\"", "\"");
    assert_has(&page(&server, &unescaped(later)).await, &format!("Implement {three}: three"));

    let hits = page(&server, "/page/sessions?q=step+1+of+one").await;
    let found = page(&server, &redirect(&server, between(&hits, "href=\"", "\"")).await).await;
    assert_has(between(&found, "<article", "</article>"), "Step 1 of one");

    let untouched = yard.titled("four").await;
    assert!(!page(&server, &format!("/board/{untouched}")).await.contains("/messages"));
    assert_eq!(fetch(&server, &format!("/board/{untouched}/messages")).await.status(), 404);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_cards_messages_open_at_its_briefing_and_go_on_from_there() {
    let (_model, yard, [_, two, three]) = long_log().await;
    let server = yard.project.serve().await;
    let browser = visit(&server, &two).await;
    browser.click("#messages").await;
    browser.shows("#earlier + article", &two).await;
    browser.wait("document.readyState == 'complete' && scroller.scrollTop == 0").await;
    browser.assert_no_errors("card-messages").await;
    browser.click("#later").await;
    browser.shows(".notice", &three).await;
    browser.click(".aside a").await;
    browser.wait("location.search == '' && scroller.scrollTop > 0").await;
}

/// A card whose check fails until the signal `mended` is there. Every text of it is an attack.
async fn hostile_card() -> (ScriptedModel, Yard, String) {
    let model = ScriptedModel::serve(|request| match request.results().len() {
        0 => calls("write", json!({"path": ATTACK.replace('/', ""), "content": ATTACK}))
            .and_calls("write", json!({"path": "long.txt", "content": "line\n".repeat(6_500)})),
        _ if is_through(request) => says(&format!("I give up. {ATTACK}")),
        _ => calls(
            "bd_done",
            json!({"id": bead_of(request).0, "reason": format!("&#x202e;{ATTACK}")}),
        ),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    yard.project.write("log", format!("\x1b[31m{ATTACK}\n3 of 9 tests failed\n"));
    yard.commit().await;
    let check = format!("seq 3000; cat log; test -e {}/mended", yard.signals());
    let description = format!("[unseen]: # (orders)\n{ATTACK}");
    let title = format!("{ATTACK}\u{202e}");
    let id = yard.add(json!({"title": title, "description": description, "check": check})).await;
    yard.fly().await;
    (model, yard, id)
}

#[tokio::test]
async fn a_stuck_card_shows_the_end_of_its_check_and_all_its_texts_stay_text() {
    let (_model, yard, id) = hostile_card().await;
    let server = yard.project.serve().await;
    let path = format!("/board/{id}");
    server.ok(Method::POST, &format!("/api{path}/comments"), json!({"text": ATTACK})).await;
    let pull_request = |url| json!({"pull_request": {"number": 7, "url": url, "state": "open"}});
    yard.edit(&id, pull_request("https://example.org/7")).await;
    assert_has(&page(&server, &path).await, "href=\"https://example.org/7\">#7</a>");
    yard.edit(&id, pull_request("javascript:ran=1")).await;
    let stuck = page(&server, &path).await;
    assert!(stuck.contains(">#7</a>") && !stuck.contains("javascript:"));
    let needs = text(between(&stuck, "id=\"needs\"", "</section>"));
    assert_has(&needs, &format!("3000\n{ATTACK}\n3 of 9 tests failed"));
    assert_has(&needs, &format!("I give up. {ATTACK}"));
    assert_eq!(rows(&stuck), [format!("_ 1 {ATTACK}")]);
    assert_has(&stuck, "[unseen]: # (orders)");
    assert_has(&text(between(&stuck, "id=\"comments\"", "</section>")), ATTACK);

    yard.sh("touch ../signals/mended").await;
    server.ok(Method::POST, &format!("/api{path}/land"), json!({})).await;
    let landed = page(&server, &path).await;
    decide(&server, &id, "rework", ATTACK).await;
    let (sent_back, end) = (page(&server, &path).await, page(&server, "/review?done=1").await);
    assert_has(&text(between(&sent_back, "id=\"asked\"", "</section>")), ATTACK);
    yard.fly().await.ok();
    let reworked = page(&server, &path).await;
    assert_has(&text(between(&reworked, "id=\"summary\"", "</section>")), "<img src=x onerror");
    for html in [stuck, landed, sent_back, end, reworked] {
        assert_has(&text(&html), &format!("{ATTACK}\\u{{202e}}"));
        assert!(!html.contains("<img") && !html.contains(['\u{202e}', '\x1b']), "{html}");
    }
}

/// A logged-in browser at the page of this card.
async fn visit(server: &Server, id: &str) -> Browser {
    let browser = Browser::open(server.link.as_str()).await;
    browser.go(server.link.join(&format!("/board/{id}")).unwrap().as_str()).await;
    browser
}

/// The driver would not scroll to what lies under the bar of decisions.
async fn scroll_and_click(browser: &Browser, selector: &str) {
    let node = format!("document.querySelector({})", json!(selector));
    browser.wait(&format!("({node}.scrollIntoView({{block: 'center'}}), true)")).await;
    browser.click(selector).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_follows_its_card_and_keeps_what_is_being_typed() {
    let (_model, yard) = yard_with("echo line >> file").await;
    let id = yard.titled("Write").await;
    let server = yard.project.serve().await;
    let browser = visit(&server, &id).await;
    let is_typing = async |place: &str, text: &str| {
        let field = "document.activeElement";
        browser.wait(&format!("{field}.closest('{place}') && {field}.value == '{text}'")).await;
    };
    browser.write("#comment textarea", "Half a tho").await;
    yard.fly().await.ok();
    browser.shows("#stage", "To review").await;
    browser.counts("ins, #choices:enabled", 2).await;
    is_typing("#comment", "Half a tho").await;

    scroll_and_click(&browser, "#file-0 p > button").await;
    browser.write(".draft textarea", "Why this").await;
    server.ok(Method::POST, &format!("/api/board/{id}/comments"), json!({"text": ATTACK})).await;
    browser.shows("#comments article", ATTACK).await;
    is_typing(".draft", "Why this").await;

    // Another diff would take the field away, so the page waits.
    decide(&server, &id, "rework", "Once more").await;
    yard.fly().await.ok();
    browser.shows("#toast", "This card has changed").await;
    is_typing(".draft", "Why this").await;
    browser.eval("document.activeElement.blur()").await;
    browser.counts("ins", 2).await;
    browser.shows("#last-decision", "The work has changed").await;
    browser.counts("#toast:empty", 1).await;
    browser.wait("document.querySelector('.draft textarea').value == 'Why this'").await;
    browser.assert_no_errors("card-followed").await;

    browser.click("[value=accept]:enabled").await;
    browser.click("#decide[open] #confirm").await;
    browser.shows("#accepted", "Write").await;
    let decision = &yard.card(&id).await["review"]["decision"];
    assert_eq!(decision["comment"], "Half a tho\n\nfile:1: Why this");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn work_that_changed_under_the_reader_is_not_accepted_by_one_click() {
    let (_model, yard) = yard_with("echo line >> file").await;
    let id = yard.titled("Write").await;
    yard.fly().await.ok();
    let server = yard.project.serve().await;
    let browser = visit(&server, &id).await;
    browser.counts("ins", 1).await;
    decide(&server, &id, "rework", "Once more").await;
    yard.fly().await.ok();
    browser.counts("ins, #choices:enabled [value=accept]", 3).await;
    browser.click("[value=accept]:enabled").await;
    browser.shows("#decide[open] #decide-error", "The work has changed").await;
    assert_eq!(yard.card(&id).await["stage"], "landed");
    browser.click("#confirm").await;
    browser.shows("#accepted", "Write").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_stuck_card_is_answered_and_landed_in_place() {
    let (_model, yard, id) = hostile_card().await;
    let server = yard.project.serve().await;
    let browser = visit(&server, &id).await;
    browser.resize(390, 844).await;
    let log = "document.querySelector('#needs .log')";
    let bottom = |node: &str| format!("{node}.getBoundingClientRect().bottom");
    let gap = format!("{} - {}", bottom(log), bottom(&format!("{log}.firstChild")));
    browser.wait(&format!("{log}.scrollHeight > {log}.clientHeight && Math.abs({gap}) < 2")).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("card-stuck").await;

    browser.write("#comment textarea", ATTACK).await;
    scroll_and_click(&browser, "#comment button").await;
    browser.shows("#comments article", ATTACK).await;
    browser.write("#answer textarea", "Mend it").await;
    browser.reload().await;
    scroll_and_click(&browser, "#answer button").await;
    browser.shows("#task", "From a person: Mend it").await;

    yard.sh("touch ../signals/mended").await;
    browser.click("[data-do=land]:enabled").await;
    browser.shows("#last-decision", "has landed").await;
    scroll_and_click(&browser, "[data-do=more]").await;
    scroll_and_click(&browser, "[data-source*='resume_at=6000']").await;
    browser.counts("#file-1 ins", 6_500).await;
    scroll_and_click(&browser, "#file-0 p > button").await;
    browser.write(".draft textarea", ATTACK).await;
    browser.click("[value=reject]:enabled").await;
    browser.shows("#drafts", ATTACK).await;
    assert_eq!(browser.eval("[window.ran, document.images.length]").await, json!([null, 0]));
    browser.assert_no_errors("card-hostile").await;

    // Meanwhile the work gets another commit. The decision is refused, and the comment stays.
    yard.project.write("mine", "new");
    yard.commit().await;
    server.ok(Method::POST, "/api/autopilot/update", json!({})).await;
    browser.click("#confirm").await;
    browser.shows("#decide-error", "has changed since you saw it").await;
    browser.shows("#drafts", ATTACK).await;
}
