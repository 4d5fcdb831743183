//! What is kept of the vectors, and the order in which they are made.

use std::time::{Duration, SystemTime};

use super::provider::Provider;
use super::*;

async fn two_files() -> (Provider, Project) {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    project.write("gate.md", "Check the password.");
    project.write("money.md", "Send the invoice.");
    (provider, project)
}

#[tokio::test]
async fn only_what_is_new_is_embedded_after_an_edit_or_a_restart() {
    let (provider, project) = two_files().await;
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    project.write("garage.md", "Wash the sedan.");
    until(async || provider.times_embedded("sedan") == 1).await;
    search_until(&batteries, "automobile", "garage.md:1").await;
    fs::remove_file(project.path("gate.md")).unwrap();
    ask_until(&batteries, "search_workspace", "login", |result| !result.contains("gate.md")).await;
    batteries.stop().await;

    project.write("gate.md", "Check the password.");
    search_until(&project.batteries().await, "login", "gate.md:1").await;
    assert_eq!(["password", "invoice", "sedan"].map(|word| provider.times_embedded(word)), [1; 3]);
}

#[tokio::test]
async fn torn_damaged_and_deleted_vectors_are_made_again() {
    let (provider, project) = two_files().await;
    let passages = || provider.state().embedded.iter().filter(|text| text.contains(' ')).count();
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    batteries.stop().await;
    let (file, all) = (vector_files(&project, "workspace").remove(0), passages());
    let mut bytes = fs::read(&file).unwrap();
    bytes[100] ^= 1;
    fs::write(&file, &bytes[..bytes.len() - 7]).unwrap();

    let batteries = project.batteries().await;
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
    assert_has(&fused(&batteries, "billing").await, "money.md:1");
    assert_eq!(passages(), all + 2);
    fs::remove_dir_all(file.parent().unwrap()).unwrap();
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
    assert_eq!(passages(), all * 2 + 2);
}

#[tokio::test]
async fn each_model_has_vectors_of_its_own() {
    let (provider, project) = two_files().await;
    for (model, times) in [("topics", 1), ("other", 2), ("topics", 2)] {
        project.configure(|config| config["embeddings"]["model"] = json!(model));
        let batteries = project.batteries().await;
        assert_has(&fused(&batteries, "login").await, "gate.md:1");
        assert_eq!(provider.times_embedded("password"), times);
        batteries.stop().await;
    }
    // A local server may put another model behind the same name.
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    provider.state().extra_dimensions = 5;
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
    assert_eq!(provider.times_embedded("password"), 3);
}

#[tokio::test]
async fn two_processes_embed_each_passage_once_between_them() {
    let (provider, project) = two_files().await;
    (0..100).for_each(|n| project.write(&format!("filler/{n}.md"), format!("A slow filler {n}.")));
    provider.open.send_replace(false);
    let (first, second) = (project.batteries().await, project.batteries().await);
    tokio::join!(search_until(&first, "login", "covers"), search_until(&second, "login", "covers"));
    until(async || provider.state().held > 0).await;
    assert_eq!(provider.state().held, 1);
    provider.open.send_replace(true);
    assert_has(&fused(&first, "login").await, "gate.md:1");
    assert_has(&fused(&second, "login").await, "gate.md:1");
    assert_eq!(provider.times_embedded("filler"), 100);
}

#[tokio::test]
async fn a_backlog_holds_up_neither_the_newest_files_nor_the_sessions() {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    for n in 0..200 {
        let name = format!("filler/{n}.md");
        project.write(&name, format!("A {} filler {n}.", if n < 100 { "slow" } else { "quick" }));
        let file = fs::File::options().write(true).open(project.path(&name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60 * (1_000 - n))).unwrap();
    }
    project.write("gate.md", "Check the password.");
    provider.open.send_replace(false);
    let batteries = project.batteries().await;
    search(&batteries, "login").await;
    until(async || provider.state().held > 0).await;

    let share = (provider.times_embedded("filler") + 1) * 100 / 201;
    let result =
        search_until(&batteries, "login", &format!("covers {share}% of the passages")).await;
    assert_has(&result, "gate.md:1");
    converse(&batteries, &[("money", "Send the invoice.")]).await;
    assert_has(&recall(&batteries, "billing").await, "Send the invoice.");
}

#[tokio::test]
async fn a_purge_erases_the_vectors_even_when_embeddings_are_off_by_then() {
    let (provider, project) = two_files().await;
    let batteries = project.batteries().await;
    converse(&batteries, &[("gate", "Check the password."), ("money", "Send the invoice.")]).await;
    assert_has(&recall(&batteries, "login").await, "Check the password.");
    batteries.stop().await;
    let file = vector_files(&project, "sessions").remove(0);
    let before = fs::metadata(&file).unwrap().len();

    project.configure(|config| config["embeddings"] = json!("off"));
    let batteries = project.batteries().await;
    batteries.ok("sessions", json!({"after": 2, "through": 3, "purged": ["gate"]})).await;
    assert!(fs::metadata(&file).unwrap().len() < before);
    batteries.stop().await;

    project.configure(|config| {
        config["embeddings"] = json!({"provider": "vectors", "model": "topics"})
    });
    let batteries = project.batteries().await;
    assert!(!recall(&batteries, "login").await.contains("password"));
    assert_has(&recall(&batteries, "billing").await, "Send the invoice.");
    assert_eq!(provider.times_embedded("invoice"), 1);
}
