//! What a check goes through: its scripts, its build files, and the targets that it asks of those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::conventions::{
    build_files_of, has_extension, is_named_as_test, is_test, matches_name, name_of,
};
use super::shell;

/// These take the names of targets or scripts as their operands.
const TASK_RUNNERS: &[&str] = &[
    "make",
    "gmake",
    "MAKE",
    "just",
    "npm",
    "yarn",
    "pnpm",
    "bun",
    "run-s",
    "run-p",
    "npm-run-all",
];
/// These are programs, and not lists of commands.
const NOT_SHELL: &[&str] = &["py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Reach {
    /// The ends of the paths of its scripts.
    scripts: BTreeSet<PathBuf>,
    /// The names of its build files.
    build_files: BTreeSet<&'static str>,
    /// Its targets of `make` and scripts of `npm`. The empty one is a Makefile's first.
    targets: BTreeSet<String>,
    /// The words of all its commands.
    pub words: BTreeSet<String>,
    /// Its commands, other than those that only prepare or lint.
    steps: BTreeSet<String>,
}

impl Reach {
    pub fn of(check: &str) -> Self {
        let mut reach = Self::default();
        reach.add(check);
        reach
    }

    /// Adds what a file that it goes through would run.
    pub fn follow(&mut self, file: &Path, text: &str) {
        let name = name_of(file).to_lowercase();
        if name == "package.json" {
            self.follow_package(text);
        } else if name.ends_with("makefile") || name.ends_with(".mk") || name.ends_with("justfile")
        {
            self.follow_rules(text);
        } else if !self.is_build_file(file) || name.starts_with("taskfile") {
            self.add(text);
        }
    }

    fn add(&mut self, commands: &str) {
        for step in shell::steps(&shell::flatten(commands)) {
            let words = step.words();
            self.scripts.extend(step.judging_script());
            let programs = || words.iter().map(|word| shell::program_name(word));
            self.build_files.extend(programs().flat_map(build_files_of));
            self.words.extend(words.iter().map(|word| (*word).to_owned()));
            self.steps.extend(step.may_run_tests().then(|| words.join(" ")));
            if let Some(at) = programs().position(|program| TASK_RUNNERS.contains(&program)) {
                self.add_targets(words[at], &words[at + 1..]);
            }
        }
    }

    fn add_targets(&mut self, program: &str, operands: &[&str]) {
        let is_make = build_files_of(shell::program_name(program)) != ["package.json"];
        let takes_value =
            |word: &str| matches!(word, "-C" | "-f" | "-w" | "--workspace" | "--prefix");
        let named = operands.iter().enumerate().filter(|(at, word)| {
            let is_value = at.checked_sub(1).is_some_and(|before| takes_value(operands[before]));
            !is_value
                && !word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && !word.contains('=')
                && (is_make || **word != "run")
        });
        let named: Vec<_> = named.map(|(_, word)| (*word).to_owned()).collect();
        self.targets.extend(if named.is_empty() { vec![String::new()] } else { named });
    }

    fn follow_package(&mut self, text: &str) {
        let package: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        for (name, script) in package["scripts"].as_object().into_iter().flatten() {
            let hooked = name.strip_prefix("pre").or(name.strip_prefix("post")).unwrap_or(name);
            let is_run = self.targets.iter().any(|target| match target.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => target == name || target == hooked,
            });
            // `start` and its like run the program itself, which is the work.
            if is_run && !matches!(&**name, "start" | "dev" | "serve") {
                self.add(script.as_str().unwrap_or_default());
            }
        }
    }

    /// Takes the recipes of the wanted rules, and wants their prerequisites too.
    fn follow_rules(&mut self, text: &str) {
        let (mut is_wanted, mut is_first) = (false, true);
        for line in shell::flatten(text).lines().filter(|line| !line.starts_with('#')) {
            if line.starts_with([' ', '\t']) {
                self.add(if is_wanted { line } else { "" });
            } else if let Some((name, value)) =
                line.split_once('=').filter(|(name, _)| !name.contains(": "))
            {
                let name = name.trim_end_matches([':', '?', '+', ' ']);
                let wanted =
                    if name == ".DEFAULT_GOAL" { String::new() } else { format!("${name}") };
                if self.targets.contains(&wanted) {
                    self.targets.extend(value.split_whitespace().map(str::to_owned));
                }
            } else if let Some((names, needed)) = line.split_once(':')
                && !names.starts_with('.')
            {
                is_wanted = names.split_whitespace().any(|name| self.wants(name))
                    || is_first && self.targets.contains("");
                is_first = false;
                let (needed, recipe) = needed.split_once(';').unwrap_or((needed, ""));
                if is_wanted {
                    self.targets.extend(needed.split_whitespace().map(str::to_owned));
                    self.add(recipe);
                }
            }
        }
    }

    /// `rule` may be a pattern, such as `test-%`.
    fn wants(&self, rule: &str) -> bool {
        self.targets.iter().any(|target| match rule.split_once('%') {
            Some((start, end)) => target.starts_with(start) && target.ends_with(end),
            None => target == rule,
        })
    }

    /// Whether a script or a recipe that it goes through chooses tests by itself.
    pub fn chooses_tests_beyond(&self, step: &str) -> bool {
        let is_choice =
            |word: &str| word.contains('*') || word.contains('/') && is_test(word.as_ref());
        self.steps.iter().any(|other| other != step && other.split(' ').any(is_choice))
    }

    pub fn is_direct(&self) -> bool {
        self.scripts.is_empty() && self.build_files.is_empty()
    }

    pub fn is_build_file(&self, file: &Path) -> bool {
        self.build_files.iter().any(|name| matches_name(file, name))
    }

    pub fn goes_through(&self, file: &Path) -> bool {
        self.is_build_file(file) || self.scripts.iter().any(|script| shell::can_mean(script, file))
    }

    /// Whether the file may hold more commands.
    pub fn leads_on(&self, file: &Path) -> bool {
        self.goes_through(file) && !has_extension(file, NOT_SHELL)
    }

    pub fn names(&self, file: &Path) -> bool {
        self.words.iter().any(|word| shell::names_file(word, file))
    }

    /// Whether it is one command that names its test files, and so runs no others.
    pub fn names_its_tests(&self) -> bool {
        let is_test_file = |word: &str| {
            let name = name_of(word.as_ref());
            is_named_as_test(name.as_ref())
                && name.contains('.')
                && !name.contains('*')
                && !name.starts_with("run")
        };
        self.steps.len() == 1 && self.steps.iter().any(|step| step.split(' ').any(is_test_file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_targets_that_a_check_asks_for_are_followed() {
        let makefile = "X := 1\nall: app\napp: src/a.c \\\n src/b.c\n\t$(CC) src/a.c \\\n\t  src/b.c\n\
                        run:\n\tpython app.py\nlint:\n\t./ci/style\ntest: app lint\n\t$(RUN) ci/all\n";
        let package = r#"{"scripts": {"cli": "node cli.js", "pretest": "node a.js",
                                      "test": "npm run unit", "unit": "node b.js"}}"#;
        for (check, file, text, expected) in [
            ("make -j2 test", "Makefile", makefile, "ci/all ci/style"),
            ("make", "Makefile", makefile, ""),
            (
                "make -j 4",
                "Makefile",
                ".DEFAULT_GOAL := t\nS = s-a\nx:\nt: $(S)\ns-%:\n\t./ci/s\n",
                "ci/s",
            ),
            ("npm run test", "package.json", package, "a.js b.js"),
        ] {
            let mut reach = Reach::of(check);
            (0..3).for_each(|_| reach.follow(file.as_ref(), text));
            let scripts: Vec<_> = reach.scripts.iter().map(|it| it.display().to_string()).collect();
            assert_eq!(scripts.join(" "), expected, "{check}");
        }
    }
}
