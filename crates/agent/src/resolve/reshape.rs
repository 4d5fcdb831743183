//! Converts other harnesses' arguments that differ from ours by more than their names.

use serde_json::{Value, json};

use super::fields::{Fields, flag, is_among, list, set, take, take_as, text, whole};

/// ripgrep's names for kinds of file, where they are not just the extension.
const FILE_TYPES: [(&str, &str); 12] = [
    ("rust", "rs"),
    ("py python", "py,pyi"),
    ("js javascript", "js,jsx,mjs,cjs,vue"),
    ("ts typescript", "ts,tsx,mts,cts"),
    ("c", "c,h"),
    ("cpp", "cpp,cc,cxx,hpp,hh,hxx,h"),
    ("ruby", "rb"),
    ("csharp", "cs"),
    ("kotlin", "kt,kts"),
    ("md markdown", "md,markdown,mdx"),
    ("yaml", "yaml,yml"),
    ("sh", "sh,bash,zsh"),
];
const PLAIN_FILE_TYPES: &str = "go java json toml html css php swift sql lua xml txt";

pub(super) fn read(fields: &mut Fields, _: &str) -> Result<(), String> {
    match take_as(fields, "paths files file_paths", list).as_deref() {
        None => {}
        Some([Value::String(only)]) => set(fields, "path", &**only)?,
        Some(_) => return Err("read takes one `path`; make a call for each file".to_owned()),
    }
    let range = take_as(fields, "view_range", |range| match &list(range)?[..] {
        [first, last] => whole(first).zip(whole(last)),
        _ => None,
    });
    range.map(|(first, _)| set(fields, "offset", first)).transpose()?;
    let last = take_as(fields, "end_line line_end end_line_one_indexed_inclusive", whole);
    // Elsewhere 0 and -1 mean no limit.
    take_as(fields, "limit", |limit| whole(limit).filter(|limit| *limit < 1));
    let first = fields.get("offset").and_then(whole).unwrap_or(1);
    if first < 0 {
        return Err("`offset` is a line's number, and cannot count from the end".to_owned());
    }
    match last.or(range.map(|(_, last)| last)).filter(|last| *last > 0) {
        Some(last) if last < first => return Err("the last line is before the first".to_owned()),
        Some(last) => set(fields, "limit", last - first.max(1) + 1)?,
        None => {}
    }
    if take_as(fields, "should_read_entire_file", flag) == Some(true) {
        fields.retain(|name, _| name != "offset" && name != "limit");
    }
    Ok(())
}

/// Cline and Roo send `diff`, made of search and replace blocks.
pub(super) fn edit(fields: &mut Fields, _: &str) -> Result<(), String> {
    let Some(diff) = take_as(fields, "diff", text) else { return Ok(()) };
    let unclear = "`diff` is not made of whole SEARCH and REPLACE blocks; give `old_string` and \
                   `new_string`";
    set(fields, "edits", blocks(&diff).filter(|edits| !edits.is_empty()).ok_or(unclear)?)
}

fn blocks(diff: &str) -> Option<Vec<Value>> {
    let is_marker = |line: &str, signs: [char; 2], word: &str| {
        let rest = line.trim_end().trim_start_matches(signs);
        line.trim_end().len() - rest.len() >= 3 && rest.trim_start() == word
    };
    let (mut edits, mut sides) = (Vec::new(), Vec::<String>::new());
    for line in diff.split_inclusive('\n') {
        match &mut sides[..] {
            [] if line.trim().is_empty() => {}
            [] if is_marker(line, ['-', '<'], "SEARCH") => sides.push(String::new()),
            [] => return None,
            [_, ..] if line.trim_end() == "=======" => sides.push(String::new()),
            [old, new] if is_marker(line, ['+', '>'], "REPLACE") => {
                edits.push(json!({"old_string": old, "new_string": new}));
                sides.clear();
            }
            [.., side] => side.push_str(line),
        }
    }
    sides.is_empty().then_some(edits)
}

pub(super) fn grep(fields: &mut Fields, name: &str) -> Result<(), String> {
    let lists_files = |mode: &Value| (mode == "files_with_matches").then_some(());
    if take_as(fields, "output_mode", lists_files).is_some() || name == "grepfiles" {
        set(fields, "files_only", true)?;
    }
    if let Some(is_sensitive) = take_as(fields, "case_sensitive", flag) {
        set(fields, "ignore_case", !is_sensitive)?;
    }
    // Lines on both sides include those that were asked for on one.
    let sides = ["context", "-A after", "-B before"].map(|names| take_as(fields, names, whole));
    fields.extend(sides.into_iter().flatten().max().map(|it| ("context".to_owned(), it.into())));
    if take_as(fields, "literal fixed_strings", flag) == Some(true)
        && let Some(Value::String(pattern)) = fields.get_mut("pattern")
    {
        let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        *pattern = pattern.chars().flat_map(escape).collect();
    }
    let extensions = take_as(fields, "type", |kind| {
        let kind = kind.as_str()?;
        let listed = FILE_TYPES.iter().find(|(names, _)| names.split(' ').any(|it| it == kind));
        let plain = PLAIN_FILE_TYPES.split(' ').find(|it| *it == kind);
        listed.map(|(_, extensions)| *extensions).or(plain)
    });
    extensions.map_or(Ok(()), |extensions| set(fields, "glob", format!("*.{{{extensions}}}")))
}

pub(super) fn glob(fields: &mut Fields, name: &str) -> Result<(), String> {
    let searches_all = take_as(fields, "recursive", flag)
        .unwrap_or_else(|| is_among(name, "find find_files glob_file_search"));
    match fields.get_mut("pattern") {
        Some(Value::String(pattern)) if searches_all && !pattern.contains('/') => {
            pattern.insert_str(0, "**/");
        }
        None if name.starts_with("list") || name == "ls" => {
            set(fields, "pattern", if searches_all { "**" } else { "{*,*/}" })?;
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn question(fields: &mut Fields, _: &str) -> Result<(), String> {
    match take_as(fields, "questions", list).as_deref() {
        None => {}
        Some([Value::Object(only)]) => {
            only.iter().try_for_each(|(name, value)| set(fields, name, value.clone()))?
        }
        Some(_) => return Err("ask_user takes one `question`; make a call for each".to_owned()),
    }
    let label = |option: Value| match (text(&option["label"]), text(&option["description"])) {
        (Some(label), Some(description)) => format!("{label}: {description}").into(),
        (Some(label), None) => label.into(),
        _ => option,
    };
    if let Some(options) = take(fields, "options") {
        let labels = list(&options).map(|options| options.into_iter().map(label).collect());
        set(fields, "options", labels.unwrap_or(options))?;
    }
    Ok(())
}
