//! Files that are not UTF-8.

use serde_json::{Value, json};

use crate::support::{Answer, Bench, utf16};

/// An agent that has read `f` with an encoding, as the harness would remember it.
struct Reader {
    bench: Bench,
    meta: Value,
}

impl Reader {
    async fn of(stored: &[u8], encoding: &str, shown: &str) -> Self {
        let bench = Bench::start().await;
        bench.put("f", stored);
        let answer = bench.call("read", json!({"path": "f", "encoding": encoding})).await;
        let meta = json!({"known": {"files": answer.meta["planck/files"]}});
        answer.ok_with(shown);
        Self { bench, meta }
    }

    async fn write(&self, content: &str) -> Answer {
        let arguments = json!({"path": "f", "content": content});
        self.bench.call_with("write", arguments, self.meta.clone()).await
    }

    async fn edit(&self, old: &str, new: &str) -> Answer {
        let arguments = json!({"path": "f", "old_string": old, "new_string": new});
        self.bench.call_with("edit", arguments, self.meta.clone()).await
    }
}

#[tokio::test]
async fn a_named_encoding_is_read_and_kept() {
    let cases: [(&str, &[u8], &str); 4] = [
        ("latin1", b"\xE3", "ã"),
        ("koi8-r", b"\xD6", "ж"),
        ("shift_jis", b"\x95\x5C", "表"),
        ("utf-16le", b"a\0", "a"),
    ];
    for (encoding, stored, text) in cases {
        let reader = Reader::of(stored, encoding, text).await;
        reader.edit(text, &text.repeat(2)).await.ok();
        assert_eq!(reader.bench.get("f"), stored.repeat(2));
        reader.write(&text.repeat(3)).await.ok_with("It is still");
        assert_eq!(reader.bench.get("f"), stored.repeat(3));
    }
}

#[tokio::test]
async fn what_would_lose_or_mix_text_is_refused() {
    let cases: [(&str, &[u8], &str, &str); 3] = [
        ("windows-1252", b"a\xE3", "aã", "has no `🦀`"),
        ("windows-1252", "aã".as_bytes(), "aÃ£", "is valid UTF-8"),
        ("shift_jis", b"a\x95", "not valid Shift_JIS", "not valid Shift_JIS"),
    ];
    for (encoding, stored, shown, cause) in cases {
        let reader = Reader::of(stored, encoding, shown).await;
        reader.edit("a", "🦀").await.fails_with(cause);
        reader.write("🦀").await.fails_with(cause);
        assert_eq!(reader.bench.get("f"), stored);
    }
}

#[tokio::test]
async fn no_encoding_is_guessed() {
    let bench = Bench::start().await;
    // The second byte of this Shift_JIS character is a backslash in ASCII.
    bench.put("f", b"a\n\x95\x5C\n");
    bench.read("f").await.ok_with("`encoding`");
    bench.call("read", json!({"path": "f", "encoding": "ansi"})).await.fails_with("not a known");
    bench.write("f", "b\n").await.fails_with("not UTF-8 (see line 2)");
    bench.edit("f", "\\", "/").await.fails_with("not UTF-8");
    assert_eq!(bench.get("f"), b"a\n\x95\x5C\n");
}

#[tokio::test]
async fn write_keeps_utf16_and_its_bom() {
    let bench = Bench::start().await;
    for pair in [u16::to_le_bytes, u16::to_be_bytes] {
        bench.put("f", utf16("old", pair));
        bench.write("f", "né").await.ok_with("It is still UTF-16");
        assert_eq!(bench.get("f"), utf16("né", pair));
    }
}
