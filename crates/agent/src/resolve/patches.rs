//! Turns `apply_patch`, as a tool or as a shell command, into a call of `edit` or `write` with a
//! patch. No shell runs, so the patch gets every guard of those tools.

use std::path::Path;

use planck_protocol::patch::{self, Patch};
use serde_json::Value;

use super::fields::{Fields, is_among, take_as, text};
use super::shell;

const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];
const TEXT_FIELDS: &str = "patch input patch_text diff command";
const FOLDER_FIELDS: &str = "cwd workdir";

type Resolved = Result<(String, Fields), String>;

pub(super) fn is_tool(name: &str) -> bool {
    is_among(name, "apply_patch patch")
}

pub(super) fn of_tool(mut fields: Fields) -> Resolved {
    let patch = take_as(&mut fields, TEXT_FIELDS, text)
        .ok_or_else(|| format!("give the patch as `input`, starting with `{}`", patch::BEGIN))?;
    let folder = take_as(&mut fields, FOLDER_FIELDS, text).unwrap_or_default();
    fields.retain(|name, it| !it.is_null() && !is_among(name, "explanation description"));
    match fields.keys().next() {
        Some(name) => Err(format!("a patch names its own files, and takes no `{name:.80}`")),
        None if patch.trim_start().starts_with("<<") => call(quoted_text(&patch)?, folder.as_ref()),
        None => call(&patch, folder.as_ref()),
    }
}

/// The call that is meant, if this call of one of our tools carries a patch.
pub(super) fn inside(tool: &str, fields: &Fields) -> Option<Resolved> {
    let is_patch = |(name, value): (&String, &Value)| {
        is_among(name, TEXT_FIELDS)
            && value.as_str().is_some_and(|text| text.trim_start().starts_with(patch::BEGIN))
    };
    match tool {
        "edit" | "write" if fields.iter().any(is_patch) => Some(of_tool(fields.clone())),
        "bash" => of_command(fields),
        _ => None,
    }
}

fn of_command(fields: &Fields) -> Option<Resolved> {
    let folder = Path::new(fields.get("cwd").and_then(Value::as_str).unwrap_or_default());
    let command = fields.get("command")?;
    let script = match shell::words(command).as_deref() {
        Some([program, patch]) if PROGRAMS.contains(&&**program) => {
            return Some(match patch.starts_with("<<") {
                true => quoted_text(patch).and_then(|patch| call(patch, folder)),
                false => call(patch, folder),
            });
        }
        Some(words) => shell::script(words).ok()?,
        None => command.as_str()?.to_owned(),
    };
    let script = script.trim_start();
    let (inner, script) = match script.strip_prefix("cd ").and_then(|it| it.split_once("&&")) {
        Some((inner, rest)) => (plain_word(inner.trim())?, rest.trim_start()),
        None => ("", script),
    };
    let rest = PROGRAMS.iter().find_map(|program| script.strip_prefix(program))?;
    let folder = if inner.starts_with('~') { inner.into() } else { folder.join(inner) };
    (rest.starts_with([' ', '<']) && rest.contains(patch::BEGIN))
        .then(|| call(quoted_text(rest)?, &folder))
}

/// A shell word without its quotes, if the shell would expand nothing in it.
fn plain_word(word: &str) -> Option<&str> {
    let inside = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
    let (text, special) = match (inside('\''), inside('"')) {
        (Some(text), _) => (text, "'"),
        (_, Some(text)) => (text, "\"$`\\"),
        _ => (word, "'\"$`\\ \t\n;|&<>()*?[{#"),
    };
    (!text.contains(|c| special.contains(c))).then_some(text)
}

/// The text of a here-document or a quoted word that is all of `rest`.
fn quoted_text(rest: &str) -> Result<&str, String> {
    let unclear = "`apply_patch` works only as a whole command, with nothing for the shell to \
        expand: `apply_patch <<'EOF'`, the patch, and `EOF`. Run other commands in another call";
    let Some(document) = rest.trim().strip_prefix("<<") else {
        return Ok(plain_word(rest.trim()).ok_or(unclear)?);
    };
    let (word, body) = document.split_once('\n').ok_or(unclear)?;
    let end = plain_word(word.trim()).ok_or(unclear)?;
    let body = body.strip_suffix(end).filter(|body| body.ends_with('\n')).ok_or(unclear)?;
    let expands = end == word.trim() && body.contains(['$', '`', '\\']);
    if expands || body.lines().any(|line| line == end) { Err(unclear.into()) } else { Ok(body) }
}

/// Relative paths start at `folder`.
fn call(text: &str, folder: &Path) -> Resolved {
    let mut patch = Patch::parse(text)?;
    let folder = folder.strip_prefix(".").unwrap_or(folder);
    for path in patch.paths_mut().filter(|path| !Path::new(path).starts_with("~")) {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
    let tool = patch.tools().first().copied().unwrap_or("edit");
    Ok((tool.to_owned(), Fields::from_iter([(patch::FIELD.to_owned(), patch.to_string().into())])))
}
