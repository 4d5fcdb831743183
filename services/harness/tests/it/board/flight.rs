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
        task("planck-z8n", "Say client, not customer", 4, &[]),
        task("planck-h5t", "Document the export", 2, &["planck-7fq"]),
        task("planck-r3v", "Let clients opt out of reminders", 2, &["planck-m2x"]),
    ]
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_board_switches_autopilot_on_shows_a_diff_and_merges() {
    let gate = Gate::default();
    let later = gate.clone();
    let model = ScriptedModel::serve(move |request| {
        let task = request.last_user().lines().find_map(|line| line.strip_prefix("Implement "));
        let Some((id, title)) =
            task.and_then(|it| it.split_once(": ")).filter(|_| request.replies() == 0)
        else {
            return says("Done.");
        };
        let write =
            calls("write", json!({"path": format!("{id}.md"), "content": format!("<b>{title}\n")}));
        let reply =
            write.and_calls("bd_done", json!({"id": id})).usage(0, 0, title.len() as u64 * 300);
        if ["planck-a1b", "planck-k4d"].contains(&id) { reply } else { reply.after(&later) }
    })
    .await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["autopilot"] = json!({"workers": 2});
        config["models"][0]["price"] = json!({"output": 10});
    });
    let start = "git init -qb main && git -c user.name=t -c user.email=t@example.org commit -qm start --allow-empty";
    Run::from(project.program("sh", &["-ec", start]).output().await.unwrap()).ok();
    project.import_beads(&backlog()).await;
    let server = Server::start(project.command(&["serve", "--port", "0", "--yes"])).await;
    let browser = Browser::at_board(&server).await;
    browser.resize(1180, 480).await;
    browser.click("#pilot").await;
    browser.counts(&format!("{} [data-part=diff]", column("closed")), 2).await;
    browser.counts(&format!("{} [data-part=chat]", column("in_progress")), 2).await;
    browser.counts("#pilot[aria-checked=true]:not([aria-busy]), #merge:not([hidden])", 2).await;
    browser.assert_no_errors("board").await;

    browser.click(&format!("{} [data-part=diff]", card("planck-a1b"))).await;
    browser.shows("#lines ins", "<b>Parse dates").await;
    browser.assert_no_errors("board-diff").await;
    browser.click("#diff [data-closes]").await;
    gate.open();
    browser.counts(&format!("{} .card", column("closed")), backlog().len()).await;
    browser.counts("#pilot[aria-checked=false]", 1).await;
    assert!(!project.path("planck-a1b.md").exists());
    browser.click("#merge").await;
    browser.click("#yes").await;
    browser.counts("#merge[hidden]", 1).await;
    assert_has(&project.read("planck-r3v.md"), "opt out");
    browser.prefer("dark").await;
    browser.wait("document.documentElement.dataset.theme == 'dark'").await;
    browser.assert_no_errors("board-dark").await;
}
