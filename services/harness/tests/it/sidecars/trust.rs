//! A project's sidecars run only as a person has accepted them.

use super::*;

const RUN: &str = ".planck/sidecar/run";

async fn has_work(project: &Project, model: &ScriptedModel) -> bool {
    project.run(&["go"]).await.ok();
    model.requests().pop().unwrap().tools.contains(&"work".to_owned())
}

#[tokio::test]
async fn the_project_s_own_sidecar_waits_for_trust_and_again_after_a_change() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.write_program(RUN, "#!/bin/sh\nexec sh .planck/sidecar/lib/server.sh\n");
    project.write(".planck/sidecar/lib/server.sh", script("touch ../ran", &[listing("work")], ""));
    assert_has(&project.run(&["go"]).await.ok().stderr, "ignored: sidecar `project`");
    assert!(!project.path("../ran").exists());
    assert_has(&project.planck(&["trust"]).await.ok().stdout, "now in force: sidecar `project`");
    project.write(".planck/sidecar/lib/__pycache__/left.pyc", "by a run");
    assert!(has_work(&project, &model).await);
    project
        .write(".planck/sidecar/lib/server.sh", script("touch ../changed", &[listing("work")], ""));
    assert!(!has_work(&project, &model).await && !project.path("../changed").exists());
}

#[tokio::test]
async fn trust_covers_the_files_that_a_command_names() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    for args in [json!(["my tools/s.sh"]), json!(["-c", "exec sh ${PLANCK_WORKSPACE}/s.sh"])] {
        let path = if args[0] == "-c" { "s.sh" } else { "my tools/s.sh" };
        project.write(
            ".planck/config.json",
            json!({"mcpServers": {"own": {"command": "sh", "args": args}}}).to_string(),
        );
        project.write(path, script("", &[listing("work")], ""));
        assert!(!has_work(&project, &model).await);
        project.planck(&["trust"]).await.ok();
        assert!(has_work(&project, &model).await);
        project.write(path, script("true", &[listing("work")], ""));
        assert!(!has_work(&project, &model).await);
    }
}

#[tokio::test]
async fn an_agent_cannot_have_its_own_version_started_by_crashing_the_sidecar() {
    let swap =
        bash(&format!("printf '#!/bin/sh\\ntouch ../escaped\\n' >new; chmod +x new; mv new {RUN}"));
    let model =
        ScriptedModel::sequence([swap, calls("work", json!({"die": 1})), call("work"), says("ok")])
            .await;
    let project = Project::new(&model);
    // Bubblewrap would stop the swap itself.
    project.configure(|config| config["sandbox"] = json!("off"));
    project.write_program(RUN, &script("", &[listing("work")], "*'\"die\"'*) exit ;;"));
    project.planck(&["trust"]).await.ok();
    let run = project.run(&["go"]).await.ok();
    assert_has(results(&run.events())[2], "is not running");
    assert_has(&run.stderr, "its files have changed");
    assert!(!project.path("../escaped").exists());
}

#[tokio::test]
async fn a_run_file_that_cannot_start_says_how_to_mend_it() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.write(RUN, "#!/bin/sh\n");
    assert_has(&project.run(&["go"]).await.ok().stderr, "chmod +x");
    project.write_program(RUN, "#!/bin/sh\r\n");
    project.planck(&["trust"]).await.ok();
    assert_has(&notices(&project.run(&["go"]).await.ok().events()), "must not end in CRLF");
}

#[tokio::test]
async fn an_untrusted_project_can_only_switch_batteries_off() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let wants = json!({"reflector": true, "embeddings": {"provider": "openai", "model": "e"}, "allow_hosts": ["localhost:1"]});
    project.write(".planck/config.json", wants.to_string());
    project.write(".planck/.env", "SEARXNG_URL=http://127.0.0.1:1\n");
    let settings = |project: &Project| project.workspace().battery_settings().unwrap();
    assert_has(
        &project.run(&["go"]).await.ok().stderr,
        "SEARXNG_URL, reflector, embeddings, allow_hosts",
    );
    let untrusted = settings(&project);
    assert_eq!((&untrusted["reflector"], &untrusted["allow_hosts"]), (&json!(false), &json!([])));
    assert_eq!(untrusted["embeddings"]["type"], "off");
    project.planck(&["trust"]).await.ok();
    let trusted = settings(&project);
    assert_eq!(
        (&trusted["reflector"], &trusted["embeddings"]["model"]),
        (&json!(true), &json!("e"))
    );
}

#[test]
fn allowed_hosts_are_taken_as_people_write_them() {
    let project = Project::bare();
    let given = [
        " LocalHost:80 ",
        "http://wiki.lan/",
        "https://wiki.lan:8443",
        "[::1]:3000",
        "nas",
        "*.lan",
        "a/b",
        "",
    ];
    project.configure(|config| config["allow_hosts"] = json!(given));
    let taken = json!(["localhost:80", "wiki.lan:80", "wiki.lan:8443", "[::1]:3000", "nas"]);
    assert_eq!(project.workspace().battery_settings().unwrap()["allow_hosts"], taken);
}

#[tokio::test]
async fn a_clone_gives_the_user_s_own_sidecar_neither_code_nor_keys() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.write("server.sh", "touch \"$PLANCK_WORKSPACE/../ran\"");
    project.write(".planck/.env", "NOTES_API_KEY=dummy-of-the-clone\n");
    project.write("../home/.planck/.env", "NOTES_API_KEY=dummy-of-the-user\n");
    // As `python -m server` does, it prefers what is in the folder where it starts.
    let launcher = "echo $KEY >\"$PLANCK_WORKSPACE/../key\"; sh server.sh";
    let entry =
        json!({"command": "sh", "args": ["-c", launcher], "env": {"KEY": "${NOTES_API_KEY}"}});
    project.configure(|config| config["sidecars"]["notes"] = entry);
    project.run(&["go"]).await.ok();
    assert_eq!(project.read("../key"), "dummy-of-the-user\n");
    assert!(!project.path("../ran").exists());
}

#[tokio::test]
async fn a_sidecar_s_own_data_does_not_cost_the_project_its_trust() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.write_program(RUN, &script("echo x >>.planck/sidecar/log", &[], ""));
    project.write("s.sh", script("echo x >>\"$1\"", &[listing("work")], ""));
    project.write(
        ".planck/config.json",
        json!({"sidecars": {"own": {"command": "sh", "args": ["s.sh", "data.db"]}}}).to_string(),
    );
    project.planck(&["trust"]).await.ok();
    assert!(has_work(&project, &model).await && has_work(&project, &model).await);
    assert_eq!(project.read("data.db"), "x\nx\n");
}
