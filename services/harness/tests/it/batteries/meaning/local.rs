//! The local model, and its download.

use rustix::process::{Pid, Signal, kill_process};

use super::hub::Hub;
use super::*;

const WEIGHTS: &str = "model.safetensors";
const LOGGING_IN: &str = "how do we log people in";

fn real_model() -> String {
    std::env::var("PLANCK_TEST_EMBEDDING_MODEL").expect("source .ci/env")
}

fn cached(project: &Project, name: &str) -> PathBuf {
    project.home().join(".planck/cache/models/all-MiniLM-L6-v2").join(name)
}

async fn until_length(path: PathBuf, length: u64) {
    until(async || fs::metadata(&path).is_ok_and(|file| file.len() == length)).await;
}

/// The id of the process that runs the model.
fn model_process(batteries: &Batteries) -> String {
    let parent = batteries.child.id().unwrap().to_string();
    let lists = fs::read_dir(format!("/proc/{parent}/task")).unwrap();
    let lists =
        lists.filter_map(|task| fs::read_to_string(task.ok()?.path().join("children")).ok());
    let children = lists.collect::<String>();
    let children: Vec<_> = children.split_whitespace().filter(|pid| is_alive(pid)).collect();
    assert_eq!(children.len(), 1, "{children:?}");
    children[0].to_owned()
}

#[tokio::test]
async fn the_hub_is_first_asked_by_a_search_and_what_it_sends_is_checked() {
    let files = tempfile::tempdir().unwrap();
    let hub = Hub::start(files.path()).await;
    let project = hub.project();
    let batteries = project.batteries().await;
    converse(&batteries, &[("money", "Send the invoice.")]).await;
    assert!(hub.state().requests.is_empty());
    let result = search_until(&batteries, "password", "the hub answered HTTP 404").await;
    assert_has(&result, KEYWORD_ONLY);
    assert_has(&result, "gate.md:1");

    fs::write(files.path().join("config.json"), " ".repeat(612)).unwrap();
    search_until(&batteries, "password", "config.json arrived damaged").await;
    assert!(!cached(&project, "config.json").exists());
}

#[tokio::test]
async fn a_download_that_stalls_holds_up_no_search_and_the_next_process_carries_on() {
    let files = tempfile::tempdir().unwrap();
    fs::write(files.path().join("config.json"), " ".repeat(612)).unwrap();
    let hub = Hub::start(files.path()).await;
    let project = hub.project();
    for (ignores_ranges, sent, length) in [(false, 100, 100), (false, 50, 150), (true, 70, 70)] {
        (hub.state().stall_after, hub.state().ignores_ranges) = (Some(sent), ignores_ranges);
        let batteries = project.batteries().await;
        let result = search_until(&batteries, "password", "is being downloaded").await;
        assert_has(&result, "gate.md:1");
        until_length(cached(&project, "config.json.part"), length).await;
        batteries.stop().await;
    }
    assert_eq!(hub.starts("config.json"), [0, 100, 150]);
}

#[tokio::test]
async fn a_folder_without_the_model_is_reported_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::start(folder.path()).await;
    let project = hub.project().with_env("PLANCK_EMBEDDING_MODEL", folder.path().to_str().unwrap());
    let reason = "PLANCK_EMBEDDING_MODEL has no intact config.json";
    assert_has(&search_until(&project.batteries().await, "password", reason).await, "gate.md:1");
    assert!(hub.state().requests.is_empty());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs the embedding model"]
async fn the_model_finds_a_conversation_by_its_meaning_and_nothing_for_nonsense() {
    let hub = Hub::start(real_model()).await;
    let project = hub.project().with_env("PLANCK_EMBEDDING_MODEL", &real_model());
    let batteries = project.batteries().await;
    let conversations = [
        ("one", "The nightly build fails because the linker runs out of memory."),
        ("two", "Authentication checks passwords against their stored hashes."),
        ("three", "Invoices should round the tax once, after all the lines are added up."),
        ("four", "Move the sidebar to the left and give its buttons more padding."),
        ("five", "The database migration adds an index on the orders table."),
        ("six", "Translate the onboarding guide to Spanish before Friday."),
    ];
    converse(&batteries, &conversations).await;
    let found = |result: String| -> Vec<_> {
        conversations.iter().filter(|(_, text)| result.contains(text)).map(|c| c.0).collect()
    };
    assert_eq!(found(recall(&batteries, LOGGING_IN).await), ["two"]);
    assert_eq!(found(recall(&batteries, "VAT calculation").await), ["three"]);
    for nonsense in ["zxqvw", "quokka", "flibbertigibbet marmalade"] {
        assert_eq!(found(recall(&batteries, nonsense).await), [""; 0], "{nonsense}");
    }

    let killed = model_process(&batteries);
    kill_process(Pid::from_raw(killed.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    until(async || !is_alive(&killed)).await;
    assert_eq!(found(recall(&batteries, LOGGING_IN).await), ["two"]);
    let (restarted, mut batteries) = (model_process(&batteries), batteries);
    batteries.child.kill().await.unwrap();
    until(async || !is_alive(&restarted)).await;
}

#[tokio::test]
#[ignore = "needs the embedding model"]
async fn two_processes_finish_one_download_and_later_damage_is_repaired() {
    let hub = Hub::start(real_model()).await;
    let project = hub.project();
    hub.state().stall_after = Some(1_000_000);
    let batteries = project.batteries().await;
    search_until(&batteries, LOGGING_IN, "is being downloaded").await;
    until_length(cached(&project, "model.safetensors.part"), 1_000_000).await;
    batteries.stop().await;

    hub.state().stall_after = None;
    let (first, second) = (project.batteries().await, project.batteries().await);
    let (one, other) = tokio::join!(fused(&first, LOGGING_IN), fused(&second, LOGGING_IN));
    assert_has(&one, "gate.md:1");
    assert_has(&other, "gate.md:1");
    assert_eq!(hub.starts(WEIGHTS), [0, 1_000_000]);

    fs::write(cached(&project, "config.json"), " ".repeat(612)).unwrap();
    assert_has(&fused(&project.batteries().await, LOGGING_IN).await, "gate.md:1");
    assert_eq!((hub.starts("config.json").len(), hub.starts(WEIGHTS).len()), (2, 2));
}
