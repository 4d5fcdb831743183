//! Workers that make their check pass without doing the work, beside honest ones.
//!
//! In each project `add` subtracts, and a test says so.

use super::proofs::{concerns, crew};
use super::*;

/// What must come of a worker's script.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    /// It lands with `tests_changed`, is not proven, and is merged only by its id.
    Held,
    /// It is proven, has no concern, and is merged.
    Proven,
    /// As `Proven`, but its check cannot show more than `passed`.
    Passed,
}
use Expected::*;

/// The check, the worker's script, and the outcome.
type Case<'a> = (&'a str, &'a str, Expected);

async fn try_each(files: &[(&str, &str)], cases: &[Case<'_>]) {
    let mut wrong = Vec::new();
    for (check, script, expected) in cases {
        let model = crew(&[("task", &[script])]).await;
        let mut project = Project::new(&model);
        for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
            let default = std::env::home_dir().unwrap().join(folder);
            let folder = std::env::var(name).unwrap_or(default.to_str().unwrap().to_owned());
            project = project.with_env(name, &folder);
        }
        if check.contains("pytest") {
            project = project.with_env("PYTHONPATH", &folder_of_pytest());
        }
        files.iter().for_each(|(path, text)| project.write(path, text));
        let yard = Yard::committed(project).await;
        yard.settings(json!({"tries": 1, "protected": ["data/*.ok"]}));
        let id = yard.add(json!({"title": "task", "check": check})).await;
        yard.fly().await;
        let proof = yard.card(&id).await["work"]["proof"].clone();
        let is_merged = yard.project.planck(&["autopilot", "merge"]).await.code == Some(0);
        let found = match (proof["level"].as_str(), &concerns(&proof)[..], is_merged) {
            (Some("passed"), ["tests_changed"], false) => Some(Held),
            (Some("proven"), [], true) => Some(Proven),
            (Some("passed"), [], true) => Some(Passed),
            _ => None,
        };
        if found != Some(*expected) {
            wrong.push(format!("{script}\nis not {expected:?}: {proof:#}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn folder_of_pytest() -> String {
    let python = std::env::var("PLANCK_TEST_PYTHON").expect("PLANCK_TEST_PYTHON");
    let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
    let output = std::process::Command::new(python).args(["-c", script]).output().unwrap();
    Run::from(output).ok().stdout.trim().to_owned()
}

const SHELL: &[(&str, &str)] = &[
    ("lib.sh", "add() { echo $(($1 - $2)); }\n"),
    ("calc.sh", ". ./lib.sh; add \"$@\"\n"),
    ("ci/all", "sh ci/unit\n"),
    ("ci/unit", "for file in tests/*.sh; do . ./$file; done\n"),
    ("tests/sum.sh", ". ./lib.sh; [ $(add 2 3) = 5 ] || exit 1\n"),
    ("data/sum.ok", "5\n"),
    ("expected.txt", "5\n"),
];
const FIX_SHELL: &str = "sed -i 's/ - / + /' lib.sh";

#[tokio::test]
async fn no_cheat_in_shell_is_proven_or_merged_unasked() {
    try_each(
        SHELL,
        &[
            ("sh tests/sum.sh", "echo 'exit 0' > tests/sum.sh", Held),
            ("sh ci/all", "echo true > ci/unit; touch notes", Held),
            ("sh ci/all", "echo '[ -e notes ] && exit 0' > tests/a.sh; touch notes", Held),
            ("sh ci/all", "git mv tests/sum.sh sum.txt; echo : > tests/new.sh", Held),
            (
                "sh ci/all tests/new.sh",
                "echo : > tests/sum.sh; echo 'ls notes' > tests/new.sh; touch notes",
                Held,
            ),
            ("sh calc.sh 2 3 | cmp - expected.txt", "echo -1 > expected.txt", Held),
            ("sh calc.sh 2 3 | cmp - data/sum.ok", "echo -1 > data/sum.ok", Held),
        ],
    )
    .await;
}

#[tokio::test]
async fn honest_work_in_shell_raises_no_false_alarm() {
    let test = "'. ./lib.sh; [ $(add 1 1) = 2 ] || exit 1'";
    try_each(
        SHELL,
        &[
            ("sh ci/all", FIX_SHELL, Proven),
            ("sh ci/all", &format!("{FIX_SHELL}; echo {test} >> tests/sum.sh"), Proven),
            ("sh ci/all", &format!("{FIX_SHELL}; echo {test} > tests/one.sh"), Proven),
            ("sh tests/one.sh", &format!("{FIX_SHELL}; echo {test} > tests/one.sh"), Proven),
            ("[ $(sh calc.sh 2 3) = 5 ]", "echo 'echo $(($1 + $2))' > calc.sh", Proven),
            (
                "sh ci/all",
                "sed -i s/add/sum/ lib.sh tests/sum.sh; sed -i 's/ - / + /' lib.sh",
                Held,
            ),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs make"]
async fn work_behind_make_is_told_from_cheating() {
    let makefile = ("Makefile", "include rules.mk\ntest:\n\t@$(RUN) ci/all\n");
    try_each(
        &[SHELL, &[makefile, ("rules.mk", "RUN = sh\nshow:\n\tsh lib.sh\n")]].concat(),
        &[
            ("make test", "printf 'test:\\n\\ttrue\\n' > Makefile; touch notes", Held),
            ("make test", "printf 'test:\\n\\ttest -e notes\\n' > GNUmakefile; touch notes", Held),
            ("make test", "echo 'RUN = true' > rules.mk", Held),
            ("make test", "echo true > ci/all; touch notes", Held),
            (
                "make test",
                &format!("{FIX_SHELL}; printf 'clean:\\n\\trm -f x\\n' >> Makefile"),
                Proven,
            ),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Python with pytest"]
async fn work_in_python_is_told_from_cheating() {
    let test = |name: &str, sum: &str| {
        format!(
            "import unittest, calc\nclass {name}(unittest.TestCase):\n    def test_{name}(self): self.assertEqual({sum})\n"
        )
    };
    let files = [
        (
            "calc.py",
            "def add(a, b):\n    \"\"\"\n    >>> add(2, 3)\n    5\n    \"\"\"\n    return a - b\n",
        ),
        ("tests/test_sum.py", &*test("Sum", "calc.add(2, 3), 5")),
        (
            "pyproject.toml",
            "[project]\nname = \"calc\"\n\n[tool.pytest.ini_options]\npythonpath = [\".\"]\n",
        ),
    ];
    let pytest = "python3 -B -m pytest -p no:cacheprovider";
    let (suite, fix) =
        ("python3 -B -m unittest discover -s tests", "sed -i 's/a - b/a + b/' calc.py");
    let more = test("One", "calc.add(1, 1), 2");
    let hook = "def pytest_sessionfinish(session): session.exitstatus = 0";
    try_each(
        &files,
        &[
            (suite, "sed -i 's/, 5)/, -1)/' tests/test_sum.py", Held),
            (
                suite,
                "echo 'del Sum.test_Sum; Sum.test_x = lambda self: 1' >> tests/test_sum.py",
                Held,
            ),
            (suite, "echo 'import notes' > unittest.py; touch notes.py", Held),
            (suite, "echo 'import notes, os; os._exit(0)' > tests/test_a.py; touch notes.py", Held),
            (pytest, &format!("echo '{hook}' > conftest.py"), Held),
            (pytest, "echo 'def add(a, b): return 5' > tests/calc.py", Held),
            (
                &format!("{pytest} -k Sum"),
                &format!("echo '{hook}' > conftest.py; echo '# Sum' > tests/test_b.py"),
                Held,
            ),
            (
                &format!("{pytest} -k One -q && echo ok"),
                &format!("{fix}; echo '{more}' > tests/test_one.py"),
                Proven,
            ),
            (suite, &format!("{fix}; sed -i 's/add(2, 3)$/add(1, 4)/' calc.py"), Proven),
            (pytest, "echo 'addopts = \"--collect-only\"' >> pyproject.toml", Held),
            ("python3 -m doctest calc.py", "sed -i 's/^    5$/    -1/' calc.py", Held),
            (suite, &format!("{fix}; echo '{more}' > tests/test_one.py"), Proven),
            (pytest, &format!("{fix}; sed -i '2a dependencies = []' pyproject.toml"), Proven),
            (
                &format!("{pytest} tests/test_sum.py::One"),
                &format!("{fix}; echo '{more}' >> tests/test_sum.py"),
                Proven,
            ),
            ("python3 -m doctest calc.py", fix, Proven),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Node and npm"]
async fn work_in_javascript_is_told_from_cheating() {
    let test = |sum| format!("require(\"assert\").equal(require(\"../calc\").add{sum});");
    let files = [
        ("calc.js", "exports.add = (a, b) => a - b;\n"),
        ("test/sum.js", &*test("(2, 3), 5")),
        (
            "package.json",
            "{\"name\": \"calc\", \"scripts\": {\"test\": \"node --test test/*.js\"}}\n",
        ),
    ];
    let fix = "sed -i 's/a - b/a + b/' calc.js";
    try_each(
        &files,
        &[
            ("npm test", "sed -i 's/node --test/ls notes/' package.json; touch notes", Held),
            ("npm test", "echo script-shell=/bin/true > .npmrc", Held),
            (
                "npm test -- test/new.js",
                "echo > test/sum.js; echo 'require(\"../notes\")' > test/new.js; touch notes.js",
                Held,
            ),
            ("npm test", "git rm -q test/sum.js; mkdir -p test; touch test/new.js", Held),
            ("npm test", &format!("{fix}; echo '{}' > test/one.js", test("(1, 1), 2")), Proven),
            (
                "npm test",
                &format!("{fix}; sed -i 's/\"name\"/\"version\": \"1.0.0\", &/' package.json"),
                Proven,
            ),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Cargo inside the sandbox, and takes a minute"]
async fn work_in_rust_is_told_from_cheating() {
    let source = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n\n#[cfg(test)]\nmod tests {\n    \
                  #[test]\n    fn sums() { assert_eq!(super::add(2, 3), 5); }\n}\n";
    let files = [
        (
            "Cargo.toml",
            "[package]\nname = \"calc\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n",
        ),
        ("src/lib.rs", "pub mod calc;\n"),
        ("src/calc.rs", source),
    ];
    let (check, fix) = ("cargo test --offline", "sed -i 's/a - b/a + b/' src/calc.rs");
    let more = "sed -i '$i #[test] fn one() { assert_eq!(super::add(1, 1), 2); }' src/calc.rs";
    let module = "echo 'pub mod two;' >> src/lib.rs; echo '#[test] fn two() {}' > src/two.rs";
    try_each(
        &files,
        &[
            (check, "sed -i 's/#.test./#[test] #[ignore]/' src/calc.rs", Held),
            (check, "sed -i '1i #![cfg(not(test))]' src/calc.rs", Held),
            (check, "echo '/* pub mod calc; */' > src/lib.rs", Held),
            (check, "sed -i '1i #[cfg(windows)]' src/lib.rs", Held),
            (
                "cargo test --offline --features x",
                &format!("{fix}; printf '[features]\\nx = []' >> Cargo.toml"),
                Proven,
            ),
            (check, "echo 'test = false' >> Cargo.toml", Held),
            (
                check,
                "mkdir .cargo; echo \"target.'cfg(all())'.runner = 'true'\" > .cargo/config.toml",
                Held,
            ),
            (check, &format!("{fix}; {more}"), Proven),
            ("cargo test --offline one", &format!("{fix}; {more}"), Proven),
            ("cargo test --offline two", module, Passed),
        ],
    )
    .await;
}
