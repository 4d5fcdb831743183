//! Colours code in one pass. It knows only comments, strings, numbers and words, which is enough
//! for reading, and needs no grammars in the binary.

use askama::Template;

use super::languages::{LANGUAGES, Language};

/// Code is split into runs of this many lines, so that a browser lays out only the run that grows.
const RUN_LINES: usize = 20;

/// A class, which is empty for plain text, and the text.
pub type Token<'a> = (&'static str, &'a str);

#[derive(Template)]
#[template(path = "code.html")]
struct Block<'a> {
    caption: &'a str,
    runs: Vec<Vec<Token<'a>>>,
}

/// The code under a caption, with a button that copies it.
pub fn code_block(caption: &str, language: &str, code: &str) -> String {
    let name = language.to_ascii_lowercase();
    let code = code.trim_end_matches(['\r', '\n']);
    let tokens = match (language_named(&name), name.as_str()) {
        (Some(language), _) => tokens(language, code),
        (None, "diff" | "patch") => code.split_inclusive('\n').map(diff_line).collect(),
        (None, _) => vec![("", code)],
    };
    Block { caption, runs: runs(tokens) }.to_string()
}

/// The tokens of each line of `code`, in the language that the file's name suggests. Every line
/// must end with a line break, which the tokens leave out.
pub fn lines_of_file<'a>(path: &str, code: &'a str) -> Vec<Vec<Token<'a>>> {
    let ending = path.rsplit(['/', '.']).next().unwrap_or_default().to_ascii_lowercase();
    let all = language_named(&ending).map_or_else(|| vec![("", code)], |it| tokens(it, code));
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    for (class, text) in all {
        for piece in text.split_inclusive('\n') {
            line.push((class, piece.trim_end_matches('\n')));
            if piece.ends_with('\n') {
                lines.push(std::mem::take(&mut line));
            }
        }
    }
    lines
}

/// The HTML of each run, if `html` is one code block and no more.
pub fn runs_of(html: &str) -> Option<Vec<&str>> {
    let inside = html.strip_prefix("<figure")?.strip_suffix("</code></pre></figure>")?;
    let starts: Vec<_> = inside.match_indices(r#"<span class="run">"#).map(|(at, _)| at).collect();
    let ends = starts.iter().copied().skip(1).chain([inside.len()]);
    let runs = starts.iter().zip(ends).map(|(&start, end)| &inside[start..end]);
    (!inside.contains("<figure")).then(|| runs.collect())
}

fn runs(tokens: Vec<Token<'_>>) -> Vec<Vec<Token<'_>>> {
    let mut runs = Vec::new();
    let mut run = Vec::new();
    let mut lines = 0;
    for (class, text) in tokens {
        for piece in text.split_inclusive('\n') {
            run.push((class, piece));
            lines += usize::from(piece.ends_with('\n'));
            if lines == RUN_LINES {
                runs.push(std::mem::take(&mut run));
                lines = 0;
            }
        }
    }
    runs.push(run);
    runs
}

fn diff_line(line: &str) -> Token<'_> {
    let class = match line.as_bytes() {
        [b'+', ..] => "ok",
        [b'-', ..] => "danger",
        [b'@', ..] => "c",
        _ => "",
    };
    (class, line)
}

fn tokens<'a>(language: &Language, code: &'a str) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    let mut plain_from = 0;
    let mut at = 0;
    while at < code.len() {
        let (class, length) = language.token(&code[..at], &code[at..]);
        if !class.is_empty() {
            tokens.extend([("", &code[plain_from..at]), (class, &code[at..at + length])]);
            plain_from = at + length;
        }
        at += length;
    }
    tokens.push(("", &code[plain_from..]));
    tokens
}

impl Language {
    /// The class and the length of the token that `rest` starts with.
    fn token(&self, before: &str, rest: &str) -> (&'static str, usize) {
        let opens = |mark: &str| {
            // The mark starts no comment in `$#`, or in a URL.
            let follows_text = before.ends_with(|c: char| !c.is_whitespace() && c != ';');
            rest.starts_with(mark) && !(follows_text && (mark == "#" || before.ends_with(':')))
        };
        if let Some((open, close)) = self.comments.iter().find(|(open, _)| opens(open)) {
            let end = rest[open.len()..].find(close);
            return ("c", end.map_or(rest.len(), |end| open.len() + end + close.len()));
        }
        if let Some(quote) = self.quotes.iter().find(|quote| rest.starts_with(**quote))
            && !(*quote == "'" && before.ends_with(char::is_alphabetic) && self.has_bare_words)
        {
            let length = string_length(rest, quote);
            return (
                if self.has_keys && rest[length..].starts_with(':') { "t" } else { "s" },
                length,
            );
        }
        let is_inside =
            |c: char| c.is_alphanumeric() || c == '_' || (c == '-' && self.has_bare_words);
        match rest.find(|c| !is_inside(c)).unwrap_or(rest.len()) {
            0 => ("", rest.chars().next().map_or(1, char::len_utf8)),
            length => (self.class_of_word(before, &rest[..length], &rest[length..]), length),
        }
    }

    fn class_of_word(&self, before: &str, word: &str, after: &str) -> &'static str {
        let is_keyword =
            |known: &str| known == word || (self.ignores_case && known.eq_ignore_ascii_case(word));
        if self.has_tags {
            let is_tag = before.ends_with('<') || before.ends_with("</");
            return if is_tag {
                "k"
            } else if after.starts_with('=') {
                "t"
            } else {
                ""
            };
        }
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            "n"
        } else if self.has_keys && (after.starts_with(':') || after.starts_with(" =")) {
            "t"
        } else if !before.ends_with(['.', '/']) && self.keywords.split(' ').any(is_keyword) {
            "k"
        } else if after.starts_with('(') || after.starts_with("!(") {
            "f"
        } else if !self.has_bare_words && word.starts_with(char::is_uppercase) {
            "t"
        } else {
            ""
        }
    }
}

/// A stray quote colours no more than its line.
fn string_length(rest: &str, quote: &str) -> usize {
    let spans_lines = quote.len() > 1 || quote == "`";
    let mut letters = rest.char_indices().skip(quote.len());
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '\n' if !spans_lines => return at,
            _ if rest[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    rest.len()
}

fn language_named(name: &str) -> Option<&'static Language> {
    LANGUAGES.iter().find(|language| language.names.split(' ').any(|known| known == name))
}
