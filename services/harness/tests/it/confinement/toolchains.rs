//! Ordinary work is unharmed: the real git, cargo and pip, against servers of the test's own.

use std::path::PathBuf;
use std::process::Stdio;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::routing::any;
use tokio::io::AsyncWriteExt;

use super::network::with_rule;
use super::*;
use crate::vault::Echo;

pub(super) const WHEEL: &str = r#"
import zipfile
with zipfile.ZipFile("../served/greeting-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("greeting.py", "print('hello from a wheel')")
    wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
    wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("greeting-1.0.dist-info/RECORD", "")
"#;

/// A stage whose one rule is for an HTTPS server with these routes, on the folder `../served`.
async fn with_server(mechanism: &str, rule: Value, routes: fn(PathBuf) -> Router) -> (Stage, Echo) {
    let stage = with_rule(mechanism, Value::Null).await;
    std::fs::create_dir(stage.project.path("../served")).unwrap();
    let (echo, mut rule) = (Echo::serving(routes(stage.project.path("../served"))).await, rule);
    rule["host"] = json!(echo.host());
    stage.set("credentials", json!([rule]));
    stage.set("allow_hosts", json!([echo.host()]));
    (with_toolchains(stage), echo)
}

/// The test's home is not the one that has the toolchains.
pub(super) fn with_toolchains(mut stage: Stage) -> Stage {
    let real_home = std::env::home_dir().unwrap();
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        let folder =
            std::env::var(variable).unwrap_or(real_home.join(folder).display().to_string());
        stage.project = stage.project.with_env(variable, &folder);
    }
    stage
}

pub(super) fn files(folder: PathBuf) -> Router {
    Router::new().route(
        "/{*path}",
        any(async move |uri: Uri| {
            std::fs::read(folder.join(&uri.path()[1..]))
                .map_err(|_| axum::http::StatusCode::NOT_FOUND)
        }),
    )
}

fn git_server(folder: PathBuf) -> Router {
    let backend = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let mut git = tokio::process::Command::new("git");
        git.arg("http-backend")
            .env("GIT_PROJECT_ROOT", &folder)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REMOTE_USER", "test");
        git.env("REQUEST_METHOD", method.as_str())
            .env("PATH_INFO", uri.path())
            .env("QUERY_STRING", uri.query().unwrap_or_default());
        git.envs(headers.get("content-type").map(|it| ("CONTENT_TYPE", it.to_str().unwrap())));
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        git.stdin.take().unwrap().write_all(&body).await.unwrap();
        let output = git.wait_with_output().await.unwrap().stdout;
        let (head, body) =
            output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        let kind = str::from_utf8(head)
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix("Content-Type: "));
        ([("content-type", kind.unwrap().to_owned())], body.to_vec())
    };
    Router::new().route("/{*path}", any(backend))
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn git_pushes_over_https_through_a_rule() {
    for mechanism in MECHANISMS {
        let (stage, echo) =
            with_server(mechanism, json!({"secret": "API_TOKEN", "username": "zoe"}), git_server)
                .await;
        stage.project.write("../home/.gitconfig", "[user]\nname = Zoe\nemail = zoe@example.org\n");
        stage.sh(&format!("git init -q --bare ../served/app.git; git init -q; git remote add origin https://{}/app.git", echo.host())).await;
        // Past a megabyte, git sends its pack in chunks.
        let [pushed] = stage.shell(["head -c 1500000 /dev/urandom > big; git add big; git commit -qm Pushed; git push origin HEAD:main"]).await;
        assert_has(&pushed, "HEAD -> main");
        assert_eq!(
            stage.sh("git -C ../served/app.git log main --format='%s by %an'").await,
            "Pushed by Zoe\n"
        );
        assert!(
            echo.received("authorization").iter().all(|login| login.starts_with("Basic em9lO"))
        );
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap, Landlock and Python"]
async fn pip_installs_into_a_virtual_environment_with_a_cache_of_its_own() {
    for mechanism in MECHANISMS {
        let (stage, echo) = with_server(mechanism, json!({"secret": "API_TOKEN"}), files).await;
        stage.project.write("wheel.py", WHEEL);
        stage.sh("python3 wheel.py; rm wheel.py").await;
        let install = format!(
            "python3 -m venv .venv && .venv/bin/pip -q --disable-pip-version-check install --no-index https://{}/greeting-1.0-py3-none-any.whl \
             && .venv/bin/python -m greeting && test $(.venv/bin/pip cache dir) = ~/.cache/pip",
            echo.host()
        );
        assert_eq!(stage.shell([&install]).await[0].trim(), "hello from a wheel");
        assert!(!stage.project.path("../home/.cache").exists());
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn cargo_builds_with_a_crate_from_a_registry_and_a_cache_of_its_own() {
    for mechanism in MECHANISMS {
        let (stage, echo) = with_server(mechanism, json!({"secret": "API_TOKEN"}), files).await;
        let (url, project) = (format!("https://{}", echo.host()), &stage.project);
        let manifest = |name: &str| {
            format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n")
        };
        project.write("../served/greeting-1.0.0/Cargo.toml", manifest("greeting"));
        project.write(
            "../served/greeting-1.0.0/src/lib.rs",
            r#"pub const TEXT: &str = "hello from a crate";"#,
        );
        let sum =
            stage.sh("cd ../served; tar czf greeting greeting-1.0.0; sha256sum greeting").await;
        project
            .write("../served/config.json", json!({"dl": format!("{url}/{{crate}}")}).to_string());
        project.write("../served/gr/ee/greeting", json!({"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]}).to_string());
        project.write(".cargo/config.toml", format!("registries.own.index = \"sparse+{url}/\""));
        project.write(
            "Cargo.toml",
            manifest("app") + "[dependencies]\ngreeting = { version = \"1\", registry = \"own\" }",
        );
        project.write("src/main.rs", r#"fn main() { println!("{}", greeting::TEXT) }"#);
        assert_eq!(
            stage.shell(["cargo run -q && test -d ~/.cargo/registry"]).await[0].trim(),
            "hello from a crate"
        );
        assert!(!project.path("../home/.cargo").exists());
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn a_program_that_is_linked_from_the_home_folder_runs_with_its_libraries() {
    for mechanism in MECHANISMS {
        let mut stage = Stage::new(mechanism).await;
        let installed = stage.home(".local/share/tool/venv");
        stage.project.write_program(
            &format!("{installed}/bin/tool"),
            &format!("#!/bin/sh\ncat {installed}/lib/text {installed}/../token"),
        );
        stage.project.write(&format!("{installed}/lib/text"), "library\n");
        stage.project.write(&format!("{installed}/../token"), "private\n");
        stage.link("../home/.local/bin/tool", &format!("{installed}/bin/tool"));
        let path = format!("{}:{}", stage.home(".local/bin"), std::env::var("PATH").unwrap());
        stage.project = stage.project.with_env("PATH", &path);
        let [output] = stage.shell(["tool"]).await;
        assert!(output.starts_with("library\ncat: "), "{output}");
    }
}
