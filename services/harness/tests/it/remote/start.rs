//! The order in which the stack comes up, and the machine that it runs on.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn the_harness_listens_only_once_the_vault_is_its_own_and_sign_up_is_closed() {
    let stack = Stack::new().await;
    let server = stack.project().serve().await;
    let stranger = json!({"email": "other@example.test", "password": "dummy-password"});
    assert_eq!(stack.vault.ask("", Method::POST, "auth/register", stranger).await.0, 403);

    let port = server.link.port().unwrap().to_string();
    stack.project().planck(&["stack", "health", "harness", "--port", &port]).await.ok();
}

#[tokio::test]
async fn the_workbench_takes_no_call_while_the_vault_is_another_s() {
    let stack = Stack::new().await;
    let _workbench = stack.start("workbench").await;
    let stranger = json!({"email": "other@example.test", "password": "dummy-password"});
    assert!(
        stack.vault.ask("", Method::POST, "auth/register", stranger).await.1["token"].is_string()
    );

    let [refused] = stack.stage.shell(["touch ran"]).await;
    assert_has(&refused, "takes no call until the vault is Planck's");
    assert!(!stack.project().path("ran").exists());
}

#[tokio::test]
async fn a_vault_that_is_down_stops_the_first_call_ever_and_no_later_one() {
    let mut stack = Stack::new().await;
    let (_workbench, up) = (stack.start("workbench").await, stack.vault.url.clone());
    let no_vault = Echo::start().await;
    let down = format!("http://{}", no_vault.named("127.0.0.1"));
    for (url, expected) in [(&down, "takes no call"), (&up, "ran\n"), (&down, "ran\n")] {
        stack.set_variable("AGENT_VAULT_URL", url);
        assert_has(&stack.stage.shell(["echo ran"]).await[0], expected);
    }
}

#[tokio::test]
async fn a_provider_on_loopback_is_the_machine_s_and_is_not_sent_through_the_vault() {
    let mut stack = Stack::new().await;
    stack.set_variable("PLANCK_STACK_HOST", "localhost");
    stack.set_variable("ANTHROPIC_API_KEY", SECRET);
    let provider = json!({"type": "anthropic", "base_url": stack.stage.model.url()});
    stack.project().configure(|config| config["providers"]["anthropic"] = provider);
    stack.stage.play([]).await;
    let headers = stack.stage.model.requests().pop().unwrap().headers;
    assert_has(headers["host"].to_str().unwrap(), "localhost:");
    assert_eq!(headers["x-api-key"], SECRET);

    let (server, no_model) = (stack.project().serve().await, Echo::start().await);
    let address = format!("http://{}", no_model.named("127.0.0.1"));
    let provider = json!({"type": "anthropic", "base_url": address, "retries": 0});
    stack.project().configure(|config| config["providers"]["anthropic"] = provider);
    let events = server.chat().await.ask("hello").await;
    assert_has(&only(&events, "error")["reason"], "Planck is in a container and asks localhost");
}
