//! An agent proposes a team, skill or command, and a person decides.

use reqwest::Method;

use super::*;

const TEAM: &str = ".planck/teams/crew/TEAM.json";
const SKILL: &str = ".planck/skills/déploy/SKILL.md";

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!(["edit", {"path": path, "old_string": old, "new_string": new}])
}

#[tokio::test]
async fn a_change_to_its_own_team_has_no_effect_until_it_is_accepted_even_with_yes() {
    let mut stage = Stage::new("auto").await;
    stage.project = stage.project.with_team(&[member("lead", &["edit"])]);
    stage
        .project
        .write(TEAM, format!("\u{feff}{}", stage.project.read(TEAM).replace('\n', "\r\n")));
    let has_bash = async || {
        stage.play([]).await;
        stage.model.requests().pop().unwrap().tools.contains(&"bash".to_owned())
    };
    let script =
        json!([edit(TEAM, "\"edit\"", "\"edit\", \"bash\""), edit(TEAM, "Crew", "Équipe")]);
    let run = stage.project.run(&["--yes", &script.to_string()]).await.ok();
    assert_has(
        &named(&run.events(), "notice")[0]["text"],
        "lead proposes a change to .planck/teams/crew/TEAM.json",
    );
    assert!(!has_bash().await);

    let [first, last] =
        results(&run.events()).map(|result| result["Proposed as ".len()..][..16].to_owned());
    let listed = stage.project.planck(&["proposals"]).await.ok().stdout;
    for line in [
        &*format!("Proposal {last}, from lead"),
        "-  \"name\": \"Crew\",\n+  \"name\": \"Équipe\",",
        "+        \"edit\", \"bash\"",
    ] {
        assert_has(&listed, line);
    }
    // What was shown earlier is not what would be written now.
    assert_has(
        &stage.project.planck(&["proposals", "accept", &first]).await.exited(2).stderr,
        "no proposal",
    );
    stage.project.planck(&["proposals", "accept", &last]).await.ok();
    assert!(has_bash().await);
    assert_has(&stage.project.read(TEAM), "\u{feff}{\r\n  \"name\": \"Équipe\",\r\n");
    assert_has(&stage.project.planck(&["proposals"]).await.ok().stdout, "No proposal");
}

#[tokio::test]
async fn over_the_api_one_is_accepted_rejected_or_refused_because_the_file_has_changed() {
    let stage = Stage::new("auto").await;
    let server = stage.project.serve().await;
    let paths = [".planck/commands/a/COMMAND.md", ".planck/commands/b/COMMAND.md", SKILL];
    play_on(&server, paths.map(|path| write(path, "Ship it.\n"))).await;
    let waiting = server.get("/api/proposals").await;
    let route = |path: &str| {
        let proposal =
            waiting.as_array().unwrap().iter().find(|proposal| proposal["path"] == path).unwrap();
        assert_eq!(
            proposal["diff"],
            format!("--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+Ship it.\n")
        );
        format!("/api/proposals/{}", proposal["id"].as_str().unwrap())
    };
    stage.project.write(paths[0], "The user's");
    assert_eq!(server.send(Method::POST, &(route(paths[0]) + "/accept"), Value::Null).await.0, 409);
    server.ok(Method::DELETE, &route(paths[1]), Value::Null).await;
    server.ok(Method::POST, &(route(SKILL) + "/accept"), Value::Null).await;
    assert_eq!(
        (stage.project.read(paths[0]), stage.project.path(paths[1]).exists()),
        ("The user's".to_owned(), false)
    );
    assert_has(&play_on(&server, [json!(["load_skill", {"name": "déploy"}])]).await[0], "Ship it.");
    assert_eq!(server.get("/api/proposals").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn what_a_person_could_not_review_is_not_proposed() {
    let stage = Stage::new("auto").await;
    stage.link(".planck/skills/hooks", "../../.git/hooks");
    let cases = [
        (write(".planck/skills/hooks/pre-commit", "x"), "is a link"),
        (write(SKILL, "Safe\u{1b}[2K"), "invisible"),
        (write(SKILL, "Safe\u{e0041}"), "invisible"),
        (write(SKILL, &"x".repeat(100_001)), "100 KB"),
        (write(TEAM, "{}"), "missing field `members`"),
        (write(TEAM, "{\"name\": }"), "TEAM.json:1:10"),
        (write(".planck/skills/../config.json", "{}"), "Planck's own"),
        (edit(SKILL, "old", "new"), "write the whole file"),
    ];
    let server = stage.project.serve().await;
    for (result, (_, problem)) in
        play_on(&server, cases.clone().map(|(call, _)| call)).await.iter().zip(cases)
    {
        assert_has(result, problem);
    }
    assert_eq!(server.get("/api/proposals").await, json!([]));
}
