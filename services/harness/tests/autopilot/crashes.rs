//! Whole boards, through crashes and beside other processes.

use std::collections::HashSet;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const TEST: &str = "! grep -rv ok parts && [ \"$(grep -cv '^part' shared.txt)\" = 0 ]\n";
const FAILS_AT_FIRST: usize = 6;
/// It comes after the conflict and the failing check.
const KILLED: usize = 10;

fn needs(part: usize) -> Vec<usize> {
    [4, 5].iter().filter(|back| part > **back).map(|back| part - back).collect()
}

fn builder(request: &Request) -> Reply {
    let (last, part) = (request.last_result(), bead_of(request).1);
    let (number, path) = (part["part".len()..].parse::<usize>().unwrap(), format!("parts/{part}"));
    match number {
        _ if is_through(request) => says("Done."),
        _ if last.contains("conflicts with yours") => done(request),
        _ if last.contains("markers are left") => writes(request, "shared.txt", "part1\npart2\n"),
        1 | 2 => calls("write", json!({"path": "shared.txt", "content": format!("{part}\n")}))
            .and_calls("write", json!({"path": path, "content": "ok\n"}))
            .and_calls("bd_done", json!({"id": bead_of(request).0})),
        FAILS_AT_FIRST if request.replies() == 0 => writes(request, &path, "bad\n"),
        _ => writes(request, &path, "ok\n"),
    }
}

/// Gives their ids, by number from 1.
async fn twenty_parts(yard: &Yard) -> Vec<String> {
    let mut ids = vec![String::new()];
    for part in 1..=20 {
        let present =
            needs(part).into_iter().chain([part]).map(|it| format!(" && test -s parts/part{it}"));
        let mut check = format!("sh test.sh{}", present.collect::<String>());
        if part == KILLED {
            check += &format!(" && cd {}", yard.signals());
            check += " && { [ -e checking ] || { echo >checking; sleep 600; }; }";
        }
        let after: Vec<_> = needs(part).into_iter().map(|it| ids[it].clone()).collect();
        ids.push(
            yard.add(json!({"title": format!("part{part}"), "check": check, "depends_on": after}))
                .await,
        );
    }
    ids
}

#[tokio::test]
async fn four_workers_clear_twenty_beads_through_a_failing_check_a_conflict_and_a_kill() {
    let all_four = Gate::default();
    let gate = all_four.clone();
    let model = ScriptedModel::serve(move |request| builder(request).after(&gate)).await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("test.sh", TEST);
    yard.project.write("shared.txt", "");
    yard.commit().await;
    yard.settings(json!({"workers": 4}));
    let (ids, start) = (twenty_parts(&yard).await, yard.sh("git rev-parse main").await);

    let server = yard.project.serve().await;
    let chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 4).await;
    all_four.open();
    yard.project.written("../signals/checking").await;
    let session = chat.id.clone();
    server.kill().await;

    let server = yard.project.serve().await;
    let events = server.rejoin(&session, Some(0)).await.through("idle").await;
    assert_eq!(only(&events, "autopilot_stopped")["complete"], true);
    assert_has(&only(&events, "autopilot_stopped")["report"], "It closed 20 beads");
    assert_eq!(named(&events, "worker_spawned").len(), 4);
    let results = named(&events, "tool_end");
    let with =
        |text| results.iter().filter(|it| it["result"].as_str().unwrap().contains(text)).count();
    assert_eq!(["conflicts with yours", "markers are left", "The check failed"].map(with), [1; 3]);
    assert!(with("Planck was restarted") >= 1);

    let (landed, released) = (yard.landed().await, named(&events, "bead_released"));
    assert_eq!([landed.len(), released.len(), named(&events, "bead_assigned").len()], [20; 3]);
    let place = |part: usize| landed.iter().position(|it| *it == format!("part{part}")).unwrap();
    for (part, id) in ids.iter().enumerate().skip(1) {
        assert!(needs(part).into_iter().all(|needed| place(needed) < place(part)), "{landed:?}");
        assert!(released.iter().any(|it| it["bead"] == *id && it["outcome"] == "closed"));
        assert_eq!(yard.card(id).await["status"], "closed");
    }
    assert!(!yard.sh(&format!("git log -p {BRANCH}")).await.contains("<<<<<<<"));
    assert_eq!(
        yard.sh("git rev-parse main; git status --porcelain; git branch -l 'autopilot/*'").await,
        start
    );
    yard.assert_tidy().await;
    let passing = format!("git checkout -q {BRANCH}; sh test.sh; cat shared.txt; ls parts | wc -l");
    assert_eq!(yard.sh(&passing).await.replace(' ', ""), "part1\npart2\n20\n");
    // A request of the lead's, or one with an earlier bead in it, would have been rejected.
    assert_eq!(model.rejections(), [""; 0]);
}

async fn assert_each_landed_once(yard: &Yard, ids: &[String]) {
    let landed = yard.landed().await;
    assert_eq!(
        [landed.len(), landed.iter().collect::<HashSet<_>>().len()],
        [ids.len(); 2],
        "{landed:?}"
    );
    for id in ids {
        let card = yard.card(id).await;
        assert_eq!(
            (&card["status"], &card["work"]["diff_summary"]),
            (&json!("closed"), &json!("1 file, +1 -0"))
        );
    }
    yard.assert_tidy().await;
}

async fn independent(yard: &Yard, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    for number in 0..count {
        let title = format!("file{number}");
        ids.push(yard.add(json!({"title": title, "check": format!("test -s {title}")})).await);
    }
    ids
}

#[tokio::test]
async fn a_run_killed_again_and_again_is_carried_on_by_its_session_or_by_a_new_one() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let (ids, mut session) = (independent(&yard, 10).await, String::new());
    let moments =
        ["worker_spawned", "tool_end", "turn_end", "bead_assigned", "tool_start", "bead_released"];
    for (round, moment) in moments.iter().enumerate() {
        let resumed = if round % 2 == 1 { vec!["--session", &session] } else { vec![] };
        let args = [&["run", "--json", "--autopilot"], &resumed[..]].concat();
        let mut child = yard.project.command(&args).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        while let Some(line) = eventually(lines.next_line()).await.unwrap() {
            let event: Value = serde_json::from_str(&line).unwrap();
            event["session_id"].as_str().into_iter().for_each(|id| session = id.to_owned());
            if event["event"] == *moment {
                break;
            }
        }
        child.kill().await.unwrap();
    }
    yard.fly().await.ok();
    assert_each_landed_once(&yard, &ids).await;
}

#[tokio::test]
async fn two_processes_share_a_board_and_a_branch() {
    let both = Gate::default();
    let gate = both.clone();
    let model = ScriptedModel::serve(move |request| diligent(request).after(&gate)).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 2}));
    let ids = independent(&yard, 8).await;
    let open = async {
        model.wait_for("claude", 4).await;
        both.open();
    };
    let run = || yard.project.run(&["--autopilot"]);
    let (first, second, ()) = tokio::join!(run(), run(), open);
    let taken = [first.ok(), second.ok()].map(|run| named(&run.events(), "bead_assigned").len());
    assert!(taken[0] + taken[1] == 8 && taken.iter().all(|count| *count >= 2), "{taken:?}");
    assert_each_landed_once(&yard, &ids).await;
}
