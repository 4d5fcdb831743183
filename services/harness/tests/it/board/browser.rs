//! The kanban, in headless Chromium.

use super::gestures::*;
use super::*;
use crate::browser::Browser;

const ENTER: &str = "\u{e007}";

fn three() -> [Value; 3] {
    let urgent = with(bead("p-b", "Bravo", &[]), json!({"priority": 0}));
    [bead("p-a", "Alpha", &[]), urgent, bead("p-c", "Charlie", &["p-a"])]
}

async fn board_of(project: &Project, beads: &[Value]) -> (Server, Browser) {
    project.import_beads(beads).await;
    let server = project.serve().await;
    let browser = Browser::at_board(&server).await;
    (server, browser)
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_agent_reads_a_card_made_in_the_browser_which_moves_as_it_works() {
    let gate = Gate::default();
    let working = gate.clone();
    let model = ScriptedModel::serve(move |request| {
        let text = request.results().first().copied().unwrap_or(request.last_user());
        let id = text.split(' ').find(|word| word.starts_with("planck-")).unwrap_or_default();
        match (request.model.as_str(), request.replies()) {
            ("lead", 0) => calls("bd_list", json!({})),
            ("lead", 1) => calls("bd_claim", json!({"id": id, "assignee": "ann"})),
            ("lead", 2) => ask("ann", &format!("implement {id}")),
            ("ann", 0) => calls("bd_get", json!({"id": id})),
            ("ann", 1) => calls("bd_done", json!({"id": id})).usage(0, 0, 50_000).after(&working),
            _ => says("done"),
        }
    })
    .await;
    let team = [member("lead", &["bd_list", "bd_claim"]), member("ann", &["bd_get", "bd_done"])];
    let project = Project::new(&model).with_team(&team);
    project.add_model(
        json!({"id": "ann", "model": "ann", "provider": "anthropic", "price": {"output": 10}}),
    );
    let (server, browser) = board_of(&project, &[]).await;
    browser.click("#new").await;
    browser.write("#description", "Use the red paint").await;
    browser.enter("#title", "Paint the shed").await;
    browser.shows(&column("open"), "Paint the shed").await;

    let mut chat = server.chat().await;
    chat.prompt("work the board").await;
    browser.shows(&format!("{} .holder", column("in_progress")), "ann").await;
    assert_has(model.wait_for("ann", 2).await.last_result(), "Use the red paint");
    gate.open();
    browser.shows(&format!("{} .cost", column("closed")), "$0.50").await;
    chat.through("idle").await;

    browser.click("[data-part=chat]").await;
    browser.leave_frame().await;
    browser.wait(&format!("location.pathname.startsWith('/sessions/{}/agents/')", chat.id)).await;
    browser.click("button.offer").await;
    browser.enter_board().await;
    browser.shows(&column("closed"), "Paint the shed").await;
    browser.assert_no_errors("board-beside-chat").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_keyboard_does_everything_and_keeps_its_place() {
    let project = Project::bare();
    let (server, browser) = board_of(&project, &three()).await;
    let shifted = async |key| browser.strike(&format!("{SHIFT}{key}")).await;
    browser.write(&format!("{} .title", card("p-b")), DOWN).await;
    browser.has_focus_on(&card("p-a")).await;
    shifted(UP).await;
    shifted(RIGHT).await;
    shifted(RIGHT).await;
    browser.sees_in("closed", "p-a").await;
    browser.sees_in("open", "p-c").await;
    browser.has_focus_on(&card("p-a")).await;
    assert_eq!(server.card("p-a").await["priority"], 1);
    shifted(LEFT).await;
    shifted(LEFT).await;
    browser.sees_in("open", "p-a").await;
    browser.shows("[role=status]", "Alpha is now in Ready").await;

    browser.strike(ENTER).await;
    browser.enter("#dependency", "charl").await;
    browser.enter("#title", " two").await;
    browser.shows("#complaint", "cycle").await;
    browser.enter("#dependencies button", "").await;
    browser.enter("#dependency", "brav").await;
    browser.enter("#title", "").await;
    browser.shows(&format!("{} {}", column("blocked"), card("p-a")), "Waits for “Bravo”").await;
    browser.counts("dialog[open]", 0).await;
    browser.has_focus_on(&card("p-a")).await;
    assert_eq!(server.card("p-a").await["title"], "Alpha two");

    browser.strike(DELETE).await;
    browser.shows("#confirm", "1 card will no longer wait").await;
    browser.enter("#yes", "").await;
    browser.counts(".card", 2).await;
    browser.has_focus_on(&card("p-c")).await;
    browser.assert_no_errors("board-keyboard").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn another_processes_change_spoils_no_drag_and_no_editor() {
    let project = Project::bare();
    let (server, browser) = board_of(&project, &three()).await;
    browser.lift(&card("p-a")).await;
    project.import_beads(&[bead("p-d", "Delta", &[])]).await;
    server.edit_card("p-b", json!({"status": "blocked"})).await;
    browser.shows("[role=status]", "Bravo is now in Waiting").await;
    browser.drop_on(&column("in_progress")).await;
    browser.sees_in("in_progress", "p-a").await;
    browser.sees_in("open", "p-d").await;
    browser.lift(&card("p-c")).await;
    browser.drop_on(&card("p-b")).await;
    browser.shows(&card("p-c"), "P0").await;

    browser.click(&card("p-d")).await;
    browser.write("#description", "Mine").await;
    server.edit_card("p-d", json!({"description": "Theirs", "priority": 4})).await;
    project.import_beads(&[bead("p-e", "Echo", &[])]).await;
    browser.sees_in("open", "p-e").await;
    browser.has_focus_on("#description").await;
    browser.strike(ESCAPE).await;
    browser.click("#confirm[open] [data-closes]").await;
    browser.click("#save").await;
    browser.shows("#complaint", "Someone has changed the description").await;
    browser.click("#save").await;
    browser.counts("dialog[open]", 0).await;
    let saved = server.card("p-d").await;
    assert_eq!((&saved["description"], &saved["priority"]), (&json!("Mine"), &json!(4)));
    browser.assert_no_errors("board-drag").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn typed_text_is_understood_kept_and_found() {
    let project = Project::bare();
    let beads = [bead("p-a", "Paint the shed", &[]), bead("p-b", "Paint the fence", &[])];
    let (server, browser) = board_of(&project, &beads).await;
    browser.click("#new").await;
    browser.write("#title", "Tidy up").await;
    browser.write("#description", "Wash the Brushes").await;
    browser.click("#cancel").await;
    browser.click("#confirm[open] #no").await;
    browser.write("#dependency", "paint the").await;
    browser.click("#save").await;
    browser.shows("#complaint", "Several cards match “paint the”").await;
    browser.write("#dependency", " fence").await;
    browser.click("#save").await;
    browser.shows(&column("blocked"), "Waits for “Paint the fence”").await;

    browser.write("#filter", "brushes").await;
    browser.counts(&format!("{} .card", column("open")), 0).await;
    browser.shows(".card", "Tidy up").await;
    server.edit_card("p-a", json!({"notes": "Buy brushes"})).await;
    browser.sees_in("open", "p-a").await;
    browser.assert_no_errors("board-filter").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn it_follows_beads_other_clients_and_its_outages() {
    let beads = FakeBeads::start().await;
    let project = Project::bare().with_beads(&beads);
    let (_server, browser) = board_of(&project, &three()).await;
    browser.sees_in("blocked", "p-c").await;
    beads.database().issues.get_mut("p-a").unwrap()["status"] = json!("closed");
    browser.sees_in("open", "p-c").await;
    beads.database().is_down = true;
    browser.shows("#problem", "Beads (BEADS_URL) answers 503").await;
    browser.counts(".card", 3).await;
    beads.database().is_down = false;
    browser.counts("#problem:empty", 1).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn on_a_phone_a_finger_moves_a_card_and_text_stays_text() {
    let markup = format!("<img src=x onerror='window.ran=1'></script>{}", "w".repeat(90));
    let work = json!({"needs_person": markup, "diff_summary": markup, "session": "../settings", "cost": "x"});
    let hostile = json!({"status": "blocked", "assignee": markup, "description": markup, "metadata": {"planck_work": work}});
    let project = Project::bare();
    let beads = [with(bead("p-x", &markup, &[]), hostile), bead("p-y", "Waiting", &["p-x"])];
    let (server, browser) = board_of(&project, &beads).await;
    browser.resize(360, 740).await;
    browser.prefer("dark").await;
    browser.wait("document.documentElement.dataset.theme == 'dark' && innerWidth == 360").await;
    browser.shows(".plea", &markup).await;
    browser.click(&format!("{} .title", card("p-x"))).await;
    browser.shows("#facts", &markup).await;
    browser.counts("img", 0).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("board-phone-editor").await;
    browser.click("#cancel").await;

    browser.swipe_down(&format!("{} .grip", card("p-x")), 0.9).await;
    browser.sees_in("closed", "p-x").await;
    assert_eq!(server.card("p-y").await["ready"], true);
    browser.assert_no_errors("board-phone").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn any_of_2000_cards_can_be_found_and_moved() {
    let project = Project::bare();
    let many: Vec<_> =
        (0..2_000).map(|n| bead(&format!("p-{n:04}"), &format!("Task {n}"), &[])).collect();
    project.write("many.jsonl", jsonl(&many));
    let (_server, browser) = board_of(&project, &[]).await;
    browser.write("#file", project.path("many.jsonl").to_str().unwrap()).await;
    browser.shows(&format!("{} .count", column("open")), "2,000").await;
    browser.counts(".card", 50).await;
    browser.click(&format!("{} .more", column("open"))).await;
    browser.counts(".card", 100).await;
    browser.write("#filter", "task 1999").await;
    browser.counts(".card", 1).await;
    browser.write(".card .title", &format!("{SHIFT}{RIGHT}")).await;
    browser.sees_in("in_progress", "p-1999").await;
    browser.assert_no_errors("board-many").await;
}
