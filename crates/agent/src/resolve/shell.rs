//! Converts other harnesses' ways to give a command and its time limit.

use serde_json::Value;

use super::fields::{Fields, decoded, list, set, take_as};

/// `timeout` is in milliseconds here and in seconds elsewhere. No command is meant to get less than
/// a second, so a smaller number is seconds.
const SHORTEST_MS: f64 = 1_000.0;

pub(super) fn reshape(fields: &mut Fields, _: &str) -> Result<(), String> {
    match take_as(fields, "commands", list).as_deref() {
        None => {}
        Some([only]) => set(fields, "command", only.clone())?,
        Some(_) => {
            return Err("it is not clear whether a command should run after another has failed; \
                 give one `command`, joined with `&&` or `;`"
                .to_owned());
        }
    }
    if let Some(words) = fields.get("command").and_then(words) {
        fields.insert("command".to_owned(), script(&words)?.into());
    }
    let units = [
        ("timeout", None),
        ("timeout_ms", Some(1.0)),
        ("timeout_seconds timeout_sec timeout_secs timeout_s", Some(1e3)),
    ];
    for (names, unit) in units {
        // 0 asks for the default.
        if let Some(limit @ 1..) = take_as(fields, names, |limit| milliseconds(limit, unit)) {
            set(fields, "timeout", limit)?;
        }
    }
    Ok(())
}

fn milliseconds(limit: &Value, unit: Option<f64>) -> Option<u64> {
    let (number, unit) = match decoded(limit) {
        Value::String(text) => {
            let (number, suffix) = text.split_at(text.find(char::is_alphabetic)?);
            let units = [("ms", 1.0), ("s", 1e3), ("m", 60e3)];
            (number.trim().parse().ok()?, Some(units.iter().find(|it| it.0 == suffix)?.1))
        }
        other => (other.as_f64()?, unit),
    };
    let unit = unit.unwrap_or(if number < SHORTEST_MS { 1e3 } else { 1.0 });
    (number >= 0.0).then(|| (number * unit).ceil() as u64)
}

/// A command that is a list of words, as Codex sends it.
pub(super) fn words(command: &Value) -> Option<Vec<String>> {
    // `[ "$X" ]` is JSON too, but it is the shell's test of one word.
    let is_test = command.as_str().is_some_and(|text| text.trim_start().starts_with("[ "));
    let words = list(command).filter(|words| words.len() > usize::from(is_test))?;
    words.iter().map(|word| word.as_str().map(str::to_owned)).collect()
}

pub(super) fn script(words: &[String]) -> Result<String, String> {
    let is_operator =
        |word: &String| matches!(&**word, "|" | "||" | "&&" | ">" | ">>" | "<" | "2>&1");
    match words {
        [only] => Ok(only.clone()),
        [shell, flag, script]
            if matches!(shell.rsplit('/').next(), Some("bash" | "sh"))
                && matches!(&**flag, "-c" | "-lc") =>
        {
            Ok(script.clone())
        }
        [first, rest @ ..] if first.contains(' ') || rest.iter().any(is_operator) => {
            Err("`command` is a list that could be a program's arguments or shell code; send one \
                 string"
                .to_owned())
        }
        _ => Ok(Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")),
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
