//! The store of the third version, from before checkpoints and schedules.

use super::*;

/// It has a delegation, an edited prompt, an attachment, a summary and an erased session. Its
/// process was killed with an approval open and a prompt queued.
#[tokio::test]
async fn a_store_of_the_third_version_opens_whole_and_carries_on() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.load_store(include_str!("../../stores/3.sql")).await;
    project.configure(|config| {
        config["default_model"] = json!("chat");
        config["permissions"]["bash"] = json!("ask");
    });
    let shown: Value = include_str!("../../stores/3.json").parse().unwrap();
    let server = project.serve().await;
    for (route, then) in shown.as_object().unwrap() {
        assert_covers(&server.get(route).await, then, route);
    }

    let id_of = |index: usize| shown["/api/sessions"][index]["id"].as_str().unwrap();
    let mut waiting = server.rejoin(id_of(0), None).await;
    let approval = waiting.detail().await["approvals"][0]["id"].as_str().unwrap().to_owned();
    waiting.post(&format!("/approvals/{approval}"), json!({"decision": "allow"})).await;
    waiting.through("idle").await;
    let request = model.requests().pop().unwrap();
    assert_has(request.last_result(), "counted");
    assert_eq!(request.last_user(), "A queued prompt");

    server.rejoin(id_of(1), None).await.ask("And now?").await;
    let request = model.requests().pop().unwrap();
    assert!(request.mentions("The menu was written and checked.") && !request.mentions("misspelt"));
    assert_eq!(model.rejections(), [""; 0]);
}
