//! Reading text.

use serde_json::json;

use crate::support::{Bench, utf16};

#[tokio::test]
async fn pages_go_by_line_and_say_how_to_continue() {
    let bench = Bench::start().await;
    bench.put("f", "a\nb\nc\nd");
    let page =
        |offset, limit| bench.call("read", json!({"path": "f", "offset": offset, "limit": limit}));
    assert_eq!(bench.read("f").await.ok(), "1\ta\n2\tb\n3\tc\n4\td");
    assert_eq!(page(2, 2).await.ok(), "2\tb\n3\tc\n[Lines 2-3 of 4. Continue with offset=4.]");
    assert_eq!(page(3, 2).await.ok(), "3\tc\n4\td\n[Lines 3-4 of 4.]");
    assert!(page(0, 1).await.ok().starts_with("1\ta\n["));
    page(5, 1).await.fails_with("has 4 lines");
    page(u64::MAX, 1).await.fails_with("has 4 lines");
    page(1, 0).await.fails_with("`limit`");
    bench.call("read", json!({"path": "f", "column": 3})).await.fails_with("ends before");
}

#[tokio::test]
async fn following_the_notes_reaches_every_byte() {
    let bench = Bench::start().await;
    let short_lines = "short\r\n".repeat(400);
    let (wide, invalid) = ("a日🦀".repeat(2000), [0x99; 900]);
    let parts = [short_lines.as_bytes(), wide.as_bytes(), b"\n", &invalid, b"\nend"];
    bench.put("f", parts.concat());
    let (mut arguments, mut all) = (json!({"path": "f"}), String::new());
    loop {
        let page = bench.call_with("read", arguments, json!({"max_bytes": 1000})).await.ok();
        let (text, note) = page.split_once('[').unwrap_or((&page, ""));
        let ends_in_a_line_break = note.contains("Lines ") && note.contains("Continue");
        let text = if ends_in_a_line_break { text } else { &text[..text.len() - 1] };
        all.extend(text.split_inclusive('\n').map(|line| line.split_once('\t').unwrap().1));
        let Some((_, next)) = note.split_once("Continue with ") else { break };
        arguments = json!({"path": "f"});
        for (name, value) in
            next.trim_end_matches(".]").split(' ').filter_map(|it| it.split_once('='))
        {
            arguments[name] = value.parse::<u64>().unwrap().into();
        }
    }
    assert!(all == String::from_utf8_lossy(&parts.concat()));
}

#[tokio::test]
async fn a_huge_file_is_not_loaded() {
    let bench = Bench::start().await;
    bench.put("f", "text\n".repeat(20_000));
    std::fs::File::options().write(true).open(bench.path("f")).unwrap().set_len(1 << 40).unwrap();
    bench.read("f").await.ok_with("of a 1099511627776-byte file. Continue with offset=");
}

#[tokio::test]
async fn encodings_are_decoded() {
    let bench = Bench::start().await;
    let text = "é\r\n🦀\r\n";
    let with_bom = format!("\u{FEFF}{text}").into_bytes();
    for stored in [with_bom, utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        bench.put("f", stored);
        assert_eq!(bench.read("f").await.ok(), "1\té\r\n2\t🦀\r\n");
    }
    bench.put("f", b"caf\xE9\n");
    assert!(bench.read("f").await.ok_with("not UTF-8").starts_with("1\tcaf\u{FFFD}\n"));
}

#[tokio::test]
async fn what_has_no_text_is_explained() {
    let bench = Bench::start().await;
    bench.put("folder/empty", "");
    bench.put("blank", "\n");
    bench.put("binary", b"\x7FELF\0\0");
    bench.fifo("fifo");
    bench.read("folder/empty").await.ok_with("empty");
    bench.read("blank").await.ok_with("white space");
    bench.read("folder").await.fails_with("is a folder");
    bench.read("binary").await.fails_with("binary file of 6 bytes");
    bench.read("fifo").await.fails_with("FIFO");
    bench.read("/dev/zero").await.fails_with("device");
    bench.read("none").await.fails_with("does not exist");
}

#[tokio::test]
async fn a_table_has_no_line_numbers() {
    let bench = Bench::start().await;
    bench.put("a.tsv", "id\tname\n7\tAnn\n");
    assert_eq!(bench.read("a.tsv").await.ok(), "id\tname\n7\tAnn\n");
}

#[tokio::test]
async fn a_name_that_only_looks_alike_is_found_if_no_other_does() {
    let bench = Bench::start().await;
    bench.put("cafe\u{301}/a\u{202F}b", "narrow");
    bench
        .read("café/a b")
        .await
        .ok_with("1\tnarrow\n[The name only looks the same, and is $'a\\xe2\\x80\\xafb'.]");
    bench.write("café/new", "").await.ok();
    assert!(bench.path("cafe\u{301}/new").exists());
    bench.put("cafe\u{301}/a\u{A0}b", "fixed");
    bench.read("café/a b").await.fails_with("2 names there look the same");
    bench.put("cafe\u{301}/a b", "plain");
    assert_eq!(bench.read("café/a b").await.ok(), "1\tplain");
}
