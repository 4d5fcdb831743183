//! A whole team at work on a repository.

use crate::support::*;

const TEST: &str = ". ./add.sh; [ \"$(add 2 3)\" = 5 ] && echo PASS || { echo FAIL; exit 1; }\n";

fn script(request: &Request) -> Reply {
    let name = request.system.split("Your name is ").nth(1).unwrap().split('.').next().unwrap();
    let last = request.last_result();
    let reply = match (name, request.replies()) {
        ("orchestrator", 0) => ask("planner", "Plan a fix for add.sh."),
        ("orchestrator", 1) => ask("builder", last),
        ("orchestrator", 2) => ask("reviewer", last),
        ("orchestrator", _) => says(&format!("Fixed. {last}")),
        ("planner", 0) => {
            calls("grep", json!({"pattern": "add"})).and_calls("read", json!({"path": "add.sh"}))
        }
        ("planner", _) => says("Replace - with + in add.sh, then run sh test.sh."),
        ("builder", 0) => bash("sh test.sh"),
        ("builder", 1) if last.contains("FAIL") => calls(
            "edit",
            json!({"path": "add.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"}),
        )
        .and_calls("bash", json!({"command": "sh test.sh"})),
        ("builder", _) => says(&format!("The tests say {}", last.trim())),
        ("reviewer", 0) => bash("git diff"),
        _ if last.contains("+add() { echo $(($1 + $2)); }") && request.mentions("say PASS") => {
            says("Approved")
        }
        _ => says("Changes needed"),
    };
    reply.thinking("One step at a time.")
}

async fn fix_the_repository(project: &Project, model: &ScriptedModel) {
    project.write("add.sh", "add() { echo $(($1 - $2)); }\n");
    project.write("test.sh", TEST);
    let commit = "git init -q && git add add.sh test.sh && git -c user.name=t -c user.email=t@example.org commit -qm start";
    assert!(project.program("sh", &["-c", commit]).status().await.unwrap().success());

    let run = project.planck(&["run", "--team", "dev-team", "Make the tests pass."]).await.ok();
    assert_eq!(run.stdout, "Fixed. Approved\n");
    assert_has(&run.stderr, "[builder] edit add.sh");
    assert_eq!(project.read("add.sh"), "add() { echo $(($1 + $2)); }\n");
    assert_eq!(model.rejections(), [""; 0]);
    let requests = model.requests();
    assert_eq!(requests.len(), 11);
    for (index, request) in requests.iter().enumerate() {
        let previous = requests[..index].iter().rfind(|earlier| earlier.system == request.system);
        assert!(previous.map_or(request.replies() == 0, |previous| request.extends(previous)));
    }
}

#[tokio::test]
async fn the_bundled_team_runs_on_whichever_model_is_configured() {
    for name in PROTOCOLS {
        let model = ScriptedModel::serve(script).await;
        fix_the_repository(&Project::new(&model).with_env("PLANCK_DEFAULT_MODEL", name), &model)
            .await;
    }
}

#[tokio::test]
async fn four_agents_on_different_protocols_plan_edit_test_and_review() {
    let model = ScriptedModel::serve(script).await;
    let project = Project::new(&model);
    let mut team: Value =
        serde_json::from_str(include_str!("../../../../crates/config/teams/dev-team/TEAM.json"))
            .unwrap();
    for (member, model) in team["members"].as_array_mut().unwrap().iter_mut().zip(PROTOCOLS) {
        member["model_id"] = json!(model);
        member["system_prompt"] = json!("Do your part.");
    }
    project.write(".planck/teams/dev-team/TEAM.json", team.to_string());
    fix_the_repository(&project, &model).await;
    assert_eq!(PROTOCOLS.map(|name| model.requests_for(name).len()), [4, 2, 3, 2]);
}
