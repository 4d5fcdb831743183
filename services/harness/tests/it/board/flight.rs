//! Autopilot, from the kanban.

use super::gestures::*;
use super::*;
use crate::browser::Browser;

fn backlog() -> Vec<Value> {
    let task = |id: &str, title, priority: u8, after: &[&str]| {
        with(bead(id, title, after), json!({"priority": priority}))
    };
    let checked = json!({"metadata": {"planck_check": "test -s planck-a1b.md"}});
    vec![
        with(task("planck-a1b", "Parse dates with time zones", 0, &[]), checked),
        task("planck-k4d", "Add the invoices table", 0, &[]),
        task("planck-7fq", "Export invoices as CSV", 1, &["planck-k4d"]),
        task("planck-m2x", "Send a reminder when an invoice is overdue", 1, &["planck-a1b"]),
        task("planck-c9e", "Round totals to the currency's unit", 2, &[]),
        task("planck-p0w", "Keep the filter in the address", 3, &[]),
        task("planck-z8n", "Say client, not customer", 3, &[]),
        task("planck-u6b", "Show the due date in the list", 4, &[]),
        task("planck-w1s", "Warn before a paid invoice is deleted", 4, &[]),
        task("planck-h5t", "Document the rounding", 2, &["planck-c9e"]),
        task("planck-r3v", "Share a filtered list", 3, &["planck-p0w"]),
    ]
}

/// A worker that writes its bead's title to `ID.md`. Some of its replies wait for `gate`.
pub async fn writer(gate: &Gate, is_held: fn(&str) -> bool) -> ScriptedModel {
    let gate = gate.clone();
    ScriptedModel::serve(move |request| {
        let task = request.last_user().lines().find_map(|line| line.strip_prefix("Implement "));
        let Some((id, title)) =
            task.and_then(|it| it.split_once(": ")).filter(|_| request.replies() == 0)
        else {
            return says("Done.");
        };
        if title.contains("currency") {
            return calls("ask_user", json!({"question": "Round halves up, or to the even unit?"}));
        }
        let write =
            calls("write", json!({"path": format!("{id}.md"), "content": format!("{title}\n")}));
        let reply =
            write.and_calls("bd_done", json!({"id": id})).usage(0, 0, title.len() as u64 * 300);
        if is_held(id) { reply.after(&gate) } else { reply }
    })
    .await
}

impl Project {
    /// Commits all that is in the folder, which becomes a repository if it is none.
    pub async fn commit_all(&self) {
        let script = "git init -qb main && git add -A && \
            git -c user.name=t -c user.email=t@example.org commit -qm work --allow-empty";
        Run::from(self.program("sh", &["-ec", script]).output().await.unwrap()).ok();
    }

    /// A repository in which autopilot has worked these beads.
    pub async fn after_a_night(model: &ScriptedModel, beads: &[Value]) -> Self {
        let project = Self::new(model);
        project.configure(|config| config["autopilot"] = json!({"workers": 1, "tries": 1}));
        project.commit_all().await;
        project.import_beads(beads).await;
        project.run(&["--autopilot", "--yes"]).await;
        project
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_board_starts_a_run_with_its_options_and_follows_it_to_its_end() {
    let gate = Gate::default();
    let model = writer(&gate, |id| ["planck-p0w", "planck-z8n"].contains(&id)).await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["autopilot"] = json!({"workers": 2});
        config["models"][0]["price"] = json!({"output": 10});
    });
    project.commit_all().await;
    project.import_beads(&backlog()).await;
    let server = Server::start(project.command(&["serve", "--port", "0", "--yes"])).await;
    let browser = Browser::at_board(&server).await;
    browser.resize(1400, 590).await;
    browser.click("#pilot").await;
    browser.click("#model option:last-child").await;
    browser.write("#budget", "20").await;
    browser.click("#start").await;
    browser.shows("#refusal", "no known price").await;
    assert_eq!(browser.errors().await.len(), 1);
    browser.click("#model option:nth-child(2)").await;
    browser.eval("document.querySelector('#deadline').value = new Date(Date.now() - 6e4).toTimeString().slice(0, 5)").await;
    browser.assert_no_errors("board-options").await;
    browser.click("#start").await;
    browser.shows("#runs", "of $20.00 · until").await;
    let run = &server.get("/api/autopilot").await["runs"][0];
    assert_eq!(json!([run["model"], run["budget_usd"]]), json!(["claude", 20.0]));

    for id in ["planck-p0w", "planck-z8n"] {
        browser.shows(&format!("{} {} .stage", column("in_progress"), card(id)), "working").await;
    }
    browser.shows(&format!("{} .plea", column("needs_you")), "Round halves").await;
    for id in ["planck-k4d", "planck-7fq"] {
        server
            .ok(Method::POST, &format!("/api/board/{id}/review"), json!({"decision": "accept"}))
            .await;
    }
    server.ok(Method::POST, "/api/board/planck-m2x/comments", json!({"text": "Weekly?"})).await;
    browser.shows(&card("planck-m2x"), "1 comment").await;
    browser.counts("#pilot[aria-checked=true]:not([aria-busy]), #merge:not([hidden])", 2).await;
    browser.eval("document.activeElement.blur()").await;
    browser.assert_no_errors("board").await;

    browser.click("#adjust").await;
    browser.clear("#options[open] #budget").await;
    browser.enter("#budget", "30").await;
    browser.shows("#runs", "of $30.00 · until").await;
    assert_eq!(server.get("/api/autopilot").await["runs"][0]["deadline"], run["deadline"]);
    browser.click("#pilot").await;
    browser.shows("#runs", "is finishing its cards").await;
    gate.open();
    browser.shows("#runs", "it was switched off").await;
    browser.counts("#pilot[aria-checked=false]", 1).await;
    browser.prefer("dark").await;
    browser.wait("document.documentElement.dataset.theme == 'dark'").await;
    browser.assert_no_errors("board-dark").await;
    browser.resize(390, 844).await;
    browser.wait("innerWidth == 390").await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("board-morning-phone").await;

    browser.click(&format!("{} .title", card("planck-a1b"))).await;
    browser.leave_frame().await;
    browser.wait("location.pathname == '/board/planck-a1b'").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_switch_shows_and_stops_a_colleague_s_run() {
    let model = ScriptedModel::sequence([says("Done.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let path = format!("/api/sessions/{}/autopilot", server.chat().await.id);
    server.ok(Method::POST, &path, json!({"enabled": true, "stay_on": true})).await;
    let browser = Browser::at_board(&server).await;
    browser.shows("#runs", "waits for new cards").await;
    browser.click("#pilot[aria-checked=true]").await;
    browser.shows("#runs", "it was switched off").await;
    assert_eq!(server.get("/api/autopilot").await["sessions"], json!([]));
}
