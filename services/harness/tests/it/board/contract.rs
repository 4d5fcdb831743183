//! What every store of the board must do, asked of `planck sidecar`.

use futures::future::join_all;

use super::*;

const SESSION: &str = "00000000000000aa";
const OTHER_SESSION: &str = "00000000000000bb";

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    contract(&Project::bare()).await;
}

#[tokio::test]
async fn beads_keeps_the_contract() {
    let beads = FakeBeads::start().await;
    let project = Project::bare().with_beads(&beads);
    contract(&project).await;
    assert!(!beads.database().issues.is_empty());
    assert!(!project.workspace().state_dir().join("board.db").exists());
}

async fn contract(project: &Project) {
    let board = project.batteries().await;
    dependencies_decide_what_is_ready(&board).await;
    cycles_are_refused(&board).await;
    a_worker_closes_only_its_own(&board).await;
    the_orchestrator_hands_beads_on(&board).await;
    an_mcp_client_cannot_close_what_needs_verifying(&board).await;
    a_person_edits_and_moves(&board).await;
    unknown_values_outlast_an_edit(&board).await;
    a_parent_waits_for_its_children(&board).await;
    a_gate_is_no_work_but_holds_work_back(&board).await;
    bad_input_changes_nothing(&board).await;
    one_of_32_claims_wins(project, board).await;
}

fn lead() -> Value {
    json!({"session": SESSION, "agent": "lead", "role": "orchestrator", "leads": true})
}

fn worker(name: &str, task: &str) -> Value {
    json!({"session": SESSION, "agent": name, "agent_id": "0123456789ab", "role": "builder", "task": task})
}

impl Batteries {
    pub async fn op(&self, request: Value) -> Result<Value, String> {
        let reply = self.call_as("board", request, json!({"may_run": true})).await?;
        Ok(serde_json::from_str(&reply).unwrap())
    }

    pub async fn add(&self, draft: Value) -> String {
        let created = self.call_as("bd_create", draft, with(lead(), json!({"may_run": true})));
        created.await.unwrap().split(' ').nth(1).unwrap().to_owned()
    }

    pub async fn card(&self, id: &str) -> Value {
        self.op(json!({"op": "get", "id": id})).await.unwrap()
    }

    pub async fn edit(&self, id: &str, edit: Value) -> Result<Value, String> {
        self.op(json!({"op": "update", "id": id, "edit": edit})).await
    }

    async fn finish(&self, id: &str, caller: Value) -> Result<String, String> {
        self.call_as("bd_done", json!({"id": id}), caller).await
    }

    async fn assign(&self, id: &str, assignee: Option<&str>) -> Result<String, String> {
        self.call_as("bd_claim", json!({"id": id, "assignee": assignee}), lead()).await
    }

    async fn ready_ids(&self) -> Vec<String> {
        let lines = self.call_as("bd_ready", json!({}), worker("ann", "")).await.unwrap();
        lines.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    }
}

async fn dependencies_decide_what_is_ready(board: &Batteries) {
    assert_eq!(board.ok("bd_list", json!({})).await, "The board is empty.");
    let a = board.add(json!({"title": "Café\r\nmenu ✓", "description": "Line 1\nLine 2"})).await;
    let b = board.add(json!({"title": "b", "priority": 0, "depends_on": [a, a]})).await;
    let c = board.add(json!({"title": "c", "priority": 1, "depends_on": null})).await;
    let d = board.add(json!({"title": "d"})).await;
    let e = board.add(json!({"title": "e", "depends_on": [b, d]})).await;
    assert!(a.starts_with("planck-"));
    let read = board.ok("bd_get", json!({"id": a})).await;
    assert_eq!(read, format!("{a} [P2, open] Café menu ✓\nDescription: Line 1\n  Line 2"));
    assert_eq!(board.ready_ids().await, [&*c, &a, &d]);
    assert_has(&board.assign(&b, None).await.unwrap_err(), &format!("blocked by {a}"));
    assert_has(&board.finish(&b, lead()).await.unwrap_err(), &format!("blocked by {a}"));

    let reason = format!("first\nsecond {}", "é".repeat(400));
    board.call_as("bd_done", json!({"id": a, "reason": reason}), lead()).await.unwrap();
    board.op(json!({"op": "close", "id": a, "actor": "x", "reason": "again"})).await.unwrap();
    assert_has(&board.card(&a).await["close_reason"], "first second é");
    assert_has(&board.card(&a).await["close_reason"], "é…");
    assert_eq!(board.ready_ids().await, [&*b, &c, &d]);
    assert_eq!(board.ok("bd_list", json!({})).await.lines().count(), 5);

    for id in [&b, &d] {
        board.call_as("bd_delete", json!({"id": id}), lead()).await.unwrap();
        assert_has(&board.fails("bd_delete", json!({"id": id})).await, "There is no bead");
    }
    assert_eq!(board.card(&e).await["depends_on"], json!([]));
    assert_eq!(board.ready_ids().await, [c, e]);
}

async fn cycles_are_refused(board: &Batteries) {
    let a = board.add(json!({"title": "a"})).await;
    let b = board.add(json!({"title": "b", "depends_on": [a]})).await;
    let c = board.add(json!({"title": "c", "depends_on": [b]})).await;
    for target in [&a, &b, &c] {
        let refused = board.edit(&a, json!({"title": "changed", "depends_on": [target]})).await;
        assert_has(&refused.unwrap_err(), "cycle");
    }
    let card = board.card(&a).await;
    assert_eq!((&card["title"], &card["depends_on"]), (&json!("a"), &json!([])));
    assert_eq!(board.edit(&c, json!({"depends_on": [a]})).await.unwrap()["blocked_by"], json!([a]));
    board.edit(&b, json!({"depends_on": [a, c]})).await.unwrap();
}

async fn a_worker_closes_only_its_own(board: &Batteries) {
    let id = board.add(json!({"title": "task"})).await;
    let side_agent = with(lead(), json!({"leads": false, "agent": "reflector"}));
    for caller in [worker("ann", ""), side_agent] {
        for (tool, arguments) in [
            ("bd_create", json!({"title": "mine"})),
            ("bd_claim", json!({"id": id})),
            ("bd_list", json!({})),
            ("bd_delete", json!({"id": id})),
        ] {
            let refused = board.call_as(tool, arguments, caller.clone()).await;
            assert_has(&refused.unwrap_err(), "Only the orchestrator");
        }
        assert_has(&board.finish(&id, caller).await.unwrap_err(), "not handed to you");
    }
    let other_ids = worker("ann", &format!("implement {id}0 and {id}.1"));
    assert_has(&board.finish(&id, other_ids).await.unwrap_err(), "not handed to you");

    board.assign(&id, Some("Ann")).await.unwrap();
    let namesake = with(worker("ann", &id), json!({"session": OTHER_SESSION}));
    for caller in [worker("bob", &format!("implement {id}")), namesake] {
        assert_has(&board.finish(&id, caller).await.unwrap_err(), "is held by Ann");
    }
    board.finish(&id, with(worker("ann", ""), json!({"task_cost": 0.25}))).await.unwrap();
    let card = board.card(&id).await;
    assert_eq!((&card["status"], &card["holder"]), (&json!("closed"), &json!("ann")));
    assert_eq!((&card["work"]["session"], &card["work"]["cost"]), (&json!(SESSION), &json!(0.25)));
}

async fn the_orchestrator_hands_beads_on(board: &Batteries) {
    for (is_claimed, assignee) in [(false, None), (true, None), (true, Some("0123456789ab"))] {
        let id = board.add(json!({"title": "task"})).await;
        if is_claimed {
            board.assign(&id, None).await.unwrap();
            board.assign(&id, None).await.unwrap();
        }
        if assignee.is_some() {
            board.assign(&id, assignee).await.unwrap();
            assert_has(&board.assign(&id, Some("bob")).await.unwrap_err(), "already claimed");
        }
        let task = if assignee.is_some() { String::new() } else { format!("Implement `{id}`.") };
        board.finish(&id, worker("ann", &task)).await.unwrap();
        assert_eq!(board.card(&id).await["assignee"], format!("ann@{SESSION}"));
        assert_has(&board.assign(&id, None).await.unwrap_err(), "is closed");
    }
}

async fn an_mcp_client_cannot_close_what_needs_verifying(board: &Batteries) {
    let draft = json!({"title": "checked", "check": "make test"});
    assert_has(&board.call_as("bd_create", draft.clone(), lead()).await.unwrap_err(), "`bash`");
    let create = json!({"op": "create", "draft": draft});
    assert_has(&board.fails("board", create).await, "only through Planck");
    let (checked, flown) = (board.add(draft).await, board.add(json!({"title": "flown"})).await);
    board.assign(&flown, Some("ann")).await.unwrap();
    board.edit(&flown, json!({"work": {"autopilot": true}})).await.unwrap();
    assert_has(&board.finish(&flown, lead()).await.unwrap_err(), "is held by ann");
    for id in [&checked, &flown] {
        assert_has(&board.finish(id, worker("ann", id)).await.unwrap_err(), "only Planck's agents");
        let shadowing = with(worker("ann", id), json!({"shadows": true}));
        assert_has(&board.finish(id, shadowing).await.unwrap_err(), "does not handle that");
        assert_ne!(board.card(id).await["status"], "closed");
    }
    assert_eq!(board.card(&checked).await["check"], "make test");
    assert_eq!(board.edit(&checked, json!({"check": ""})).await.unwrap()["check"], Value::Null);
}

async fn a_person_edits_and_moves(board: &Batteries) {
    let first = board.add(json!({"title": "first"})).await;
    let id = board.add(json!({"title": "old", "description": "gone soon"})).await;
    let act = async |op, actor| board.op(json!({"op": op, "id": id, "actor": actor})).await;
    act("claim", "ann").await.unwrap();
    assert_has(&act("release", "bob").await.unwrap_err(), "not held by bob");
    assert_eq!(act("release", "ann").await.unwrap()["ready"], true);
    assert_has(&act("release", "ann").await.unwrap_err(), "not held by ann");

    act("claim", "ann").await.unwrap();
    let work = json!({"needs_person": "stuck", "attempts": 3, "cost": 1.5});
    board.edit(&id, json!({"status": "blocked", "work": work})).await.unwrap();
    assert_has(&act("claim", "bob").await.unwrap_err(), "is blocked");
    let edit =
        json!({"title": "new", "description": "", "notes": "n", "priority": 0, "status": "open"});
    let card = board.edit(&id, edit).await.unwrap();
    let fields = ["title", "description", "notes", "priority", "ready", "assignee", "work"];
    let expected =
        json!(["new", null, "n", 0, true, null, {"cost": 1.5, "cost_at_reopening": 1.5}]);
    assert_eq!(json!(fields.map(|name| &card[name])), expected);

    let closed = board.edit(&id, json!({"status": "closed", "depends_on": [first]})).await.unwrap();
    assert!(closed["closed_at"].is_string());
    let card = board.edit(&id, json!({"status": "in_progress"})).await.unwrap();
    let fields = ["status", "holder", "closed_at", "close_reason", "blocked_by"];
    assert_eq!(
        json!(fields.map(|name| &card[name])),
        json!(["in_progress", "person", null, null, [first]])
    );
}

async fn unknown_values_outlast_an_edit(board: &Batteries) {
    let work = json!({"reviewer": "bob", "cost": "a lot"});
    let odd = with(bead("u-work", "Odd", &[]), json!({"metadata": {"planck_work": work}}));
    board.op(json!({"op": "import", "jsonl": jsonl(&[odd])})).await.unwrap();
    board.assign("u-work", Some("ann")).await.unwrap();
    let work = &board.card("u-work").await["work"];
    assert_eq!(
        json!([work["reviewer"], work["cost"], work["agent"]]),
        json!(["bob", "a lot", "ann"])
    );
}

async fn a_parent_waits_for_its_children(board: &Batteries) {
    let child = |id: &str, parent| json!({"id": id, "title": id, "dependencies": [{"depends_on_id": parent, "type": "parent-child"}]});
    let family = [
        with(bead("e", "Epic", &[]), json!({"issue_type": "epic"})),
        child("e.1", "e"),
        child("e.2", "e"),
        child("e.1.1", "e.1"),
        bead("e-next", "After the epic", &["e"]),
    ];
    board.op(json!({"op": "import", "jsonl": jsonl(&family)})).await.unwrap();
    let ready = async || {
        let mut ids = board.ready_ids().await;
        ids.retain(|id| id.starts_with('e'));
        ids.sort();
        ids
    };
    assert_eq!(ready().await, ["e.1.1", "e.2"]);
    assert_eq!(board.card("e").await["blocked_by"], json!(["e.1", "e.2"]));
    assert_has(&board.assign("e", None).await.unwrap_err(), "blocked by e.1, e.2");
    assert_has(&board.finish("e", lead()).await.unwrap_err(), "blocked by e.1, e.2");
    for target in ["e", "e-next"] {
        assert_has(
            &board.edit("e.1.1", json!({"depends_on": [target]})).await.unwrap_err(),
            "cycle",
        );
    }
    let outsider = board.add(json!({"title": "outside the family"})).await;
    board.edit("e.1.1", json!({"depends_on": [outsider]})).await.unwrap();
    assert_has(&board.edit(&outsider, json!({"depends_on": ["e"]})).await.unwrap_err(), "cycle");
    board.edit("e.1.1", json!({"depends_on": ["e.2"]})).await.unwrap();

    board.assign(&outsider, None).await.unwrap();
    board.edit(&outsider, json!({"status": "deferred"})).await.unwrap();
    board.finish(&outsider, lead()).await.unwrap();

    // A person may close a parent all the same.
    assert_eq!(board.edit("e.1", json!({"status": "closed"})).await.unwrap()["status"], "closed");
    board.finish("e.2", lead()).await.unwrap();
    assert_eq!(ready().await, ["e", "e.1.1"]);
    board.finish("e", lead()).await.unwrap();
}

async fn a_gate_is_no_work_but_holds_work_back(board: &Batteries) {
    let gate = with(bead("g-gate", "Approval", &[]), json!({"issue_type": "gate"}));
    let file = jsonl(&[gate, bead("g-task", "Release", &["g-gate"])]);
    for created in [2, 0] {
        assert_eq!(
            board.op(json!({"op": "import", "jsonl": file})).await.unwrap()["created"],
            created
        );
    }
    assert!(!board.ready_ids().await.iter().any(|id| id.starts_with("g-")));
}

async fn bad_input_changes_nothing(board: &Batteries) {
    let before = board.op(json!({"op": "export"})).await;
    for (draft, problem) in [
        (json!({"title": " \n"}), "1 to 255"),
        (json!({"title": "é".repeat(256)}), "1 to 255"),
        (json!({"title": "t", "priority": 5}), "0 (first) to 4"),
        (json!({"title": "t", "priority": -1}), "0 (first) to 4"),
        (json!({"title": "t", "description": "x".repeat(70_000)}), "64 KB"),
        (json!({"title": "t", "depends_on": ["planck-none"]}), "no bead `planck-none`"),
        (json!({"title": "t", "actor": "someone"}), "unknown field `actor`"),
    ] {
        assert_has(&board.fails("bd_create", draft).await, problem);
    }
    for id in ["", "planck-none", "../ready", "a?all=true", "a:close", "' OR 1=1 --"] {
        assert_has(&board.fails("bd_get", json!({"id": id})).await, "There is no bead");
    }
    assert_eq!(board.op(json!({"op": "export"})).await, before);
}

async fn one_of_32_claims_wins(project: &Project, board: Batteries) {
    let id = board.add(json!({"title": "contested"})).await;
    let processes = [board, project.batteries().await, project.batteries().await];
    let claim = async |number: usize| {
        let caller = with(lead(), json!({"session": format!("{number:016x}")}));
        processes[number % 3].call_as("bd_claim", json!({"id": id}), caller).await
    };
    let outcomes = join_all((0..32).map(claim)).await;
    let winners: Vec<_> = (0..32).filter(|number| outcomes[*number].is_ok()).collect();
    assert_eq!(winners.len(), 1, "{outcomes:#?}");
    let winner = format!("lead@{:016x}", winners[0]);
    for refusal in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        assert_has(refusal, &format!("already claimed by {winner}"));
    }
    assert_eq!(processes[1].card(&id).await["assignee"], winner);
}
