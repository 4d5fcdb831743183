//! `.env` files.
//!
//! Values are literal. The usual parsers expand `$NAME` from the real environment, which would
//! mangle keys that hold a `$`, and let a cloned project copy the user's keys into its own. They
//! also quote the offending line in errors, secret and all.

use std::collections::BTreeMap;
use std::path::Path;

pub(super) type Variables = BTreeMap<String, String>;

pub(super) fn parse(path: &Path, text: &str) -> Result<Variables, String> {
    let mut variables = Variables::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return Ok(variables);
        }
        if rest.starts_with('#') {
            rest = line_of(rest).1;
            continue;
        }
        let (name, value, after) = assignment(rest).map_err(|fix| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            format!("{}:{line}: {fix}", path.display())
        })?;
        variables.insert(name.to_owned(), value);
        rest = after;
    }
}

fn line_of(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name and value that `text` starts with, and what follows them.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    const FORM: &str = "write each line as NAME=value";
    let (left, right) = text.split_at(line_of(text).0.find('=').ok_or(FORM)?);
    let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return Err(FORM),
    };
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return Err("a name holds only letters, digits and `_`");
    }
    let raw = &right[1..];
    let start = raw.trim_start_matches([' ', '\t', '\u{a0}']);
    let (value, after) = match start.chars().next() {
        Some(quote @ ('"' | '\'')) => quoted(&start[1..], quote).ok_or("close the quote")?,
        Some('\u{201c}' | '\u{2018}') => return Err("use straight quotes"),
        _ => {
            let (line, after) = line_of(raw);
            let comment =
                line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
            return Ok((
                name,
                line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned(),
                after,
            ));
        }
    };
    let (trailing, after) = line_of(after);
    match trailing.trim_start().chars().next() {
        None | Some('#') => Ok((name, value, after)),
        Some(_) => Err("only a comment may follow the closing quote"),
    }
}

fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}
