//! The workbench as a process of its own.

use std::os::unix::fs::symlink;

use super::*;

#[tokio::test]
async fn commands_get_the_proxy_and_its_authority_and_no_secret() {
    let (mut stack, api) = (Stack::new().await, Echo::start().await);
    let (_workbench, host) = (stack.start("workbench").await, api.named("api.example.test"));
    stack.set_variable("API_TOKEN", SECRET);
    stack.stage.set("credentials", json!([{"host": host, "secret": "API_TOKEN"}]));
    let [variables, authority] =
        stack.stage.shell(["env | tee variables", "head -1 \"$SSL_CERT_FILE\""]).await;
    assert_has(&variables, "HTTPS_PROXY=http://[secret:AGENT_VAULT_TOKEN]:planck-");
    assert_has(&variables, &format!("HOME={}", stack.folder("home").display()));
    assert_has(&variables, &format!("SSL_CERT_FILE={}", stack.folder("shared").display()));
    assert_has(&authority, "BEGIN CERTIFICATE");
    let unmasked = stack.project().read("variables");
    assert!(
        [SECRET, SIDECAR_TOKEN, PASSWORD].iter().all(|it| !unmasked.contains(it)),
        "{unmasked}"
    );
}

#[tokio::test]
async fn skills_spilled_output_and_proposals_work_and_the_copy_of_planck_has_no_keys() {
    let stack = Stack::new().await;
    let (_workbench, project) = (stack.start("workbench").await, stack.project());
    project.write("../home/.planck/skills/tea/steps.txt", "Boil water.");
    project.write(".planck/.env", format!("OTHER_API_KEY={SECRET}"));
    project.write(".planck/commands/a/COMMAND.md", "Go.");
    let server = project.serve().await;
    let [skill, private, proposed, long] = play_on(
        &server,
        [
            read(project.home().join(".planck/skills/tea/steps.txt").to_str().unwrap()),
            read(project.home().join(".planck/config.json").to_str().unwrap()),
            write(".planck/commands/b/COMMAND.md", "Stop."),
            sh("seq 100000"),
        ],
    )
    .await;
    assert_has(&skill, "Boil water.");
    assert_has(&private, "is Planck's own");
    assert_has(&proposed, "Proposed as");
    let scratch = stack.folder("tmp").display().to_string();
    let spilled = long.split_whitespace().find(|word| word.starts_with(&scratch)).unwrap();
    let [whole] = play_on(&server, [read(spilled.trim_end_matches([']', '.', ',']))]).await;
    assert_has(&whole, "1\t1\n2\t2\n3\t3\n");
    assert!(stack.folder("shared/project/commands/a/COMMAND.md").exists());
    assert!(!stack.folder("shared/project/.env").exists());
}

#[tokio::test]
async fn each_harness_has_its_own_commands_which_end_with_it() {
    let stack = Stack::new().await;
    let (_workbench, server) = (stack.start("workbench").await, stack.project().serve().await);
    let linger = |name: &str| sh(&format!("sleep 600 >/dev/null 2>&1 & echo $! >{name}"));
    play_on(&server, [linger("first")]).await;
    stack.stage.play([linger("second")]).await;
    let [first, second] = ["first", "second"].map(|name| stack.project().read(name));
    until(async || !is_alive(&second)).await;
    assert!(is_alive(&first));

    server.kill().await;
    until(async || !is_alive(&first)).await;
}

#[tokio::test]
async fn while_it_is_down_the_chat_goes_on_and_then_it_is_found_again() {
    let stack = Stack::new().await;
    let server = stack.project().serve().await;
    for note in ["", "its container was restarted"] {
        let [down] = play_on(&server, [sh("echo ran")]).await;
        assert_has(&down, "its container is stopped; start the stack's `workbench`");
        let workbench = stack.start("workbench").await;
        let [up] = play_on(&server, [sh("echo ran $PPID >pid; echo ran")]).await;
        assert_has(&up, "ran\n");
        assert_has(&up, note);

        stop(workbench).await;
        assert!(!stack.is_healthy("workbench").await);
        // The engine would end it with the container.
        let pid = stack.project().read("pid")["ran ".len()..].trim().to_owned();
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::TERM).unwrap();
        let sandbox = async || server.get("/api/health").await.to_string();
        until(async || sandbox().await.contains("its container is stopped")).await;
    }
}

#[tokio::test]
async fn a_link_in_place_of_its_socket_is_not_followed() {
    let stack = Stack::new().await;
    let (mut workbench, _sidecar) = (stack.start("workbench").await, stack.start("sidecar").await);
    let (socket, link) = (stack.folder("workbench/socket"), stack.folder("workbench/link"));
    symlink(stack.folder("sidecar/socket"), &link).unwrap();
    std::fs::rename(link, socket).unwrap();
    let probe = stack.project().planck(&["stack", "health", "workbench"]).await.exited(1);
    assert_has(&probe.stderr, "its socket has been replaced");

    assert!(!eventually(workbench.wait()).await.unwrap().success());
    let _restarted = stack.start("workbench").await;
    assert_eq!(stack.stage.shell(["echo ran"]).await, ["ran\n"]);
}

#[tokio::test]
async fn one_that_is_in_no_container_is_said_to_guard_nothing_and_bash_asks() {
    let stack = Stack::new().await;
    let _services = (stack.start("workbench").await, stack.start("sidecar").await);
    stack.stage.set("permissions", json!({}));
    let found = findings(stack.project(), 1).await;
    assert_has(
        &found,
        ".planck is not guarded, so `bash` asks for approval; run install_docker.sh",
    );
    for promise in ["secrets", "writes", ".planck", "processes", "network", "API"] {
        assert_has(&found, &format!("warning {promise}: "));
    }
    let [refused] = stack.stage.shell(["touch ran"]).await;
    assert_has(&refused, "does not guard");
    assert!(!stack.project().path("ran").exists());
}

#[tokio::test]
async fn agents_are_told_of_the_container_whatever_sandbox_and_allow_hosts_say() {
    let stack = Stack::new().await;
    stack.stage.set("sandbox", json!("off"));
    stack.stage.set("allow_hosts", json!(["10.1.2.3:8080"]));
    stack.stage.play([]).await;
    let told = &stack.stage.model.requests()[0].system;
    assert_has(told, "Commands may write only to");
    assert_has(told, "proxy reaches public hosts; there is no SSH");
}
