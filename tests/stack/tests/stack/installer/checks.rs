//! What the installer decides before it starts a container.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use super::*;

/// Runs the installer up to the build, where it prints the settings that Compose has arrived at.
fn up_to_the_build(stack: &Stack, engine: &str, arguments: &[&str]) -> Run {
    let script = format!(
        r#"case $* in
          info*) echo '8000000000 {engine}' ;;
          *' build') for word; do shift; [ "$word" = build ] || set -- "$@" "$word"; done
            real "$@" config --format json >~/resolved.json; exit 1 ;;
          *) real "$@" ;;
        esac"#
    );
    let mut command = installer(stack, &["--port", &stack.port.to_string()]);
    command.args(arguments).env("PATH", path_with(stack, "docker", &script));
    Run::of(command.env("BEADS_TOKEN", "from-the-shell"))
}

fn resolved(stack: &Stack) -> Value {
    serde_json::from_str::<Value>(&stack.read("../resolved.json")).unwrap()["services"].take()
}

#[test]
#[ignore = "needs Docker"]
fn each_lack_of_the_machine_is_named_with_its_fix() {
    let stack = &Stack::new();
    let with = |name: &str, value: &str| Run::of(installer(stack, &[]).env(name, value));
    let bare = format!("PATH={}", busybox(stack));
    let script = stack.checkout.join("install_docker.sh");
    let missing = Run::of(&mut stack.as_user("env", &[&bare, "sh", text(&script)]));
    assert_refused(&missing, &["Docker is not installed", "get-docker"]);

    let socket = own(stack, "docker.sock");
    let address = format!("unix://{}", text(&socket));
    assert_refused(&with("DOCKER_HOST", &address), &["not running", "systemctl start docker"]);
    let _closed = UnixListener::bind(&socket).unwrap();
    fs::set_permissions(&socket, PermissionsExt::from_mode(0o000)).unwrap();
    assert_refused(&with("DOCKER_HOST", &address), &["no permission", "usermod -aG docker"]);

    let old = path_with(stack, "docker", r#"[ "$1" != compose ] || echo v2.9.0"#);
    assert_refused(&with("PATH", &old), &["2.24 or later", "has v2.9.0", "compose/install"]);
    let little = with("PLANCK_MEMORY_NEEDED_MB", "99999999");
    assert_refused(&little, &["MB of memory", "needs 99999999 MB", "Resources"]);
    assert_refused(&up_to_the_build(stack, "Debian [name=userns]", &[]), &["userns-remap"]);

    let _taken = TcpListener::bind(("127.0.0.1", stack.port)).unwrap();
    let busy = stack.installer(&["--port", &stack.port.to_string()]);
    assert_refused(&busy, &[&format!("port {} is in use", stack.port), "--port"]);
    assert!(!stack.home.join(".env").exists() && !own(stack, "planck-workspace").exists());
}

#[test]
#[ignore = "needs Docker"]
fn bad_options_and_unsafe_workspaces_are_refused() {
    let stack = &Stack::new();
    stack
        .sh("ln -s ~ ../shortcut && mkdir ../code && mv ../planck ../code && ln -s code/planck ..");
    let cases: [(&[&str], &str); 19] = [
        (&["--prot", "1"], "no option --prot"),
        (&["instal"], "no command instal"),
        (&["--port"], "--port needs a value"),
        (&["--port=65536"], "65536 is not a port"),
        (&["--bind", "example.test"], "is not an IP address"),
        (&["--bind", "192.0.2.1"], "not an address of this machine"),
        (&["--bind", "0.0.0.0"], "such as --public-url http://"),
        (&["--public-url", "https://example.test/planck"], "with no path"),
        (&["--workspace", "/"], "your home folder"),
        (&["--workspace", "~"], "your home folder"),
        (&["--workspace", "shortcut/"], "your home folder"),
        (&["--workspace", "planck-stack/data"], "where the secrets are"),
        (&["--workspace", "code"], "could rewrite the stack's source"),
        (&["--workspace", "planck/docker"], "could rewrite the stack's source"),
        (&["--workspace", "/usr/local"], "the containers use that path"),
        (&["--workspace", ".gitconfig"], "is not a folder"),
        (&["--workspace", "a:b"], "has a colon"),
        (&["status"], "not installed"),
        (&["restore", "none.tar.gz"], "there is no file"),
    ];
    for (arguments, reason) in cases {
        assert_refused(&stack.installer(arguments), &[reason]);
    }
    let mut inside = installer(stack, &["--workspace", text(&stack.workspace)]);
    let inside = Run::of(inside.env("PLANCK_HOME", stack.workspace.join("stack")));
    assert_refused(&inside, &["where the secrets are"]);
    let occupied = Run::of(installer(stack, &[]).env("PLANCK_HOME", &stack.workspace));
    assert_refused(&occupied, &["files that are not Planck's"]);
}

#[test]
#[ignore = "needs Docker"]
fn an_edited_env_file_and_an_odd_path_reach_compose_as_meant() {
    let stack = &Stack::new();
    let odd = own(stack, r#"it's "$HOME" #1, é\n"#);
    let quoted = text(&odd).replace('\\', r"\\").replace('"', "\\\"").replace('$', "\\$");
    let edited = format!(
        "\u{feff}export PLANCK_BIND = '127.0.0.2' # mine\r\n\r\n# A comment\r\nTZ=Europe/Oslo\r\n\
         PLANCK_WORKSPACE=\"{quoted}\"\r\nBEADS_TOKEN=from-the-file # kept"
    );
    stack.write(stack.home.join(".env"), &edited);
    stack.write(odd.join("file"), "");
    assert_refused(&up_to_the_build(stack, "Debian", &[]), &["the build failed"]);

    let harness = &resolved(stack)["harness"];
    assert_eq!(harness["working_dir"], text(&odd).replace('$', "$$"));
    assert_eq!(harness["ports"][0]["host_ip"], "127.0.0.2");
    assert_has(&harness["command"], &format!("--public-url=http://127.0.0.2:{}", stack.port));
    assert_eq!(harness["environment"]["TZ"], "Europe/Oslo");
    assert_eq!(harness["environment"]["BEADS_TOKEN"], "from-the-file");
    assert_eq!(harness["environment"]["TYPESENSE_API_KEY"].as_str().unwrap().len(), 64);
    assert_eq!(stack.read(stack.home.join(".env")), edited);
}

#[test]
#[ignore = "needs Docker"]
fn containers_run_as_whoever_the_engine_maps_to_the_user() {
    let stack = &Stack::new();
    let own = stack.sh("echo $(id -u):$(id -g)");
    for (engine, user) in [("Debian [name=seccomp]", own.trim()), ("Debian [name=rootless]", "0:0")]
    {
        assert_refused(&up_to_the_build(stack, engine, &[]), &["the build failed"]);
        assert_eq!(resolved(stack)["workbench"]["user"], user);
    }
    let postgres = up_to_the_build(stack, "Debian [name=rootless]", &["--postgres"]);
    assert_refused(&postgres, &["PostgreSQL refuses", "--no-postgres"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_repository_is_mounted_unless_it_holds_the_home_folder() {
    let stack = &Stack::new();
    stack.sh("git init -q ~ && mkdir ~/notes part");
    let script = r#"case $* in
          info*) echo '8000000000 Debian' ;;
          *' build' | 'image inspect '*) ;;
          run*) printf '%s\n' "$@" >~/mounted; exit 1 ;;
          *) real "$@" ;;
        esac"#;
    let (path, port) = (path_with(stack, "docker", script), stack.port.to_string());
    let mounted = |workspace: &str| {
        let mut command = installer(stack, &["--port", &port, "--workspace", workspace]);
        assert_refused(&Run::of(command.env("PATH", &path)), &["cannot prepare"]);
        let arguments = stack.read("../mounted");
        stack.sh("rm -r ~/planck-stack");
        arguments
    };
    assert_has(&mounted("my café/part"), "my café/.git:");
    let beside_dotfiles = mounted("notes");
    assert!(!beside_dotfiles.contains("/.git"), "{beside_dotfiles}");
}

#[test]
#[ignore = "needs Docker"]
fn our_own_images_are_never_pulled() {
    let stack = &Stack::new();
    let script = r#"case $* in
          info*) echo '8000000000 Debian' ;;
          *' build' | 'pull '*) ;;
          'image inspect '* | run*) exit 1 ;;
          *) real "$@" ;;
        esac"#;
    let mut command = installer(stack, &["--port", &stack.port.to_string()]);
    let pruned = Run::of(command.env("PATH", path_with(stack, "docker", script)));
    assert_refused(&pruned, &["is gone", "planck-stack upgrade"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_second_installer_waits_its_turn_and_a_dead_one_holds_nothing() {
    let stack = &Stack::new();
    // The first holds the lock by the time it asks Docker about the engine.
    let script = r#"if [ "$1" != info ]; then real "$@"; exit; fi
        sh ~/planck/install_docker.sh 2>~/second.log
        kill -KILL "$(readlink "$PLANCK_HOME/lock")""#;
    let first = Run::of(installer(stack, &[]).env("PATH", path_with(stack, "docker", script)));
    assert_eq!(first.code, None, "{first:?}");
    assert_has(&stack.read("../second.log"), "another installer");
    assert!(stack.home.join("lock").is_symlink());
    assert_refused(&stack.installer(&["--port", "0"]), &["0 is not a port"]);
    assert!(!stack.home.join("lock").is_symlink());
}

#[test]
#[ignore = "needs Docker"]
fn piped_it_needs_all_of_itself_and_a_repository() {
    let stack = &Stack::new();
    let piped = |length: usize, arguments: &str| {
        let script =
            format!("cd planck; head -c {length} install_docker.sh | sh -s -- {arguments}");
        Run::of(&mut stack.as_user("sh", &["-c", &script]))
    };
    let whole = stack.read(stack.checkout.join("install_docker.sh")).trim_end().len();
    for length in (1000..whole).step_by(997).chain(whole - 16..whole) {
        let cut = piped(length, "--help");
        assert!(cut.code == Some(2) && cut.stdout.is_empty(), "{length}: {cut:?}");
    }
    assert!(!stack.home.exists());
    assert_has(&piped(whole, "--help").ok().stdout, "--public-url");
    assert_refused(&piped(whole, ""), &["no checkout", "--repository URL"]);
    assert_refused(&piped(whole, "--repository ~/none"), &["cannot clone"]);
    assert_refused(&piped(whole, "--repository ~/'my café'"), &["not Planck's"]);
}

#[test]
#[ignore = "needs Docker"]
fn what_is_not_a_whole_backup_is_not_restored() {
    let stack = &Stack::new();
    stack.sh("mkdir -p data/harness && touch .env && echo 2 >backup-format
        tar -czf ../newer backup-format .env data && head -c -4 ../newer >../cut
        tar -czf ../other README.md && tar -czf ../more backup-format .env data README.md");
    let cases = [
        ("cut", "damaged"),
        ("other", "not a backup"),
        ("more", "not a backup"),
        ("newer", "newer"),
    ];
    for (file, reason) in cases {
        assert_refused(&stack.installer(&["restore", file]), &[reason, "Nothing was changed"]);
    }
    assert!(!stack.home.join("data").exists() && !stack.home.join(".env").exists());
}
