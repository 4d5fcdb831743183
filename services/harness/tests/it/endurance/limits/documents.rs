//! Documents that are large, or that unpack to much.

use std::fs::File;

use reqwest::Method;

use super::{MB, assert_carries_on, begin, call, deflated_megabyte, obey, serve};
use crate::batteries::documents::build::{docx, open_document, swollen};
use crate::support::*;

/// The indexer skips its files, so that only the test's calls read a document.
fn unindexed(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.write(".ignore", "*\n");
    project
}

/// A document of `size` bytes, most of them in a gap before its directory.
fn padded(size: usize) -> Vec<u8> {
    let mut package = docx("<w:p><w:r><w:t>Still legible</w:t></w:r></w:p>");
    let field = package.len() - 6;
    let start = u32::from_le_bytes(package[field..field + 4].try_into().unwrap()) as usize;
    let gap = vec![0; size - package.len()];
    package[field..field + 4].copy_from_slice(&((start + gap.len()) as u32).to_le_bytes());
    [&package[..start], &gap, &package[start..]].concat()
}

/// A package whose `part` unpacks to a gigabyte, though its directory says a megabyte.
fn bomb(build: fn(&str) -> Vec<u8>, part: &str) -> Vec<u8> {
    const DEFLATED: u8 = 8;
    const LAST_BLOCK: [u8; 2] = [3, 0];
    let packed = [&deflated_megabyte().repeat(1024)[..], &LAST_BLOCK].concat();
    let mut package = build(&" ".repeat(packed.len()));
    let header = |signature: &[u8], length: usize| {
        let is_it = |it: &[u8]| it.starts_with(signature) && it.ends_with(part.as_bytes());
        package.windows(length + part.len()).position(is_it).unwrap()
    };
    let (local, listed) = (header(b"PK\x03\x04", 30), header(b"PK\x01\x02", 46));
    (package[local + 8], package[listed + 10]) = (DEFLATED, DEFLATED);
    package[local + 30 + part.len()..][..packed.len()].copy_from_slice(&packed);
    package
}

#[tokio::test]
async fn a_document_has_100_mb_so_the_largest_upload_can_be_read() {
    let model = ScriptedModel::serve(obey).await;
    let project = unindexed(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let upload = server.request(Method::POST, &chat.path("/attachments?name=full.docx"));
    let reply = eventually(upload.body(padded(100 * MB)).send()).await.unwrap();
    let path = reply.json::<Value>().await.unwrap()["path"].as_str().unwrap().to_owned();
    assert_has(&call(&mut chat, "read", json!({"path": path})).await.unwrap(), "Still legible");

    let file = File::options().write(true).open(project.path(&path)).unwrap();
    for size in [100 * MB as u64 + 1, 1 << 38] {
        file.set_len(size).unwrap();
        let refusal = call(&mut chat, "read", json!({"path": path})).await.unwrap_err();
        assert_has(&refusal, "over 100 MB, the limit for a document");
    }
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_zip_bomb_fails_its_own_call_whatever_size_it_claims() {
    let model = ScriptedModel::serve(obey).await;
    let project = unindexed(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let (text, word) = (bomb(open_document, "content.xml"), bomb(docx, "word/document.xml"));
    for (name, package, why) in [
        ("large.odt", swollen(text.clone(), "content.xml"), "400 MiB once unpacked"),
        ("large.docx", swollen(word.clone(), "word/document.xml"), "allowed for unpacking"),
        ("small.odt", text, "corrupt"),
        ("small.docx", word, "corrupt"),
    ] {
        project.write(name, package);
        let refusal = call(&mut chat, "read", json!({"path": name})).await.expect_err(name);
        assert_has(&refusal, why);
    }
    assert_carries_on(&server, chat).await;
}
