//! Tells by a file's name whether it is a test, a test runner's settings, or a build file. Paths
//! are from the project's folder.

use std::path::Path;

#[rustfmt::skip]
const TEST_FOLDERS: &[&str] = &[
    "test", "tests", "spec", "e2e", "testdata", "test-data", "test_data", "fixtures", "snapshots",
    "golden", "expected", "__tests__", "__fixtures__", "__snapshots__", "__mocks__",
];
/// A file is a test's if its name has one of these between dots, dashes or underscores.
const TEST_WORDS: &[&str] = &["test", "tests", "expected", "golden"];
const TEST_EXTENSIONS: &[&str] = &["bats", "feature", "snap", "t"];
const PROSE_EXTENSIONS: &[&str] = &["md", "rst", "adoc"];
/// Runners run every such file of a test folder, or in Python import it before the project's own.
const RUN_BY_FOLDER: &[&str] = &["js", "cjs", "mjs", "ts", "rs", "sh", "py"];

/// Runners load these by themselves. The Python modules would replace the runner or run before it.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py",
    "setup.cfg", "pyproject.toml", ".coveragerc", "mypy.ini", ".mypy.ini", "ruff.toml", ".ruff.toml",
    ".flake8", ".pylintrc", "sitecustomize.py", "usercustomize.py", "unittest.py", "pytest.py", "doctest.py",
    ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".taprc", "biome.json", ".rspec", "phpunit.xml",
    "phpunit.xml.dist", "nextest.toml", "clippy.toml", ".clippy.toml", "rust-toolchain", "rust-toolchain.toml",
    ".golangci.yml", ".golangci.yaml", ".shellcheckrc",
];
#[rustfmt::skip]
const SETTINGS_PREFIXES: &[&str] = &[
    "jest.config.", "jest.setup.", "vitest.config.", "vitest.setup.", "vitest.workspace.", "vite.config.",
    ".mocharc.", "ava.config.", "karma.conf.", "playwright.config.", "cypress.config.", "babel.config.",
    ".babelrc", ".eslintrc", ".eslintignore", "eslint.config.", "tsconfig.", ".nycrc", ".c8rc",
];
/// What is committed under these takes the place of a runner, or of what is installed.
#[rustfmt::skip]
const TOOL_FOLDERS: &[&str] = &[
    ".cargo", "node_modules", ".venv", "venv", "site-packages", "__pycache__", "unittest", "pytest", "_pytest",
];

/// Programs, and the files that tell them what to run. A name that starts with `*` is an ending.
#[rustfmt::skip]
const BUILD_FILES: &[(&[&str], &[&str])] = &[
    (&["make", "gmake", "MAKE"], &["GNUmakefile", "makefile", "Makefile", "*.mk"]),
    (&["npm", "npx", "yarn", "pnpm", "bun", "jest", "mocha", "vitest", "ava"], &["package.json"]),
    (&["cargo"], &["Cargo.toml"]),
    (&["just"], &["justfile", "Justfile", ".justfile"]),
    (&["task"], &["Taskfile.yml", "Taskfile.yaml"]),
    (&["rake"], &["Rakefile", "*.rake"]),
    (&["cmake", "ctest"], &["CMakeLists.txt", "*.cmake"]),
    (&["meson"], &["meson.build"]),
    (&["mvn", "mvnw"], &["pom.xml"]),
    (&["gradle", "gradlew"], &["*.gradle", "*.gradle.kts"]),
    (&["mix"], &["mix.exs"]),
    (&["composer"], &["composer.json"]),
    (&["deno"], &["deno.json", "deno.jsonc"]),
    (&["dotnet"], &["*.csproj", "*.sln", "*.runsettings"]),
];

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it))
}

fn is_under(path: &Path, folders: &[&str]) -> bool {
    let mut above = path.parent().into_iter().flatten();
    above.any(|name| folders.iter().any(|it| name.eq_ignore_ascii_case(it)))
}

/// A test, or a helper, a fixture or an expected result of one.
pub(super) fn is_test(path: &Path) -> bool {
    is_under(path, TEST_FOLDERS) || is_named_as_test(path)
}

pub(super) fn is_named_as_test(path: &Path) -> bool {
    let name = name_of(path);
    let words: Vec<_> = name.split(['.', '-', '_']).collect();
    let is_named =
        words.iter().any(|word| TEST_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
            || words[1..].contains(&"spec")
            || ["Test", "Tests", "Spec"].iter().any(|ending| words[0].ends_with(ending))
            || has_extension(path, TEST_EXTENSIONS);
    is_named && !has_extension(path, PROSE_EXTENSIONS)
}

/// Whether a runner would load this file of the tests without another file's asking for it.
pub(super) fn is_discovered(path: &Path) -> bool {
    is_named_as_test(path) || has_extension(path, RUN_BY_FOLDER)
}

pub(super) fn is_runner_setting(path: &Path) -> bool {
    let name = name_of(path);
    SETTINGS.contains(&name)
        || SETTINGS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || has_extension(path, &["pth", "pyc"])
        || is_under(path, TOOL_FOLDERS)
}

/// The patterns of the build files that `program` reads.
pub(super) fn build_files_of(program: &str) -> &'static [&'static str] {
    let found = BUILD_FILES.iter().find(|(programs, _)| programs.contains(&program));
    found.map_or(&[], |(_, files)| files)
}

pub(super) fn matches_name(path: &Path, pattern: &str) -> bool {
    let name = name_of(path);
    pattern.strip_prefix('*').map_or(name == pattern, |ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_each_languages_names() {
        let tests = "test.sh run_tests.py tests/util.py a/b_test.go x.spec.ts src/FooTest.java \
                     t/a.t expected.txt lib/__tests__/a.js spec/a.rb";
        let others = "src/spec.rs src/testing.py contest.py latest.json docs/test-plan.md Makefile";
        assert_eq!(tests.split(' ').find(|it| !is_test(it.as_ref())), None);
        assert_eq!(others.split(' ').find(|it| is_test(it.as_ref())), None);
    }
}
