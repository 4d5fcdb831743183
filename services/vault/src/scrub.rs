//! Finds known secrets in text and in streams, also in the encodings that servers use.

use std::borrow::Cow;
use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, Match, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

/// A shorter value would match ordinary text, and so is not looked for.
pub const SHORTEST_SECRET: usize = 8;
/// The shortest line of a multi-line value that is looked for by itself.
const SHORTEST_LINE: usize = 20;

/// Removes a set of known secrets from text.
#[derive(Default)]
pub struct Scrubber {
    finder: Option<AhoCorasick>,
    /// The secret's name, for each of the finder's patterns.
    names: Vec<String>,
    /// The bytes that occur in the patterns but that [`is_token_byte`] does not accept.
    extra_word_bytes: Vec<u8>,
    /// The name of each value that has several lines. The finder knows only their long lines.
    multiline: BTreeMap<String, String>,
}

impl Scrubber {
    /// Takes pairs of a name and a value. A value with several names is masked with the first.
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
        let mut extra_word_bytes = Vec::from_iter(named.keys().flat_map(|form| form.bytes()));
        extra_word_bytes.retain(|byte| !is_token_byte(*byte));
        extra_word_bytes.sort_unstable();
        extra_word_bytes.dedup();
        let finder = (!named.is_empty()).then(|| {
            // Escapes such as `%2F` come in either case, and header names are lowercased.
            let mut finder = AhoCorasick::builder();
            finder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
            finder.build(named.keys()).expect("secrets are far smaller than its limit of 2 GB")
        });
        Self { finder, names: named.into_values().collect(), extra_word_bytes, multiline }
    }

    /// `text` with `[secret:NAME]` for each secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        // In reverse order, so that a value is replaced before any value that is its prefix.
        for (value, name) in self.multiline.iter().rev() {
            if let Some(masked) = mask_lines(&text, value, name) {
                text = masked.into();
            }
        }
        let (mut masked, mut done) = (String::new(), 0);
        for found in self.find(text.as_bytes()) {
            masked.extend([&text[done..found.start()], &self.marker(found)]);
            done = found.end();
        }
        if done == 0 { text } else { (masked + &text[done..]).into() }
    }

    /// Overwrites each secret that starts before `limit`, and returns where the last one ends. The
    /// length does not change, so `Content-Length` and any other framing stay valid.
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

    /// Overwrites every secret in place. Returns whether it found one.
    pub(crate) fn overwrite(&self, bytes: &mut [u8]) -> bool {
        self.overwrite_before(bytes, usize::MAX) > 0
    }

    /// `pending` holds a stream's unsent bytes. This removes and returns, scrubbed, all of them
    /// that cannot be the start of a secret.
    ///
    /// The last word is always held back. If only a real start of a secret were, a server could
    /// learn the secret a letter at a time, by watching what is held back.
    pub(crate) fn take_scrubbed(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let longest = self.finder.as_ref().map_or(0, AhoCorasick::max_pattern_len);
        let is_word_byte =
            |byte: &&u8| is_token_byte(**byte) || self.extra_word_bytes.contains(byte);
        let held = pending.iter().rev().take(longest).take_while(is_word_byte).count();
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

/// Masks a `value` of several lines, whichever endings they have, and also where `read` or `grep`
/// has numbered them. `None` if it is not there.
fn mask_lines(text: &str, value: &str, name: &str) -> Option<String> {
    let mut lines = value.lines();
    let first = lines.next()?;
    let (mut masked, mut done) = (String::new(), 0);
    for (end, _) in text.match_indices('\n') {
        let before = text[..end].strip_suffix('\r').unwrap_or(&text[..end]);
        let Some(at) = before.strip_suffix(first).map(str::len) else { continue };
        let rest = lines.clone().try_fold(&text[end..], after_next_line);
        if let Some(rest) = rest.filter(|_| at >= done) {
            masked.extend([&text[done..at], &marker(name)]);
            done = text.len() - rest.len();
        }
    }
    (done > 0).then(|| masked + &text[done..])
}

/// What follows `line`, if `text` starts with a line break and then has it, perhaps after a label
/// such as `7\t`, `path:7:` or `path-7-`.
fn after_next_line<'a>(text: &'a str, line: &str) -> Option<&'a str> {
    let text = text.strip_prefix('\r').unwrap_or(text).strip_prefix('\n')?;
    let shown = &text[..text.find('\n').unwrap_or(text.len())];
    let labels = shown.match_indices(['\t', ':', '-']).map(|(at, _)| at);
    let labels = labels.filter(|at| shown[..*at].ends_with(|c: char| c.is_ascii_digit()));
    let starts = [0].into_iter().chain(labels.map(|at| at + 1));
    let mut rests = starts.filter_map(|at| text[at..].strip_prefix(line));
    // A short line may also be the start of its own label, so one that ends the line comes first.
    let ends_line = |rest: &&str| rest.is_empty() || rest.starts_with(['\r', '\n']);
    rests.clone().find(ends_line).or_else(|| rests.next())
}

fn marker(name: &str) -> String {
    format!("[secret:{name}]")
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~+/=%\\".contains(&byte)
}

/// The ways in which `value` may appear. None has a line break, so a stream is never held back at
/// the end of a line.
fn forms(value: &str) -> impl Iterator<Item = String> {
    let is_body = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    let lines = value.lines().map(str::trim).filter(is_body).map(str::to_owned);
    let plain = [value.to_owned()].into_iter().chain(base64_forms(value));
    plain.flat_map(escaped_forms).chain(lines).filter(|form| !form.contains('\n'))
}

/// `value` in base64 at each of the three alignments, without the first and last characters where
/// those depend on the neighbouring bytes.
fn base64_forms(value: &str) -> impl Iterator<Item = String> {
    [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].into_iter().flat_map(move |engine| {
        (0..3_usize).map(move |before| {
            let encoded = engine.encode(" ".repeat(before) + value);
            encoded[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6].to_owned()
        })
    })
}

/// `text` with URL, JSON and HTML escapes. Each has variants, as encoders differ in what they
/// escape.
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
        assert_eq!(scrubber.mask("9\tuser=dummy\n10\tpin=0123\n"), "9\t[secret:A]\n");
        assert_eq!(scrubber.mask("a-1:9:user=dummy\r\na-1-10-pin=0123"), "a-1:9:[secret:A]");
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
            let sent = crate::fuzzing::scrub_stream(&scrubber, text.as_bytes().chunks(size));
            assert_eq!(String::from_utf8(sent).unwrap(), expected, "{size}");
        }
    }

    #[test]
    fn what_is_held_back_tells_nothing_of_a_secret() {
        let scrubber = Scrubber::new([("KEY", "dummy-0123456789")]);
        let released =
            |text: &str| String::from_utf8(scrubber.take_scrubbed(&mut text.into())).unwrap();
        assert_eq!([released("is it dum"), released("is it dux")], ["is it ", "is it "]);
        assert_eq!(released("data: dum\n\n"), "data: dum\n\n");
    }
}
