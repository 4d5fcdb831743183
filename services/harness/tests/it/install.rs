//! The program as a user installs it.

use std::path::Path;

use crate::support::*;

#[tokio::test]
#[ignore = "builds the committed tree from scratch, with the newest crates"]
async fn it_runs_when_installed_from_git() {
    let model =
        ScriptedModel::sequence([calls("read", json!({"path": "a.txt"})), says("ok")]).await;
    let project = Project::new(&model);
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let mut install = tokio::process::Command::new(env!("CARGO"));
    install.args([
        "install",
        "--quiet",
        "--debug",
        "--git",
        &format!("file://{}", repository.display()),
        "--root",
    ]);
    Run::from(install.arg(project.home()).current_dir(project.home()).output().await.unwrap()).ok();

    project.write("a.txt", "alpha");
    let mut planck =
        project.program(project.home().join("bin/planck"), &["run", "--team", "dev-team", "go"]);
    assert_eq!(Run::from(planck.output().await.unwrap()).ok().stdout, "ok\n");
    assert_eq!(model.requests()[1].last_result(), "alpha");
}
