//! Keeps other people's text from doing anything on a forge.
//!
//! A forge acts on text: `@ann` calls her, `Fixes #7` closes an issue, `[skip ci]` stops the checks,
//! and on GitLab a line such as `/merge` is a command. Some of that holds inside code too, and a
//! squash copies a pull request's text into a commit. So each reference is broken with a character
//! that takes no room, and markup is dealt with apart.

const ZERO_WIDTH_SPACE: char = '\u{200B}';
/// What makes a reference of the digits that follow it.
const BEFORE_A_NUMBER: [&str; 13] = [
    "#",
    "!",
    "gh-",
    "gl-",
    "issues/",
    "pull/",
    "pulls/",
    "merge_requests/",
    "work_items/",
    "incident/",
    "[issue:",
    "[work_item:",
    "[epic:",
];
const SKIPS_CI: [&str; 8] = [
    "[skip ci",
    "[ci skip",
    "[no ci",
    "[skip-ci",
    "[ci-skip",
    "[skip actions",
    "[actions skip",
    "skip-checks:",
];

/// For a title or a commit message, which have no markup. Of control characters, it keeps line
/// breaks and tabs.
pub fn plain(text: &str) -> String {
    let text = without_controls(text);
    let lower = text.to_ascii_lowercase();
    let mut plain = String::with_capacity(text.len());
    for (place, character) in text.char_indices() {
        let (before, rest) = lower.split_at(place);
        let is_number = character.is_ascii_digit()
            && BEFORE_A_NUMBER.iter().any(|start| before.ends_with(start));
        // An e-mail address calls nobody.
        let is_mention = !character.is_whitespace()
            && before
                .strip_suffix('@')
                .is_some_and(|earlier| !earlier.ends_with(|it: char| it.is_ascii_alphanumeric()));
        if is_number || is_mention {
            plain.push(ZERO_WIDTH_SPACE);
        }
        plain.push(character);
        if SKIPS_CI.iter().any(|order| rest.starts_with(order)) {
            plain.push(ZERO_WIDTH_SPACE);
        }
    }
    plain
}

/// For one line of Markdown.
pub fn inline(text: &str) -> String {
    let line = plain(&planck_protocol::board::one_line(text));
    let escaped = |it: char| it.is_ascii_punctuation().then_some('\\').into_iter().chain([it]);
    line.chars().flat_map(escaped).collect()
}

/// As a block of code in Markdown, to follow an empty line. It is indented, since a text can close
/// a fence, and so no line starts as a command does.
pub fn block(text: &str) -> String {
    plain(text).trim_matches('\n').lines().map(|line| format!("    {line}\n")).collect()
}

/// Without terminal colours, and with no control character but line breaks and tabs. Unicode's tags
/// and its marks of direction go too, since they let a model read what a person does not see.
pub fn without_controls(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let first = parts.next().unwrap_or_default();
    // A sequence ends with its first letter.
    let rest = parts.map(|part| {
        let end =
            part.trim_start_matches(|it: char| it.is_ascii_digit() || matches!(it, ';' | '?'));
        end.strip_prefix(|it: char| it.is_ascii_alphabetic()).unwrap_or(part)
    });
    let text = String::from_iter([first].into_iter().chain(rest));
    let text = text.replace("\r\n", "\n").replace(['\r', '\u{2028}', '\u{2029}'], "\n");
    let is_hidden = |it| matches!(it, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{E0000}'..='\u{E01EF}');
    text.replace(|it: char| it.is_control() && !matches!(it, '\n' | '\t') || is_hidden(it), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: String) -> String {
        text.replace(ZERO_WIDTH_SPACE, "·")
    }

    #[test]
    fn references_are_broken_and_the_rest_is_left() {
        for (given, expected) in [
            ("Fixes #7, a/b#8, !9 and GH-10", "Fixes #·7, a/b#·8, !·9 and GH-·10"),
            ("closes https://x.org/a/b/-/issues/7", "closes https://x.org/a/b/-/issues/·7"),
            ("@ann _@org/team é@bob", "@·ann _@·org/team é@·bob"),
            ("[Skip CI]\nskip-checks: true", "[·Skip CI]\ns·kip-checks: true"),
            ("#\u{0}7 @\u{1b}[31mann", "#·7 @·ann"),
            ("ann@example.org, C# 7, UTF-8 @ noon", "ann@example.org, C# 7, UTF-8 @ noon"),
        ] {
            assert_eq!(shown(plain(given)), expected);
        }
    }

    #[test]
    fn no_line_of_a_block_leaves_it() {
        let text = block("```\r/merge\u{2028}<img src=x>\n\n/close");
        assert_eq!(text, "    ```\n    /merge\n    <img src=x>\n    \n    /close\n");
    }

    #[test]
    fn a_line_has_no_markup() {
        assert_eq!(shown(inline("/a\n![b](c) <i>&#64;")), r"\/a \!\[b\]\(c\) \<i\>\&\#·64\;");
    }
}
