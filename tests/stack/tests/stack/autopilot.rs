//! Beads and checks in the pool of containers, their review, and their pull request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use stand_ins::forge::{REPOSITORY, TOKEN};

use crate::support::*;

/// A worker leaves these, and so does each check. No later check may find any.
const MARKS: &str = "/tmp/mark /dev/shm/mark ~/mark .venv/mark";
const SECRET: &str = "sk_live_dummy0123456789abcdef";

fn add_bead(stack: &Stack, title: &str, work: &str, check: &str) -> String {
    let leave = format!("touch {MARKS}; setsid python3 -m http.server 8123 >/dev/null 2>&1 &");
    let calls = json!([
        ["bash", {"command": format!("{leave}\n{work}")}],
        ["bd_done", {"id": "ID"}],
    ]);
    let check = format!(
        "for mark in {MARKS}; do test ! -e $mark && touch $mark || exit; done
        ! pgrep -f 'http[.]server' && ! curl -s --noproxy '*' localhost:8123 && {check}"
    );
    let flags = ["--description", &calls.to_string(), "--check", &check];
    stack.manage(&[&["board", "add", title], &flags[..]].concat()).ok().stdout.trim().to_owned()
}

#[test]
#[ignore = "needs Docker"]
fn a_right_fix_lands_and_a_broken_one_does_not_with_an_editable_install() {
    let stack = &Stack::new();
    stack.write(".gitignore", ".venv\n.env\n*.csv\n__pycache__\n");
    stack.write("src/calc.py", "def add(a, b): return a - b\n");
    stack.write(".env", &format!("SHOP_KEY={SECRET}\n"));
    stack.sh("git add . && git commit -qm Calc");
    stack.write("src/calc.py", "def add(a, b): return 5  # not committed\n");
    stack.install();
    // What `pip install -e .` leaves, without the network that pip needs.
    let install =
        "python3 -m venv .venv && echo $PWD/src > \"$(echo .venv/lib/*/site-packages)/calc.pth\"";
    stack.compose(&["exec", "-T", "workbench", "sh", "-c", install]).ok();
    let file = stack.home.join("data/harness/.planck/config.json");
    let mut config: Value = serde_json::from_str(&stack.read(&file)).unwrap();
    // More workers than containers.
    config["autopilot"] = json!({"tries": 1, "workers": 6});
    let url = format!("http://localhost:{}", stack.host.forge_port);
    config["forge"] =
        json!({"type": "github", "url": url, "repository": REPOSITORY, "secret": "FORGE_PASS"});
    stack.write(&file, &config.to_string());
    stack.sh(&format!("echo {TOKEN} | ../planck-stack/planck-stack secret set FORGE_PASS"));

    let check = ".venv/bin/python -c 'import calc; assert calc.add(2, 3) == 5'";
    let fix = "sed -i 's/-/+/' src/calc.py; pwd > seen; cat .env >> seen; echo 5 > result.csv";
    let fixed = add_bead(stack, "fix", fix, check);
    let broken = add_bead(
        stack,
        "spoil",
        "echo 'BROKEN =' > src/other.py",
        &check.replace("import", "import other,"),
    );
    let [a, b, c, d] = ["a", "b", "c", "d"]
        .map(|name| add_bead(stack, name, &format!("touch {name}"), &format!("test -e {name}")));
    let run = stack.manage(&["run", "--autopilot"]);
    assert_eq!(run.code, Some(1), "{run:?}");
    assert_has(&run.stdout, &format!("{broken} (spoil) needs a person"));
    let landed = stack.sh("git diff --name-only HEAD planck/integration");
    assert_eq!(landed, "a\nb\nc\nd\nseen\nsrc/calc.py\n", "{run:?}");
    let seen = format!("{}\nSHOP_KEY=planck-placeholder-for-SHOP_KEY\n", stack.workspace.display());
    assert_eq!(stack.sh("git show planck/integration:seen"), seen);
    assert_eq!(
        stack.sh("git status --porcelain; ls .venv | grep -c mark || :"),
        " M src/calc.py\n0\n"
    );
    let data = "cd ../planck-stack/data";
    assert_eq!(
        stack.sh(&format!("{data}; cat harness/.planck/workspaces/*/kept/{fixed}/result.csv")),
        "5\n"
    );
    assert_eq!(stack.sh(&format!("{data}; find sandboxes -type f ! -name lock")), "");
    for service in ["worker-1", "check-1"] {
        assert_eq!(stack.inspect(service)["RestartCount"], 0);
        let processes = docker(&["top", &stack.container(service)]);
        assert!(!processes.contains("python"), "{processes}");
    }

    for id in [&a, &b] {
        stack.manage(&["review", "reject", id, "--reason", "Not today"]).ok();
    }
    stack.manage(&["review", "land", &b]).ok();
    assert_has(&stack.manage(&["autopilot", "merge"]).stderr, "would be overwritten");
    stack.manage(&["autopilot", "merge", &b, &c, &d]).ok();
    assert_eq!(stack.sh("ls [a-d]; git status --porcelain"), "b\nc\nd\n M src/calc.py\n");
    let card = stack.manage(&["board", "show", &a]).ok().stdout;
    assert!(card.contains("[rejected]") && card.contains("Not today"), "{card}");
    assert_has(&stack.manage(&["board", "show", &b]).ok().stdout, "[merged]");
    accepted_work_becomes_a_pull_request(stack, &fixed);
    no_container_of_agents_has_the_forge_s_token(stack);
}

fn accepted_work_becomes_a_pull_request(stack: &Stack, id: &str) {
    let (forge, address, port) = (&stack.host.forge, stack.host.address, stack.host.forge_port);
    let header = format!("http.extraHeader=Authorization: Basic {}", basic_credentials());
    let remote = format!("http://{address}:{port}/{REPOSITORY}.git");
    stack.sh(&format!("git -c '{header}' push -q {remote} HEAD:refs/heads/main"));
    // A commit that the workspace lacks, which has to travel the other way first.
    let git = |arguments: &[&str]| forge.world().git(arguments).unwrap();
    let newer = git(&["commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}"]);
    git(&["update-ref", "refs/heads/main", &newer]);

    stack.manage(&["review", "accept", id]).ok();
    assert_has(&stack.manage(&["autopilot", "pr"]).ok().stdout, "Opened http");
    let pulls = forge.world().pulls.clone();
    let [pull] = &pulls[..] else { panic!("{pulls:?}") };
    assert_eq!((&*pull.title, git(&["rev-parse", &format!("{}^", pull.head)])), ("fix", newer));
    assert_eq!(git(&["diff", "--name-only", "main", &pull.branch]), "seen\nsrc/calc.py");

    forge.world().merge(pull.number, "writer");
    stack.manage(&["forge"]).ok();
    assert_has(&stack.manage(&["board", "show", id]).ok().stdout, "[merged]");
}

/// The harness's container shows that the search would find it.
fn no_container_of_agents_has_the_forge_s_token(stack: &Stack) {
    let gather =
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; tar -c . /home /run /stack /tmp; true";
    for service in ["harness", "workbench", "check-1"] {
        let all = stack.compose(&["exec", "-T", service, "sh", "-c", gather]).ok().stdout;
        assert!(all.contains("PLANCK_STACK=/stack"), "{service}");
        let has_token = all.contains(TOKEN) || all.contains(&basic_credentials());
        assert_eq!(has_token, service == "harness", "{service}");
    }
}

/// The token as Planck's git sends it.
fn basic_credentials() -> String {
    BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"))
}
