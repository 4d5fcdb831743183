//! `database_url`: where it may come from, what is refused, and that its password stays hidden.

use rcgen::generate_simple_self_signed;

use super::*;

async fn database_check(project: &Project) -> String {
    let checks = project.planck(&["doctor", "--json"]).await;
    let checks: Vec<Value> = serde_json::from_str(&checks.stdout).expect(&checks.stderr);
    let check = checks.iter().find(|check| check["name"] == "database").unwrap();
    check["detail"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_bad_address_is_refused_without_its_password() {
    let model = echo().await;
    for (url, cause) in [
        ("mysql://me:dummy-9-secret@127.0.0.1:1/db", "write it as postgres://"),
        ("host=127.0.0.1 password=dummy-9-secret", "write it as postgres://"),
        ("postgres://me:1/dummy-9-secret@127.0.0.1:1/db", "percent-encoded"),
        ("postgres://me:1?dummy-9-secret@127.0.0.1:1/db", "takes only sslmode"),
        ("postgres://me:dummy-9-secret@127.0.0.1:1/db?sslmode=yes", "verify-full"),
        ("postgres://me:dummy-9-secret@127.0.0.1:1/db", "PostgreSQL at 127.0.0.1:1/db"),
    ] {
        let project = Project::new(&model).with_env(VARIABLE, url).with_env("PLANCK_LOG", "trace");
        let run = project.run(&["go"]).await;
        assert_has(&run.stderr, cause);
        assert!(run.code != Some(0) && !run.stderr.contains("dummy-9"), "{run:?}");
        assert!(!project.workspace().state_dir().join("planck.db").exists());
    }
}

#[tokio::test]
async fn a_project_needs_trust_to_name_a_database() {
    let model = echo().await;
    let url = "postgres://127.0.0.1:1/db";
    for (file, text) in [
        (".planck/config.json", json!({"database_url": url}).to_string()),
        (".planck/.env", format!("{VARIABLE}={url}")),
    ] {
        let project = Project::new(&model);
        project.write(file, text);
        assert_has(&project.run(&["go"]).await.ok().stderr, "planck trust");
        assert_has(&database_check(&project).await, "SQLite at");
        project.planck(&["trust"]).await.ok();
        assert_has(&project.run(&["go"]).await.exited(1).stderr, "PostgreSQL at 127.0.0.1:1/db");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_agent_is_shown_the_password() {
    let model = ScriptedModel::sequence([bash("env; cat notes"), says("ok")]).await;
    let (project, cluster) = project_on_postgres(&model).await;
    project.write("notes", format!("Use {} or {PASSWORD} there.", cluster.url()));
    project.run(&["go"]).await.ok();
    let seen = model.requests()[1].last_result().to_owned();
    assert!(seen.contains("there.") && !seen.contains("dummy"), "{seen}");

    let wrong = project.with_env(VARIABLE, &cluster.url().replace("word", "port"));
    let refused = wrong.run(&["go"]).await.exited(1).stderr;
    assert!(refused.contains("authentication failed") && !refused.contains("dummy"), "{refused}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_serves_one_workspace_and_no_older_planck() {
    let model = echo().await;
    let (first, cluster) = project_on_postgres(&model).await;
    first.run(&["mine"]).await.ok();
    let second = Project::new(&model).with_env(VARIABLE, &cluster.url());
    let owner = format!("sessions of the workspace {}", first.workspace().root().display());
    assert_has(&second.run(&["yours"]).await.exited(2).stderr, &owner);

    let own_schema = cluster.url() + "?options=-c%20search_path%3Dsecond";
    let second = second.with_env(VARIABLE, &own_schema);
    assert_has(&second.run(&["yours"]).await.exited(2).stderr, "has no schema");
    cluster.execute("CREATE SCHEMA second").await;
    second.run(&["yours"]).await.ok();
    assert_has(&database_check(&first).await, "without TLS; sessions: 1");

    cluster.execute("UPDATE planck SET version = version + 1").await;
    assert_has(&first.run(&["go"]).await.exited(2).stderr, "a newer Planck");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sslmode_is_honoured() {
    let model = echo().await;
    let (project, mut cluster) = project_on_postgres(&model).await;
    let project = project.with_env(VARIABLE, &(cluster.url() + "?sslmode=require"));
    assert_has(&project.run(&["go"]).await.exited(1).stderr, "TLS");

    let own = generate_simple_self_signed(["127.0.0.2".to_owned()]).unwrap();
    cluster.write("data/server.key", &own.signing_key.serialize_pem());
    let certificate = cluster.write("data/server.crt", &own.cert.pem());
    cluster.crash();
    cluster.resume(&["--ssl=on"]).await;
    let checked = cluster.url() + "?sslmode=verify-full";
    let project = project.with_env(VARIABLE, &checked);
    assert_has(&project.run(&["go"]).await.exited(1).stderr, "certificate");
    let trusted = format!("{checked}&sslrootcert={}", certificate.display());
    assert_has(&database_check(&project.with_env(VARIABLE, &trusted)).await, "with TLS");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_follows_a_moved_project_and_refuses_another_at_its_old_path() {
    let model = echo().await;
    let (project, _cluster) = project_on_postgres(&model).await;
    let session = project.run(&["mine"]).await.ok().session();
    std::fs::rename(project.path(""), project.home().join("moved")).unwrap();
    project.write("other.txt", "another project");
    assert_has(&project.run(&["yours"]).await.exited(2).stderr, "sessions of the workspace");
    project.run(&["--workspace", "../home/moved", "--session", &session, "on"]).await.ok();
    assert!(model.requests()[1].mentions("mine"));
}
