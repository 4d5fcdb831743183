//! Twenty beads, with the server killed at every step between `bd_done` and a closed card.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::proofs::concerns;
use super::*;

const PARTS: usize = 20;
/// Where a check stops to be killed, and the condition that holds there.
const STOPS: [(&str, &str); 4] = [
    ("on-the-work", "[ $PLANCK_BEAD = $ID3 ] && [ -e parts/part3 ]"),
    ("without-the-work", "[ $PLANCK_BEAD = $ID6 ] && [ -e parts/part3 ] && [ ! -e parts/part6 ]"),
    ("with-the-old-tests", "[ -e parts/part9 ] && ! grep -q part9 tests/log.txt"),
    (
        "in-the-queue",
        "[ $PLANCK_BEAD = $ID1 ] && [ -e parts/part12 ] && grep -q part12 tests/log.txt",
    ),
];
const IN_REVIEW: &str = "part15";
const IN_AN_OUTAGE: &str = "part20";
/// The server's clock cannot be moved, so the stored pause is moved an hour back.
const AN_HOUR_PASSES: &str = "UPDATE log SET body = replace(body, old, \
    strftime('%Y-%m-%dT%H:%M:%SZ', old, '-1 hour')) FROM (SELECT atom AS old FROM log, \
    json_tree(log.body) WHERE instr(log.body, 'outage_seen') AND kind != 'events' AND key = 'until') \
    WHERE instr(body, 'outage_seen') AND kind != 'events'";

/// Part 9 and part 12 also extend a file of the tests.
fn builder(request: &Request) -> Reply {
    let (id, part) = bead_of(request);
    let mut script = format!("mkdir -p parts; echo ok > parts/{part}");
    if ["part9", "part12"].contains(&part) {
        script += &format!("; grep {part} tests/log.txt || echo {part} >> tests/log.txt");
    }
    if is_through(request) {
        says("Done.")
    } else {
        bash(&script).and_calls("bd_done", json!({"id": id}))
    }
}

/// Each waits for the one three before it. All but two share one check.
async fn add_parts(yard: &Yard) -> Vec<String> {
    let mut ids = Vec::<String>::new();
    for part in 1..=PARTS {
        let check = &format!("sh tests/run.sh {}", if [1, 6].contains(&part) { part } else { 0 });
        let after: Vec<_> = part.checked_sub(4).map(|earlier| &ids[earlier]).into_iter().collect();
        ids.push(yard.checked(&format!("part{part}"), check, &after).await);
    }
    let signals = yard.signals();
    let stop = |(name, when)| format!("{when} && mkdir {signals}/{name} && sleep 600\n");
    let names = ids.iter().zip(1..).map(|(id, part)| format!("ID{part}={id}\n"));
    let script: String = names.chain(STOPS.map(stop)).collect();
    yard.project.write("tests/run.sh", script + "! grep -rv ok parts && [ -e parts ]\n");
    yard.project.write("tests/log.txt", "");
    yard.commit().await;
    ids
}

#[tokio::test]
async fn twenty_beads_land_once_each_through_a_kill_at_every_step_and_an_hours_outage() {
    let flags = [(); 3].map(|()| Arc::new(AtomicBool::new(false)));
    let ([has_stalled, is_down, is_back], [stalled, down, back]) = (flags.clone(), flags);
    let model = ScriptedModel::serve(move |request| match &*request.model {
        "reviewer"
            if request.mentions(&format!(": {IN_REVIEW}\n"))
                && !stalled.swap(true, Ordering::SeqCst) =>
        {
            says("Reading").stalls()
        }
        "reviewer" if request.replies() == 0 => calls("submit_review", json!({})),
        "reviewer" => says("Reviewed."),
        _ if bead_of(request).1 != IN_AN_OUTAGE || back.load(Ordering::SeqCst) => builder(request),
        _ if down.load(Ordering::SeqCst) => {
            fails(429, json!({"error": {"message": "rate limit"}})).header("retry-after", "3600")
        }
        _ => says("Waiting for the kills to end").stalls(),
    })
    .await;
    let team =
        [member("lead", &[]), member("builder", &["bash", "bd_done"]), member("reviewer", &[])];
    let yard = Yard::committed(Project::new(&model).with_team(&team)).await;
    yard.settings(json!({"workers": 3, "tries": 1, "parallel_checks": 4}));
    let ids = add_parts(&yard).await;

    let mut server = yard.project.serve().await;
    let session = server.chat().await.id;
    server.rejoin(&session, None).await.post("/autopilot", switch(true)).await;
    let branch = || std::fs::read(yard.project.path(&format!(".git/refs/heads/{BRANCH}"))).unwrap();
    let start = branch();
    let mut moments: Vec<Box<dyn Fn() -> bool>> = vec![
        // The branch has moved, and most likely no card of that batch is closed yet.
        Box::new(move || branch() != start),
        Box::new(|| has_stalled.load(Ordering::SeqCst)),
    ];
    for (name, _) in STOPS {
        let signal = yard.project.path(&format!("../signals/{name}"));
        moments.push(Box::new(move || signal.exists()));
    }
    while !moments.is_empty() {
        until(async || moments.iter().any(|has_come| has_come())).await;
        moments.retain(|has_come| !has_come());
        server.kill().await;
        is_down.store(moments.is_empty(), Ordering::SeqCst);
        server = yard.project.serve().await;
    }

    until(async || !server.get("/api/autopilot").await["paused"].is_null()).await;
    server.kill().await;
    is_back.store(true, Ordering::SeqCst);
    yard.project.execute(AN_HOUR_PASSES).await;
    let server = yard.project.serve().await;
    let stopped =
        server.rejoin(&session, Some(0)).await.through("autopilot_stopped").await.pop().unwrap();
    assert_eq!(stopped["complete"], true, "{stopped}");

    let mut landed = yard.landed().await;
    landed.sort_by_key(|title| title["part".len()..].parse::<usize>().unwrap());
    assert_eq!(landed, Vec::from_iter((1..=PARTS).map(|part| format!("part{part}"))));
    let commits = yard.sh(&format!("git rev-list main..{BRANCH}")).await;
    for id in &ids {
        let card = yard.card(id).await;
        let proof = &card["work"]["proof"];
        assert_eq!((&card["status"], concerns(proof)), (&json!("closed"), vec![]), "{card}");
        assert!(
            proof["level"] != "unchecked" && proof["commit"] == card["work"]["commit"],
            "{card}"
        );
        assert_has(&commits, proof["commit"].as_str().unwrap());
    }
    assert_eq!(yard.sh("git status --porcelain; git branch -l 'autopilot/*'").await, "");
    yard.assert_tidy().await;
}
