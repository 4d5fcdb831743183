//! Superscripts and subscripts, so that 2¹⁰ does not become 210.
//!
//! A file may split one superscript into many runs. So each run is first marked with Unicode
//! noncharacters, and the marks are turned into text at the end.

const RAISED: char = '\u{FDD0}';
const LOWERED: char = '\u{FDD1}';
const END: char = '\u{FDD2}';
const ORDINALS: &[&str] = &["st", "nd", "rd", "th", "er", "re", "ème"];

/// `shift` is above zero for a superscript, and below it for a subscript.
pub fn mark_shifted(text: &str, shift: f64) -> String {
    match shift {
        _ if shift > 0.0 => format!("{RAISED}{text}{END}"),
        _ if shift < 0.0 => format!("{LOWERED}{text}{END}"),
        _ => text.to_owned(),
    }
}

/// Writes marked text as `2^10`, `2^(n+1)` or `101_2`, but leaves `H2O` and `1st` as words.
pub fn marks_to_text(source: &str) -> String {
    let (mut text, mut rest) = (String::new(), source);
    while let Some(start) = rest.find([RAISED, LOWERED]) {
        text += &rest[..start];
        rest = &rest[start..];
        let kind = if rest.starts_with(RAISED) { RAISED } else { LOWERED };
        let mut script = String::new();
        while let Some(run) = rest.strip_prefix(kind) {
            let (inner, after) = run.split_once(END).unwrap_or((run, ""));
            script += inner;
            rest = after;
        }
        let (before, core) = (text.chars().next_back().unwrap_or(' '), script.trim_end());
        let is_marked = core.contains(char::is_alphanumeric)
            && !ORDINALS.contains(&core)
            && (before.is_numeric() || kind == RAISED && !before.is_whitespace());
        let touches = |is: fn(char) -> bool| core == script && rest.starts_with(is);
        if is_marked {
            let sign = if kind == RAISED { '^' } else { '_' };
            let is_open = touches(char::is_alphanumeric);
            let shown = if is_open { format!("({core})") } else { parenthesized(core) };
            text += &format!("{sign}{shown}{}", &script[core.len()..]);
        } else {
            text += &script;
            text.extend(touches(char::is_numeric).then_some(' '));
        }
    }
    (text + rest).replace([RAISED, LOWERED, END], "")
}

/// In brackets, unless it is one number or one name.
pub fn parenthesized(term: &str) -> String {
    let bare = term.trim_start_matches(['-', '−']);
    let is_one = bare.chars().all(char::is_numeric) || bare.chars().all(char::is_alphabetic);
    if is_one { term.to_owned() } else { format!("({term})") }
}
