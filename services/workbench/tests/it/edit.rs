//! What `edit` matches, and what it leaves alone.

use serde_json::json;

use crate::support::{Bench, utf16};

#[tokio::test]
async fn edits_match_across_endings_and_keep_them() {
    let bench = Bench::start().await;
    let cases = [
        ("\u{FEFF}a\r\nb\r\n", "a\nb", "x\ny\nz", "\u{FEFF}x\r\ny\r\nz\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\nc\r\n", "\nb", "", "a\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"),
        ("a\r\nb\nc\r\nd\n", "c", "x", "a\r\nb\nx\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nx\nc\nd", "a\r\nx\nc\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nc\nd", "a\r\nc\r\nd\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc\n", "new\na\nb\nc\n", "new\r\na\r\nb\nc\r\n"),
        ("a\rb\r\r\nc", "c", "x", "a\rb\r\r\nx"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
    ];
    for (before, old, new, after) in cases {
        bench.put("f", before);
        bench.edit("f", old, new).await.ok();
        assert_eq!(String::from_utf8(bench.get("f")).unwrap(), after, "{before:?} {old:?} {new:?}");
    }
}

#[tokio::test]
async fn an_edit_that_changes_nothing_is_an_error() {
    let bench = Bench::start().await;
    bench.put("f", "a\r\n  b\r\n");
    bench.edit("f", "a", "a").await.fails_with("nothing would change");
    bench.edit("f", "a\n  b", "a\r\n  b").await.fails_with("unchanged");
    bench.edit("f", "", "x").await.fails_with("empty");
    bench.edit("f", "z", "x").await.fails_with("not found");
    assert_eq!(bench.get("f"), b"a\r\n  b\r\n");
}

#[tokio::test]
async fn several_matches_need_replace_all() {
    let bench = Bench::start().await;
    bench.put("f", "x\r\nooo\nx\n");
    bench.edit("f", "x", "y").await.fails_with("2 times (line 1, 3)");
    bench.edit("f", "oo", "y").await.fails_with("2 times");
    let all = json!({"path": "f", "old_string": "x", "new_string": "x\nx", "replace_all": true});
    bench.call("edit", all).await.ok_with("2 places");
    assert_eq!(bench.get("f"), b"x\r\nx\r\nooo\nx\nx\n");
}

#[tokio::test]
async fn bytes_that_are_not_utf8_survive() {
    let bench = Bench::start().await;
    bench.put("f", b"one\n\n\n\n\n\n\n\nbrand\x99 \xE6\x97\n");
    bench.edit("f", "one", "two").await.ok();
    bench.edit("f", "brand\u{FFFD}", "x").await.fails_with("not UTF-8");
    assert_eq!(bench.get("f"), b"two\n\n\n\n\n\n\n\nbrand\x99 \xE6\x97\n");
    bench.edit("f", "two", "é").await.fails_with("not UTF-8 (see line 9)");
}

#[tokio::test]
async fn utf16_stays_utf16_or_is_refused() {
    let bench = Bench::start().await;
    for pair in [u16::to_le_bytes, u16::to_be_bytes] {
        bench.put("f", utf16("a\r\nb 🦀\r\n", pair));
        bench.edit("f", "a\nb", "é\nc").await.ok();
        assert_eq!(bench.get("f"), utf16("é\r\nc 🦀\r\n", pair));

        let damaged = [utf16("a", pair), pair(0xD800).to_vec()].concat();
        bench.put("f", &damaged);
        bench.edit("f", "a", "b").await.fails_with("not valid");
        assert_eq!(bench.get("f"), damaged);
    }
}

#[tokio::test]
async fn what_cannot_be_edited_is_refused() {
    let bench = Bench::start().await;
    bench.edit("none", "a", "b").await.fails_with("does not exist");
    bench.put("binary", b"a\0");
    bench.edit("binary", "a", "b").await.fails_with("binary file");
    std::fs::File::create(bench.path("huge")).unwrap().set_len(100_000_001).unwrap();
    bench.edit("huge", "a", "b").await.fails_with("over 100 MB");

    bench.put("f", "a".repeat(2000));
    let all = json!({"path": "f", "old_string": "aa", "new_string": "b".repeat(100_001), "replace_all": true});
    bench.call("edit", all).await.fails_with("over 100 MB");
    assert_eq!(bench.get("f").len(), 2000);
}

#[tokio::test]
async fn random_edits_change_just_what_they_match() {
    let bench = Bench::start().await;
    let plain = |text: &str| text.replace("\r\n", "\n");
    let mut edited = 0;
    for seed in 0..600 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let endings = [["\n", "\n"], ["\r\n", "\r\n"], ["\n", "\r\n"]][rng.usize(..3)];
        let mut text = |length, [one, other]: [&str; 2]| -> String {
            let pieces = ["a", "b", "é", " ", one, other];
            (0..rng.usize(length)).map(|_| rng.choice(pieces).unwrap()).collect()
        };
        let before = text(1..30, endings);
        let (old, new) = (text(1..4, ["\n", "\r\n"]), text(0..6, ["\n", "\r\n"]));
        let (file, needle, all) = (plain(&before), plain(&old), rng.bool());
        // Such an edit asks for other endings.
        if needle == plain(&new) {
            continue;
        }
        bench.put("f", &before);
        let edit = json!({"path": "f", "old_string": old, "new_string": new, "replace_all": all});
        let failed = bench.call("edit", edit).await.failed;
        let after = String::from_utf8(bench.get("f")).unwrap();
        let case = format!("seed {seed}: {before:?}, {old:?} to {new:?}, gave {after:?}");
        let (first, last) = (file.find(&needle), file.rfind(&needle));
        if first.is_none() && !failed {
            let bare = |text: &str| text.replace(char::is_whitespace, "");
            let (before, old) = (bare(&before), bare(&old));
            let replaced_at =
                |at| format!("{}{}{}", &before[..at], bare(&new), &before[at + old.len()..]);
            let mut places = (0..before.len())
                .filter(|at| before.get(*at..).is_some_and(|it| it.starts_with(&old)));
            assert!(places.any(|at| replaced_at(at) == bare(&after)), "{case}");
            continue;
        }
        assert_eq!(failed, first.is_none() || (!all && first != last), "{case}");
        let (Some(first), Some(last), false) = (first, last, failed) else {
            assert_eq!(after, before, "{case}");
            continue;
        };
        edited += 1;
        assert_eq!(plain(&after), file.replace(&needle, &plain(&new)), "{case}");
        let lines: Vec<_> = before.split_inclusive('\n').collect();
        let line_at = |offset| file[..offset].matches('\n').count();
        let rest = lines.get(line_at(last + needle.len()) + 1..).unwrap_or_default();
        assert!(after.starts_with(&lines[..line_at(first)].concat()), "{case}");
        assert!(after.ends_with(&rest.concat()), "{case}");
        if endings[0] == endings[1] && before.contains('\n') {
            assert_eq!(after, plain(&after).replace('\n', endings[0]), "{case}");
        }
    }
    assert!(edited > 100, "only {edited} edits matched");
}

#[tokio::test]
async fn a_match_that_differs_in_white_space_takes_the_files_indentation() {
    let bench = Bench::start().await;
    #[rustfmt::skip]
    let cases = [
        ("f:\n    x = 1  \n    y\n", "    x = 1\n    y", "    z", "f:\n    z\n"),
        ("f:\n    a\n    b\n", "a\nb", "if c:\n    a\n\nb", "f:\n    if c:\n        a\n\n    b\n"),
        ("a\n  b\n", "    a\n      b\n", "    a\n      c\n", "a\n  c\n"),
        ("\tif {\r\n\t\tb\r\n", "    if {\n        b", "    if {\n        c {\n            d", "\tif {\r\n\t\tc {\r\n\t\t\td\r\n"),
        ("f:\n    a \n    b\n", "a\n    b", "c\n    d", "f:\n    c\n    d\n"),
        ("  s = \"a  b\"\n  c\n", "  s = \"a b\"\n  c", "  s = \"a b\"\n  d", "  s = \"a  b\"\n  d\n"),
        ("s = \"a  b\"\nc\n", "s = \"a b\"\nc", "s = \"a b\"\nd", "s = \"a  b\"\nd\n"),
        ("  p(\"a  b\")\n", "  p(\"a b\")", "  try:\n    p(\"a b\")", "  try:\n    p(\"a  b\")\n"),
        ("a\tb\t1\n", "a b 1", "a c 1", "a\tc\t1\n"),
        ("all:\n\techo  a\n", "all:\n    echo a", "all:\n    echo b", "all:\n\techo  b\n"),
        ("a\n\n\nb\nc\n", "a\nb\nc", "a\nb\nd\ne", "a\n\n\nb\nd\ne\n"),
        ("a\n\nb\n", "a\nb\n", "c\nd\n", "c\n\nd\n"),
        ("a\n\nb\nc\n", "a\nb\nc", "x\na\nb", "x\na\n\nb\n"),
        ("x = f(a,\u{A0}b) + 1\n", "f(a, b)", "g()", "x = g() + 1\n"),
        ("a\n  b \n  c\n", "\n  b\n  ", "\n  ", "a\n  c\n"),
        ("\u{FEFF}a \n\nb", "a\nb\n", "c\n", "\u{FEFF}c\n"),
        ("a\n\tb\n", "1\ta\n2\t\tb", "a\n\tc", "a\n\tc\n"),
    ];
    for (before, old, new, after) in cases {
        bench.put("f", before);
        bench.edit("f", old, new).await.ok_with("was not exact");
        assert_eq!(String::from_utf8(bench.get("f")).unwrap(), after, "{before:?} {old:?} {new:?}");
    }
}

#[tokio::test]
async fn a_loose_match_with_two_readings_is_refused_and_the_text_is_shown() {
    let bench = Bench::start().await;
    let unclear = "not clear how to space";
    for (before, old, new, words) in [
        ("a  b\na\tb\n", "a b", "c", "several places"),
        ("if x:\n    a\nb\n", "if x:\n    a\n    b", "c", unclear),
        ("    a \n", "  a\n", "  b:\n    c\n", unclear),
        ("a \nb\n", "    a\n    b", "c", unclear),
        ("a  b\n", "a b", "a\tb", unclear),
        ("a\tb\n", "a b", "c d", unclear),
        ("a\tb\n", "a b", "a c\na d", unclear),
        ("id\tname\n7\tAnn\n", "8\tAnn", "8\tBo", "was not found."),
        ("max \n", " x\n", " y\n", "was not found."),
        ("a\nb\n", "1\ta\n2\tb", "1\ta\nc", "line numbers"),
    ] {
        bench.put("f", before);
        assert!(bench.edit("f", old, new).await.fails_with(words).contains("\n1\t"), "{old:?}");
        assert_eq!(bench.get("f"), before.as_bytes());
    }
    bench.put("f", String::from_iter((1..=99).map(|it| format!("let v{it} = {it};\n"))));
    let shown = bench.edit("f", "let v70 = 0;", "x").await.fails_with("\n70\tlet v70 = 70;\n");
    assert!(shown.lines().count() < 8, "{shown}");
}
