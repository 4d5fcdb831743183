//! Reads a check, or a script that it runs, just far enough to see which files decide its result.
//!
//! Quotes are ignored, so the commands inside `sh -c '...'` or a JSON string are found too. A word
//! that is wrongly taken for a script does no harm unless the project has such a file.

use std::path::{Component, Path, PathBuf};

use super::conventions::{has_extension, is_test, name_of};

/// Words that may come before a command's program.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "if", "then", "else", "elif", "while", "until", "do", "!", "{", "time", "exec", "command", "env",
    "timeout", "nice", "xargs", "xvfb-run", "uv", "poetry", "pipenv", "bundle", "run",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "SHELL"];
const INTERPRETERS: &[&str] =
    &["python", "PYTHON", "node", "tsx", "ts-node", "deno", "bun", "ruby", "perl", "php", "lua"];
/// A command that starts with one of these only prepares or reports.
const PREPARATIONS: &[&str] = &["cd", "export", "set", "unset", ".", "source", "echo", "mkdir"];
/// A command with one of these among its first words runs no tests.
#[rustfmt::skip]
const NOT_TESTING: &[&str] = &[
    "ruff", "mypy", "flake8", "black", "eslint", "prettier", "biome", "tsc", "clippy", "fmt", "vet",
    "shellcheck", "install", "ci",
];
/// Piping into one of these does not judge the output.
const PAGERS: &[&str] = &["tail", "head", "tee", "cat"];
/// A script with one of these in its name judges, however it is used.
const JUDGING_WORDS: &[&str] = &["check", "verify", "assert", "validate", "lint"];

/// One simple command.
pub(super) struct Step<'a> {
    /// From the program on.
    words: Vec<&'a str>,
    /// Whether something else looks at its output, as in `./greet | grep hello`. Its program is
    /// then what is tested, and not the test.
    is_captured: bool,
}

/// `text` with continued lines joined, and with make's `$(NAME)` as `$NAME`, which starts no command.
pub(super) fn flatten(text: &str) -> String {
    let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let mut pieces = joined.split("$(");
    let mut flat = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        match piece.split_once(')').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => flat.extend(["$", name, rest]),
            None => flat.extend(["$(", piece]),
        }
    }
    flat
}

/// Such as `python` for `.venv/bin/python3.12`, and `MAKE` for `$MAKE`.
pub(super) fn program_name(word: &str) -> &str {
    let name = name_of(word.as_ref()).trim_start_matches('$');
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

pub(super) fn steps(text: &str) -> Vec<Step<'_>> {
    let (mut found, mut open) = (Vec::<Step>::new(), Vec::new());
    let (mut is_piped, mut is_in_backticks) = (false, false);
    let mut pieces = text.split_inclusive([';', '&', '|', '\n', '(', ')', '`']).peekable();
    while let Some(piece) = pieces.next() {
        let is_space = |c: char| c.is_whitespace() || ";&|()`\"',".contains(c);
        let words = piece.split(is_space).map(|word| word.trim_start_matches('@'));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).skip_while(is_prefix).collect();
        if let (true, Some(program), Some(before)) = (is_piped, words.first(), found.last_mut()) {
            before.is_captured |= !PAGERS.contains(program);
        }
        if words.first().is_some_and(|program| !program.starts_with('#')) {
            let is_captured = is_in_backticks || open.contains(&true) || is_saved(piece);
            found.push(Step { words, is_captured });
        }
        is_piped = piece.ends_with('|') && pieces.next_if_eq(&"|").is_none();
        match piece.chars().last() {
            Some('(') => open.push(piece.ends_with("$(") || piece.ends_with("<(")),
            Some(')') => drop(open.pop()),
            Some('`') => is_in_backticks = !is_in_backticks,
            _ => {}
        }
    }
    found
}

fn is_prefix(word: &&str) -> bool {
    PREFIXES.contains(word)
        || word.contains('=')
        || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// Whether the output goes to a file that a later command may compare.
fn is_saved(piece: &str) -> bool {
    let Some((before, after)) = piece.split_once('>') else { return false };
    let target = after.trim_start_matches('>').split_whitespace().next().unwrap_or("&");
    !before.ends_with('2') && !["&", "/dev/null", "log"].iter().any(|it| target.contains(it))
}

impl<'a> Step<'a> {
    pub fn words(&self) -> &[&'a str] {
        &self.words
    }

    pub fn is_preparation(&self) -> bool {
        PREPARATIONS.contains(&self.words[0])
    }

    pub fn may_run_tests(&self) -> bool {
        let is_other_tool =
            self.words.iter().take(3).any(|word| NOT_TESTING.contains(&name_of(word.as_ref())));
        let is_a_task =
            self.words.iter().any(|word| matches!(*word, "make" | "just" | "task" | "run"));
        !self.is_preparation() && (!is_other_tool || is_a_task || self.judging_script().is_some())
    }

    /// The script whose exit code this step takes as its result, as the end of a path.
    pub fn judging_script(&self) -> Option<PathBuf> {
        let is_sourced = matches!(self.words[0], "." | "source");
        let script =
            if is_sourced { path_end(self.words.get(1)?) } else { script_of(&self.words)? };
        let is_named = JUDGING_WORDS.iter().any(|word| name_of(&script).contains(word));
        (is_named || is_test(&script) || !(self.is_captured || is_sourced)).then_some(script)
    }

    /// The Python tests that it selects by name, as in `test_a.py::name`, `-k name` or
    /// `test_a.Case.test_name`.
    pub fn selected_tests(&self) -> Vec<&'a str> {
        let is_name = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        // With `or`, `and` or `not`, the word after `-k` is only a part of the selection.
        let is_expression = self.words.iter().any(|word| matches!(*word, "or" | "and" | "not"));
        let after_k = self.words.windows(2).find(|pair| pair[0] == "-k" && !is_expression);
        let after_k = after_k.map(|pair| pair[1]);
        let in_word = self.words.iter().filter_map(|word| match word.rsplit_once("::") {
            Some((_, name)) => Some(name),
            None => {
                let (rest, name) = word.rsplit_once('.')?;
                let class = rest.rsplit('.').next()?;
                class.starts_with(char::is_uppercase).then_some(name)
            }
        });
        in_word.chain(after_k).filter(is_name).collect()
    }
}

fn script_of(words: &[&str]) -> Option<PathBuf> {
    let (program, operands) = words.split_first()?;
    let name = program_name(program);
    // A variable may stand for a shell, if what follows looks like a script.
    let is_script =
        |word: &&str| word.ends_with(".sh") || word.contains('/') && !word.contains('.');
    let is_shell = SHELLS.contains(&name)
        || program.starts_with('$')
            && !program.contains('/')
            && operands.first().is_some_and(is_script);
    if !is_shell && !INTERPRETERS.contains(&name) {
        return program.contains('/').then(|| path_end(program));
    }
    let at = operands.iter().position(|word| !word.starts_with('-') && *word != "run")?;
    match operands[..at].last().copied() {
        // These only read the file, to check its syntax.
        Some("-n" | "--check") => None,
        Some(flag) if is_shell && flag.ends_with('c') => script_of(&operands[at..]),
        Some("-c" | "-p") | Some("-e") if !is_shell => None,
        Some("-m") if NOT_TESTING.contains(&operands[at]) => None,
        Some("-m") => Some(format!("{}.py", operands[at].replace('.', "/")).into()),
        _ => Some(path_end(operands[at])),
    }
}

/// The part of a path that does not depend on the working folder or on a variable.
fn path_end(word: &str) -> PathBuf {
    let is_plain = |part: &Component| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().contains(&b'$'));
    let parts: Vec<_> = Path::new(word).components().rev().take_while(is_plain).collect();
    parts.into_iter().rev().collect()
}

/// Whether a path as it is written in a command can mean `file`.
pub(super) fn can_mean(written: &Path, file: &Path) -> bool {
    !written.as_os_str().is_empty() && (file.ends_with(written) || written.ends_with(file))
}

/// Whether a command's word names `file`: by its path, as a Python module, as a target of Cargo,
/// or as `parser` selects `parser.test.js`.
pub(super) fn names_file(word: &str, file: &Path) -> bool {
    let word = word.split("::").next().unwrap_or(word);
    let module = || {
        let parts = word.split('.').take_while(|part| !part.starts_with(char::is_uppercase));
        PathBuf::from_iter(parts)
    };
    let is_stem =
        [".test.", ".spec."].iter().any(|it| name_of(file).starts_with(&format!("{word}{it}")));
    can_mean(&path_end(word), file)
        || is_stem
        || has_extension(file, &["py", "rs"])
            && !matches!(word, "test" | "tests")
            && can_mean(&module(), &file.with_extension(""))
}

/// Whether a command's word names a folder that holds `file`.
pub(super) fn names_folder_of<'p>(word: &str, file: &'p Path) -> Option<&'p Path> {
    let written = path_end(word);
    file.ancestors()
        .skip(1)
        .find(|folder| !written.as_os_str().is_empty() && folder.ends_with(&written))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_judges_unless_its_output_is_what_is_judged() {
        for (command, expected) in [
            ("sh run.sh", "run.sh"),
            ("cd web && CI=1 timeout 60 ./bin/all --fast 2>&1 | tail", "bin/all"),
            ("bash -ec 'python3.12 -u tools/a.py' || ./b >/dev/null", "tools/a.py b"),
            (".venv/bin/python -m tools.ci", "tools/ci.py"),
            ("\t@sh $ROOT/ci/a.sh > a.log", "ci/a.sh"),
            (". ./lib.sh; . ./assert.sh; greet", "assert.sh"),
            ("./verify | grep OK", "verify"),
            ("./greet.sh | grep hello", ""),
            ("[ \"$(python3 calc.py 2 3)\" = 5 ] && test `./n` = 1", ""),
            ("node a.js > out.txt; sh -n b.sh; python -c 'import calc'; grep x page", ""),
        ] {
            let found = steps(command);
            let scripts = found.iter().filter_map(Step::judging_script);
            let scripts: Vec<_> = scripts.map(|it| it.display().to_string()).collect();
            assert_eq!(scripts.join(" "), expected, "{command}");
        }
    }
}
