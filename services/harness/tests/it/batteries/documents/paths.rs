//! Which files `read` opens, and which it leaves to the workbench.

use std::os::unix::fs::symlink;

use super::build::{pdf, showing, zip};
use super::{project, read, refusal};
use crate::support::{Project, assert_has, json};

const PASSED: &str = "This tool does not handle that.";

fn fifo(project: &Project, name: &str) {
    assert!(
        std::process::Command::new("mkfifo").arg(project.path(name)).status().unwrap().success()
    );
}

#[tokio::test]
async fn all_that_is_not_a_document_is_left_to_the_workbench() {
    let project = project();
    project.write("notes.pdf", "A PDF starts with %PDF-1.7.\n");
    project.write("empty.docx", "");
    project.write("picture.pdf", b"\x89PNG\r\n\x1a\n\0\0");
    project.write("archive.zip", zip(&[("a.txt", "a")]));
    project.write("package.nupkg", zip(&[("[Content_Types].xml", "<Types/>")]));
    project.write("letter.rtf", r"{\rtf1 Dear}");
    project.write("folder.pdf/a", "");
    project.write("../outside.md", "");
    fifo(&project, "pipe.pdf");
    let batteries = project.batteries().await;
    let paths = "notes.pdf empty.docx picture.pdf archive.zip package.nupkg letter.rtf folder.pdf \
                 ../outside.md pipe.pdf missing.pdf";
    let bad = [json!({}), json!({"path": 1}), json!({"path": "a.pdf", "limit": 0})];
    for arguments in paths.split(' ').map(|path| json!({"path": path})).chain(bad) {
        let answer = batteries.call_as("read", arguments.clone(), json!({"shadows": true})).await;
        assert_eq!(answer, Err(PASSED.to_owned()), "{arguments}");
    }
}

#[tokio::test]
async fn another_client_gets_text_files_too() {
    let project = project();
    project.write("notes.pdf", "\u{FEFF}Café\r\n");
    let utf_16 = Vec::from_iter("\u{FEFF}Café".encode_utf16().flat_map(u16::to_le_bytes));
    project.write("wide.txt", utf_16);
    project.write("data", b"a\0b");
    project.write("../outside.md", "private");
    fifo(&project, "pipe");
    let batteries = project.batteries().await;
    assert_eq!(read(&batteries, "notes.pdf").await, "1\tCafé\r\n");
    assert_eq!(read(&batteries, "wide.txt").await, "1\tCafé");
    assert_has(&refusal(&batteries, "data").await, "binary");
    assert_has(&refusal(&batteries, "pipe").await, "not a regular file");
    assert_has(&refusal(&batteries, "missing").await, "does not exist");
    assert_has(&refusal(&batteries, "../outside.md").await, "outside the workspace");
    assert_has(&batteries.fails("read", json!({"file": "a"})).await, "Bad arguments");
}

#[tokio::test]
async fn a_document_is_found_from_the_callers_root_but_only_inside_the_workspace() {
    let project = project();
    project.write("sub/a.pdf", pdf(&[&showing("inside")]));
    project.write("../home/b.pdf", pdf(&[&showing("outside")]));
    symlink("a.pdf", project.path("sub/near.pdf")).unwrap();
    symlink(project.home(), project.path("sub/away")).unwrap();
    let batteries = project.batteries().await;
    let about = json!({"shadows": true, "root": project.path("sub")});
    let read = async |path| batteries.call_as("read", json!({"path": path}), about.clone()).await;
    for path in ["a.pdf", "near.pdf", "../sub/a.pdf"] {
        assert_has(&read(path).await.unwrap(), "inside");
    }
    for path in ["away/b.pdf", "../../home/b.pdf", "~/b.pdf"] {
        assert_has(&read(path).await.unwrap_err(), "outside the workspace. Copy it in");
    }
}

#[tokio::test]
async fn it_is_read_only_and_takes_the_workbenchs_arguments() {
    let project = project();
    let tools = project.batteries().await.client.list_all_tools().await.unwrap();
    let read = tools.iter().find(|tool| tool.name == "read").unwrap();
    assert_eq!(read.annotations.as_ref().unwrap().read_only_hint, Some(true));

    let mut command = project.command(&["workbench"]);
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
    let workbench = rmcp::ServiceExt::serve((), pipes).await.unwrap();
    let theirs = workbench.list_all_tools().await.unwrap();
    assert_eq!(read.input_schema, theirs.iter().find(|it| it.name == "read").unwrap().input_schema);
}
