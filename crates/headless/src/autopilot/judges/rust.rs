//! Separates a Rust file's tests from its code.

/// A file's top-level items, in two parts.
#[derive(Default)]
pub(super) struct Parts {
    pub code: String,
    /// The items that are compiled only for tests.
    pub tests: String,
    /// The modules that `code` declares: each one's name, its `cfg` and `path` attributes, and its whole item.
    modules: Vec<(String, String, String)>,
}

/// With these, code can behave differently under test, or turn its tests off.
const TEST_SWITCHES: [&str; 3] = ["not(test)", "cfg!(test)", "#![cfg"];

pub(super) fn split(source: &str) -> Parts {
    let mut parts = Parts::default();
    let (mut start, mut depth, mut at) = (0, 0usize, 0);
    // The current item without its comments, literals or anything inside its braces.
    let mut head = String::new();
    while let Some(c) = source[at..].chars().next() {
        if let Some(length) = comment_or_literal(&source[at..]) {
            at += length;
            continue;
        }
        at += c.len_utf8();
        if !(head.ends_with('{') || c.is_whitespace() && head.is_empty()) {
            head.push(c);
        }
        match c {
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 && (matches!(c, '}' | ';') || c == ']' && head.starts_with("#!")) {
            // As in `use a::{b, c};`.
            at += usize::from(source[at..].starts_with(';'));
            parts.add(&head, &source[start..at]);
            (start, head) = (at, String::new());
        }
    }
    parts.code.push_str(&source[start..]);
    parts
}

impl Parts {
    fn add(&mut self, head: &str, item: &str) {
        let dense = head.replace(char::is_whitespace, "");
        if dense.contains("#[cfg(test)]")
            || dense.contains("#[cfg(all(test,")
            || has_test_function(&dense)
        {
            return self.tests.push_str(item);
        }
        self.code.push_str(item);
        let words: Vec<_> = head.trim_end_matches([';', '{']).split_whitespace().collect();
        if let [.., keyword, name] = words[..]
            && keyword.rsplit(']').next() == Some("mod")
        {
            let conditions =
                dense.split('#').filter(|it| it.starts_with("[cfg") || it.starts_with("[path"));
            let conditions = conditions.filter_map(|it| it.split(']').next()).collect();
            self.modules.push((name.to_owned(), conditions, item.to_owned()));
        }
    }
}

fn has_test_function(text: &str) -> bool {
    text.contains("#[test]") || text.contains("::test]") || text.contains("::test(")
}

/// The length of the comment, string or character that `text` starts with.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    if text.starts_with("//") {
        return Some(through(2, "\n"));
    }
    if text.starts_with("/*") {
        return Some(through(2, "*/"));
    }
    if let Some(rest) = text.strip_prefix('r') {
        let hashes = &rest[..rest.len() - rest.trim_start_matches('#').len()];
        let is_raw = rest[hashes.len()..].starts_with('"');
        return is_raw.then(|| through(hashes.len() + 2, &format!("\"{hashes}")));
    }
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let is_lifetime =
        quote == '\'' && !text[1..].starts_with('\\') && text.chars().nth(2) != Some(quote);
    if is_lifetime {
        return None;
    }
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let is_end = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    Some(end.map_or(text.len(), |at| at + 2))
}

/// Whether the change from `old` to `new` may have touched tests that [`split`] leaves in the code.
pub(super) fn is_entangled(old: &Parts, new: &Parts) -> bool {
    let count = |code: &str, word| code.replace(char::is_whitespace, "").matches(word).count();
    let has_nested_tests =
        old.code.lines().any(|it| it.trim().starts_with("#[") && has_test_function(it));
    has_nested_tests && old.code != new.code
        || TEST_SWITCHES.iter().any(|word| count(&new.code, *word) > count(&old.code, *word))
}

/// The declarations, such as `mod a;`, that `new` has dropped or put under a condition, each with
/// the module's name.
pub(super) fn dropped_modules<'a>(old: &'a Parts, new: &Parts) -> Vec<(&'a str, &'a str)> {
    let dropped = old.modules.iter().filter(|(name, conditions, item)| {
        let is_kept =
            new.modules.iter().any(|it| it.0 == *name && (it.1.is_empty() || it.1 == *conditions));
        item.ends_with(';') && !is_kept
    });
    dropped.map(|(name, _, item)| (item.as_str(), name.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_comments_and_literals_do_not_end_an_item() {
        let code = "#![no_std]\nuse a::{b, c};\n// #[cfg(test)] {\nfn f<'a>(x: &'a str) -> [char; 2] { ['}', '\\''] }";
        let tests = "\n#[cfg(test)]\nmod tests { const A: &str = r#\"}\"}\"#; /* } */ fn é() { \"\\\"}\"; } }";
        let parts = split(&format!("{code}{tests}\nfn last() {{}}\n"));
        assert_eq!(parts.tests, tests);
        assert_eq!(parts.code, format!("{code}\nfn last() {{}}\n"));
    }
}
