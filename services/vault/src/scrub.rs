//! Finds known secrets in text and in streams, as they are and as servers encode them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, Match, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

/// A shorter value would match ordinary text, and so is not looked for.
pub const SHORTEST_SECRET: usize = 8;
/// The same for one line of a value that has several.
const SHORTEST_LINE: usize = 20;

/// Knows secrets, to remove them.
#[derive(Default)]
pub struct Scrubber {
    finder: Option<AhoCorasick>,
    /// The secret's name, for each of the finder's patterns.
    names: Vec<String>,
    /// The bytes that the patterns have besides those of any token.
    unusual: Vec<u8>,
    /// The name of each value that has several lines. The finder knows only their long lines.
    multiline: BTreeMap<String, String>,
}

impl Scrubber {
    /// For these names and values. A value with several names goes by the first.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut named, mut multiline) = (BTreeMap::new(), BTreeMap::new());
        // A shell or a server drops the white space around a value.
        let secrets = secrets.into_iter().map(|(name, value)| (name, value.trim()));
        for (name, value) in secrets.filter(|(_, it)| it.len() >= SHORTEST_SECRET) {
            if value.contains('\n') {
                multiline.entry(value.to_owned()).or_insert_with(|| name.to_owned());
            }
            for form in forms(value) {
                named.entry(form).or_insert_with(|| name.to_owned());
            }
        }
        let mut unusual = Vec::from_iter(named.keys().flat_map(|form| form.bytes()));
        unusual.retain(|byte| !is_of_a_token(*byte));
        unusual.sort_unstable();
        unusual.dedup();
        let finder = (!named.is_empty()).then(|| {
            // Escapes come in either case, and headers' names in lower.
            let mut finder = AhoCorasick::builder();
            finder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
            finder.build(named.keys()).expect("secrets are far smaller than its limit of 2 GB")
        });
        Self { finder, names: named.into_values().collect(), unusual, multiline }
    }

    /// `text` with `[secret:NAME]` for each secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        // Backwards, so that a value comes before any that is its start.
        for (value, name) in self.multiline.iter().rev() {
            if text.contains(value) {
                text = text.replace(value, &marker(name)).into();
            }
        }
        let (mut masked, mut done) = (String::new(), 0);
        for found in self.find(text.as_bytes()) {
            masked.extend([&text[done..found.start()], &self.marker(found)]);
            done = found.end();
        }
        if done == 0 { text } else { (masked + &text[done..]).into() }
    }

    /// Overwrites each secret that starts before `limit`, and gives the end of the last. The length
    /// stays, and with it `Content-Length` and the framing of whatever protocol this is.
    fn overwrite_before(&self, bytes: &mut [u8], limit: usize) -> usize {
        let all = Vec::from_iter(self.find(bytes).take_while(|found| found.start() < limit));
        for found in &all {
            let (marker, place) = (self.marker(*found), &mut bytes[found.range()]);
            place.fill(b'*');
            if let Some(start) = place.get_mut(..marker.len()) {
                start.copy_from_slice(marker.as_bytes());
            }
        }
        all.last().map_or(0, Match::end)
    }

    /// Whether there was any.
    pub(crate) fn overwrite(&self, bytes: &mut [u8]) -> bool {
        self.overwrite_before(bytes, usize::MAX) > 0
    }

    /// Takes from `pending`, the rest of a stream so far, all that cannot be the start of a secret.
    ///
    /// What stays is its last word, whatever that is. To keep only what does start a secret would
    /// let a server spell one out, a letter at a time, from what is held back.
    pub(crate) fn release(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let longest = self.finder.as_ref().map_or(0, AhoCorasick::max_pattern_len);
        let is_of_a_word = |byte: &&u8| is_of_a_token(**byte) || self.unusual.contains(byte);
        let held = pending.iter().rev().take(longest).take_while(is_of_a_word).count();
        let limit = pending.len() - held;
        let end = self.overwrite_before(pending, limit).max(limit);
        let rest = pending.split_off(end);
        std::mem::replace(pending, rest)
    }

    fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Match> + 'a {
        self.finder.iter().flat_map(move |finder| finder.find_iter(bytes))
    }

    fn marker(&self, found: Match) -> String {
        marker(&self.names[found.pattern().as_usize()])
    }
}

fn marker(name: &str) -> String {
    format!("[secret:{name}]")
}

fn is_of_a_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~+/=%\\".contains(&byte)
}

/// None has a line break, so the end of a line always lets a stream go on.
fn forms(value: &str) -> impl Iterator<Item = String> {
    let is_body = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    let lines = value.lines().map(str::trim).filter(is_body).map(str::to_owned);
    let plain = [value.to_owned()].into_iter().chain(base64_forms(value));
    plain.flat_map(escaped_forms).chain(lines).filter(|form| !form.contains('\n'))
}

/// At each alignment, less the characters that also depend on the bytes around it.
fn base64_forms(value: &str) -> impl Iterator<Item = String> {
    [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].into_iter().flat_map(move |engine| {
        (0..3_usize).map(move |before| {
            let encoded = engine.encode(" ".repeat(before) + value);
            encoded[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6].to_owned()
        })
    })
}

/// Encoders differ in what they leave alone.
fn escaped_forms(text: String) -> Vec<String> {
    let escape = |text: &str, is_left: &dyn Fn(char) -> bool, write: &dyn Fn(char) -> String| {
        String::from_iter(text.chars().map(|c| if is_left(c) { c.into() } else { write(c) }))
    };
    let percent = |c: char| c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
    let unicode =
        |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    let mut forms = Vec::new();
    for left in ["-_.~", "-_.~/", "-_.~!'()*", "-_.*"] {
        let form = escape(&text, &|c| c.is_ascii_alphanumeric() || left.contains(c), &percent);
        forms.extend([form.replace("%20", "+"), form]);
    }
    let quoted = serde_json::Value::from(text.as_str()).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = escape(json, &|c| c.is_ascii(), &unicode);
    for special in ["<>&", "<>&'=", "<>&'+"] {
        forms.push(escape(json, &|c| !special.contains(c), &unicode));
    }
    let html = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    forms.extend([json.to_owned(), ascii.replace('/', "\\/"), ascii]);
    for quote in ["\"", "&quot;", "&#34;"] {
        let apostrophes = ["'", "&#x27;", "&#39;", "&#039;", "&apos;"];
        forms.extend(apostrophes.map(|it| html.replace('"', quote).replace('\'', it)));
    }
    forms.push(text);
    forms
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const KEY: &str = "dummy/Key+0123456789=é\"&";

    #[test]
    fn each_form_is_masked_and_other_text_is_not_copied() {
        let pem = "-----BEGIN KEY-----\nabcdefghijklmnopqrstuvwxyz\n-----END KEY-----";
        let scrubber = Scrubber::new([("KEY", KEY), ("SHORT", "word"), ("PEM", pem)]);
        for form in [
            KEY,
            "dummy%2FKey%2B0123456789%3D%C3%A9%22%26",
            "dummy/Key%2b0123456789%3d%c3%a9%22%26",
            r#"dummy/Key+0123456789=é\"&"#,
            r#"dummy\/Key+0123456789=\u00e9\"&"#,
            r#"dummy/Key+0123456789=é\"\u0026"#,
            "dummy/Key+0123456789=é&quot;&amp;",
        ] {
            assert_eq!(scrubber.mask(&format!("é {form}.")), "é [secret:KEY].");
        }
        for user in ["", "a:", "ab:", "abc:"] {
            let encoded = BASE64_STANDARD.encode(format!("{user}{KEY}"));
            let left = scrubber.mask(&encoded).replace("[secret:KEY]", "");
            assert!(left.len() <= 9, "{left}");
        }
        let indented = scrubber.mask(&pem.replace('\n', "\n ")).into_owned();
        assert_eq!(indented, "-----BEGIN KEY-----\n [secret:PEM]\n -----END KEY-----");
        assert!(matches!(scrubber.mask("a word of dummy/Key"), Cow::Borrowed(_)));
    }

    #[test]
    fn quotes_are_known_as_each_language_escapes_them_in_html() {
        let scrubber = Scrubber::new([("KEY", "dummy'pass\"")]);
        for form in ["&#x27;pass&quot;", "&#39;pass&#34;", "&#039;pass&quot;", "&apos;pass\""] {
            assert_eq!(scrubber.mask(&format!("dummy{form}")), "[secret:KEY]");
        }
    }

    #[test]
    fn white_space_in_or_around_a_value_does_not_save_it() {
        let (login, longer) = ("user=dummy\npin=0123", "user=dummy\npin=0123\npuk=4567");
        let scrubber = Scrubber::new([("A", login), ("B", longer), ("C", " dummy-0123\n")]);
        let text = format!("{login}, {longer}, dummy-0123");
        assert_eq!(scrubber.mask(&text), "[secret:A], [secret:B], [secret:C]");
    }

    #[test]
    fn a_stream_is_the_same_wherever_it_is_cut() {
        let longer = format!("{KEY}-and-more");
        let scrubber = Scrubber::new([("KEY", KEY), ("LONGER", &*longer), ("TINY", "12345678")]);
        let text = format!("{KEY}{KEY} {}{longer}\n12345678 {KEY}", "x".repeat(300));
        let (key, longer) =
            (format!("{:*<25}", "[secret:KEY]"), format!("{:*<34}", "[secret:LONGER]"));
        let expected = format!("{key}{key} {}{longer}\n******** {key}", "x".repeat(300));
        for size in 1..text.len() {
            let (mut pending, mut sent) = (Vec::new(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                pending.extend(chunk);
                sent.extend(scrubber.release(&mut pending));
            }
            scrubber.overwrite(&mut pending);
            assert_eq!(String::from_utf8([sent, pending].concat()).unwrap(), expected, "{size}");
        }
    }

    #[test]
    fn what_is_held_back_tells_nothing_of_a_secret() {
        let scrubber = Scrubber::new([("KEY", "dummy-0123456789")]);
        let released = |text: &str| String::from_utf8(scrubber.release(&mut text.into())).unwrap();
        assert_eq!([released("is it dum"), released("is it dux")], ["is it ", "is it "]);
        assert_eq!(released("data: dum\n\n"), "data: dum\n\n");
    }
}
