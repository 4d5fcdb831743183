//! `planck database copy`.

use std::path::PathBuf;

use reqwest::Method;

use super::contract::{ODD, USAGE, mirror, set_prices};
use super::*;

const COPY: [&str; 2] = ["database", "copy"];

fn file(project: &Project) -> PathBuf {
    project.workspace().state_dir().join("planck.db")
}

fn bytes(project: &Project) -> [Option<Vec<u8>>; 2] {
    ["db", "db-wal"].map(|ending| std::fs::read(file(project).with_extension(ending)).ok())
}

async fn all_that_is_shown(server: &Server) -> Vec<Value> {
    let mut shown = vec![server.get("/api/sessions").await, server.get(USAGE).await["rows"].take()];
    for session in shown[0].as_array().unwrap().clone() {
        let id = session["id"].as_str().unwrap();
        shown.push(server.get(&format!("/api/sessions/{id}/snapshot")).await);
        shown.extend(server.rejoin(id, Some(0)).await.through("idle").await);
    }
    shown
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_copies_everything_once_and_leaves_the_original_as_it_was() {
    let (model, cluster) = tokio::join!(echo(), Cluster::start());
    let project = Project::new(&model);
    set_prices(&project);
    let (_hosted, delivered) = mirror(&project);
    let server = project.serve().await;
    let (mut kept, mut erased) = (server.chat().await, server.chat().await);
    kept.ask(ODD).await;
    erased.ask("gone").await;
    server.ok(Method::DELETE, &erased.path("?purge=true"), Value::Null).await;
    let (id, before) = (kept.id.clone(), all_that_is_shown(&server).await);
    let project = project.with_env(VARIABLE, &cluster.url());
    assert_has(&project.planck(&COPY).await.exited(2).stderr, "is in use");
    server.kill().await;

    let server = project.serve().await;
    assert_has(&server.get("/api/notices").await[0], "run `planck database copy`");
    server.kill().await;
    let original = bytes(&project);
    assert_has(&project.planck(&COPY).await.ok().stdout, "Sessions: 1.");
    assert_has(&project.planck(&COPY).await.exited(2).stderr, "is not empty");
    let again = project.planck(&["database", "copy", "--if-needed"]).await;
    assert_has(&again.ok().stdout, "is not empty");
    assert!(original == bytes(&project) && original[1].is_some());

    let server = project.serve().await;
    assert_eq!(server.get("/api/notices").await, json!([]));
    assert_eq!(all_that_is_shown(&server).await, before);
    let mut kept = server.rejoin(&id, None).await;
    kept.ask("more").await;
    assert!(model.requests()[2].extends(&model.requests()[0]));
    let spent = async || server.get(USAGE).await["total"]["cost"].as_f64();
    let so_far = spent().await;
    server.chat().await.ask("new").await;
    assert!(spent().await > so_far);
    until(async || delivered().contains(&"Re: new".to_owned())).await;
    assert_eq!(delivered().iter().filter(|text| *text == ODD).count(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_copies_a_store_whole_or_not_at_all() {
    let (model, cluster) = tokio::join!(echo(), Cluster::start());
    let dump = include_str!("../../stores/6/planck.sql");
    let project = Project::new(&model).with_env(VARIABLE, &cluster.url());
    assert_has(&project.planck(&COPY).await.exited(2).stderr, "nothing to copy");
    project.planck(&["doctor"]).await;
    project.load_store(dump).await;
    let original = bytes(&project);

    // A table that keeps less than it is given.
    cluster
        .execute("CREATE RULE lossy AS ON INSERT TO log WHERE new.seq = 5 DO INSTEAD NOTHING")
        .await;
    assert_has(&project.planck(&COPY).await.exited(1).stderr, "did not give back");
    assert_eq!(cluster.count("sessions WHERE key > 0").await, 0);
    cluster.execute("DROP RULE lossy ON log").await;
    project.planck(&COPY).await.ok();
    assert!(original == bytes(&project));
    let rows = dump.lines().filter(|line| line.starts_with("INSERT INTO log ")).count();
    assert_eq!(cluster.count("log").await, rows as i64);
}
