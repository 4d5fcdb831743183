//! Opens the samples that `writing.rs` has made.

use std::os::unix::fs::MetadataExt;

use reqwest::Method;

use super::sample::Sample;
use super::*;
use crate::postgres::Cluster;

/// A server on a sample, with what the sample's own version showed.
struct Opened {
    server: Server,
    model: ScriptedModel,
    project: Project,
    shown: Vec<Value>,
}

#[tokio::test]
async fn each_versions_data_opens_whole_and_its_work_goes_on() {
    for sample in Sample::all() {
        opens_whole(&sample, None).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn so_does_each_versions_store_on_postgres() {
    let cluster = Cluster::start().await;
    for sample in Sample::all() {
        opens_whole(&sample, Some(&cluster)).await;
    }
}

#[tokio::test]
async fn there_is_a_sample_of_this_version() {
    let project = Project::bare();
    project.serve().await.kill().await;
    let version = project.number("PRAGMA user_version").await.unwrap();
    assert!(Sample::of(version).0.exists(), "add one, as docs/architecture.md says under Storage");
}

pub async fn opens_whole(sample: &Sample, cluster: Option<&Cluster>) {
    let model = ScriptedModel::serve(|request| {
        let task = request.last_user().lines().find_map(|line| line.strip_prefix("Implement "));
        match (task.and_then(|task| task.split_once(": ")), request.results().len()) {
            (Some((bead, _)), 1) => calls("bd_done", json!({"id": bead})),
            _ => says("ok"),
        }
    })
    .await;
    let url = cluster.map(Cluster::url).unwrap_or_default();
    let project = configured(&model).with_env("PLANCK_DATABASE_URL", &url);
    sample.load(&project, cluster).await;
    let (shown, server) = (sample.lines(&project, "shown.jsonl"), project.serve().await);
    let opened = Opened { server, model, project, shown };
    opened.shows_the_same().await;
    opened.a_waiting_turn_goes_on_and_is_undone().await;
    opened.autopilot_goes_on().await;
    opened.a_conversation_goes_on_and_old_turns_are_undone().await;
    opened.a_proposal_is_accepted_and_a_schedule_runs().await;
    assert_eq!(opened.model.rejections(), [""; 0]);
    opened.server.kill().await;
}

impl Opened {
    async fn session(&self, name: &str) -> Chat<'_> {
        let all = self.server.get("/api/sessions").await;
        let session = all.as_array().unwrap().iter().find(|session| session["name"] == name);
        self.server.rejoin(session.unwrap()["id"].as_str().unwrap(), None).await
    }

    async fn shows_the_same(&self) {
        for line in &self.shown {
            if let Some(route) = line["get"].as_str() {
                assert_covers(&self.server.get(route).await, &line["gives"], route);
            } else if let Some(session) = line["events_of"].as_str() {
                let count = line["are"].as_array().unwrap().len();
                assert_covers(
                    &events_of(&self.server, session, count).await,
                    &line["are"],
                    session,
                );
            }
        }
    }

    async fn a_waiting_turn_goes_on_and_is_undone(&self) {
        let mut tables = self.session("Tables").await;
        tables.post("/answer", json!({"text": "four"})).await;
        only(&tables.through("idle").await, "cleared");
        let request = self.model.requests_for("chat").pop().unwrap();
        assert_eq!(request.last_result(), "four");
        assert_eq!(request.headers["authorization"], "Bearer dummy-workspace-key");
        assert_eq!(tables.post("/undo", Value::Null).await["kept"], json!([]));
        assert_eq!(self.project.read("draft.txt"), "draft\n");
    }

    async fn autopilot_goes_on(&self) {
        let mut kitchen = self.session("Kitchen").await;
        let approval = kitchen.detail().await["approvals"][0]["id"].as_str().unwrap().to_owned();
        kitchen.post(&format!("/approvals/{approval}"), json!({"decision": "allow"})).await;
        assert_eq!(only(&kitchen.through("idle").await, "autopilot_stopped")["complete"], true);
        assert_eq!(self.project.read("fish.txt"), "baked\n");
        let board = self.server.get("/api/board").await;
        assert_eq!([&board[0]["status"], &board[1]["status"]], ["closed"; 2]);
        assert_eq!(self.model.requests_for("claude")[0].headers["x-api-key"], "dummy-global-key");
    }

    async fn a_conversation_goes_on_and_old_turns_are_undone(&self) {
        let (menu, project) = (self.session("Menu").await, &self.project);
        let travel = async |route, prompt: &str, content: &str| {
            let done = menu.post(route, Value::Null).await;
            assert_covers(&done, &json!({"text": prompt, "kept": [], "problem": null}), route);
            assert_eq!(project.read("menu.txt"), content);
        };
        let raised = "soup 5\r\ncrème brûlée 3\r\n";
        travel("/redo", "Add a salad.", "salad 6, soup 5\r\ncrème brûlée 3\r\n").await;
        travel("/undo", "Add a salad.", raised).await;

        menu.prompt("And now?").await;
        menu.at_rest().await;
        let request = self.model.requests_for("chat").pop().unwrap();
        let then = self.shown.iter().find_map(|line| line["last_sent"].as_array()).unwrap();
        assert_eq!(request.body["messages"].as_array().unwrap()[1..=then.len()], then[..]);
        assert!(request.mentions("And now?") && !request.mentions("salad"));
        assert_has(&request.system, "The chef is Zoë.");

        travel("/undo", "And now?", raised).await;
        travel("/undo", "Raise the prices.", "soup 4\r\ncrème brûlée 3\r\n").await;
        travel("/undo", "Thank you.", "soup 4\r\ncrème brûlée 3\r\n").await;
        travel("/undo", "Plan the menu.", "soup 4\r\nflan 3\r\n").await;
        assert_eq!(["notes.txt", "stale.txt"].map(|path| project.read(path)), ["old\n", "gone\n"]);
        assert_eq!(project.path("stale.txt").metadata().unwrap().mode() & 0o777, 0o600);
        assert!(!project.path("old").exists() && !project.path("latest").is_symlink());
    }

    async fn a_proposal_is_accepted_and_a_schedule_runs(&self) {
        let Self { server, project, model, .. } = self;
        let proposal = server.get("/api/proposals").await[0]["id"].as_str().unwrap().to_owned();
        project.planck(&["proposals", "accept", &proposal]).await.ok();
        assert_eq!(project.read(".planck/commands/tab/COMMAND.md"), "Add up.");

        server.ok(Method::POST, "/api/schedules/stock/run", Value::Null).await;
        let runs = async || server.get("/api/schedules/stock/runs").await;
        until(async || runs().await.as_array().unwrap().iter().any(|run| run["summary"] == "ok"))
            .await;
        assert_eq!(model.requests().pop().unwrap().last_user(), "Check the stock.");
    }
}
