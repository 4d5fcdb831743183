//! The program as a user installs it.

use std::path::{Component, Path, PathBuf};

use crate::support::*;

#[tokio::test]
#[ignore = "builds the committed tree from scratch, with the newest crates"]
async fn it_runs_when_installed_from_git() {
    let model =
        ScriptedModel::sequence([calls("read", json!({"path": "a.txt"})), says("ok")]).await;
    let project = Project::new(&model);
    let mut install = tokio::process::Command::new(env!("CARGO"));
    install.args([
        "install",
        "--quiet",
        "--debug",
        "--git",
        &format!("file://{}", repository().display()),
        "--root",
    ]);
    Run::from(install.arg(project.home()).current_dir(project.home()).output().await.unwrap()).ok();

    project.write("a.txt", "alpha");
    let mut planck =
        project.program(project.home().join("bin/planck"), &["run", "--team", "dev-team", "go"]);
    assert_eq!(Run::from(planck.output().await.unwrap()).ok().stdout, "ok\n");
    assert_eq!(model.requests()[1].last_result(), "1\talpha");
}

/// Reads the sources for what they include, as building the packages would take many minutes.
#[tokio::test]
#[ignore = "needs the registry's index, and a git checkout"]
async fn each_package_has_its_licence_and_all_that_it_is_built_from() {
    let target = tempfile::tempdir().unwrap();
    let package = ["package", "--locked", "--allow-dirty", "--no-verify"];
    let all = ["--workspace", "--target-dir", target.path().to_str().unwrap()];
    printed_paths(&repository(), env!("CARGO"), &[&package[..], &all].concat()).await;

    let mut inclusions = 0;
    let manifests = ["ls-files", "crates/*/Cargo.toml", "services/*/Cargo.toml"];
    for manifest in printed_paths(&repository(), "git", &manifests).await {
        let root = repository().join(manifest.parent().unwrap());
        let packed =
            printed_paths(&root, env!("CARGO"), &[&package[..], &["--list"]].concat()).await;
        let mut needed = printed_paths(&root, "git", &["ls-files", ":!tests", ":!benches"]).await;
        needed.push("LICENSE".into());
        for source in packed.iter().filter(|path| path.extension().is_some_and(|end| end == "rs")) {
            let included = included_by(&root, source);
            inclusions += included.len();
            needed.extend(included);
        }
        for path in needed {
            let is_packed = packed.iter().any(|file| file.starts_with(&path));
            assert!(is_packed, "the package of {manifest:?} lacks {path:?}");
        }
    }
    assert!(inclusions > 0);
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

async fn printed_paths(folder: &Path, program: &str, args: &[&str]) -> Vec<PathBuf> {
    let output =
        tokio::process::Command::new(program).args(args).current_dir(folder).output().await;
    Run::from(output.unwrap()).ok().stdout.lines().map(PathBuf::from).collect()
}

/// Paths from the crate's root. Of one that `concat!` joins, only the folder is known.
fn included_by(root: &Path, source: &Path) -> Vec<PathBuf> {
    let code = std::fs::read_to_string(root.join(source)).unwrap();
    ["include_str!(", "include_bytes!(", "#[path ="]
        .iter()
        .flat_map(|start| code.split(start).skip(1))
        .map(|rest| source.with_file_name(rest.split('"').nth(1).unwrap()))
        .map(|path| without_detours(&path))
        .collect()
}

/// Follows no link, since Cargo packs a link as the file that it leads to.
fn without_detours(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
        plain
    })
}
