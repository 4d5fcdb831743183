//! One stack, from a piped install to its removal.

use std::os::unix::process::CommandExt;

use super::proxy::{BIND, Nginx};
use super::*;

const COMMIT: &str = "cd ../planck && git init -q && git add . && git commit -qm Change";

#[tokio::test]
#[ignore = "needs Docker and nginx"]
async fn a_stack_loses_nothing_from_install_to_a_new_machine() {
    let stack = &mut Stack::new();
    a_piped_install_serves_behind_a_proxy(stack).await;
    stack.manage(&["start", "--bind", "127.0.0.1", "--public-url="]).ok();
    planck_s_commands_run_inside(stack);
    let kept = Keepsakes::make(stack).await;

    a_failed_build_changes_nothing(stack);
    an_unhealthy_upgrade_is_taken_back(stack);
    kept.verify(stack).await;
    an_upgrade_keeps_the_settings(stack);
    kept.verify(stack).await;

    let backup = a_backup_is_private_and_restarts_the_stack(stack);
    let later = stack.chat().await.id;
    an_interrupted_backup_restarts_only_what_ran(stack);
    a_restore_keeps_what_it_replaces(stack, &backup);
    assert!(!stack.get("/api/sessions").await.to_string().contains(&later));
    kept.verify(stack).await;

    uninstall_keeps_the_data_unless_told(stack);
    a_new_machine_restores_at_another_path(stack, &backup);
    kept.verify(stack).await;
}

async fn a_piped_install_serves_behind_a_proxy(stack: &Stack) {
    stack.configure();
    stack.sh(COMMIT);
    let nginx = Nginx::start(stack);
    let options = format!("--port {} --bind {BIND} --public-url {}", stack.port, nginx.url);
    let printed = stack.sh(&format!(
        "cat ~/planck/install_docker.sh | sh -s -- --repository file://$HOME/planck --workspace . {options}"
    ));
    stack.add_model();
    nginx.serves_a_chat(stack, printed.trim_end()).await;
    assert_eq!((mode(&stack.home), mode(stack.home.join(".env"))), (0o700, 0o600));
    assert_has(&stack.manage(&["status"]).ok().stdout, &nginx.url);
}

fn planck_s_commands_run_inside(stack: &Stack) {
    let link = format!("{}/login?key={}\n", stack.url(), stack.key());
    assert_eq!(stack.manage(&["login-link"]).ok().stdout, link);
    stack.sh("echo dummy-value | ~/planck-stack/planck-stack secret set FROM_A_PIPE");
    assert_has(&stack.manage(&["secret", "list"]).ok().stdout, "FROM_A_PIPE");
    assert_eq!(stack.manage(&["run", "Say done"]).ok().stdout, "done\n");
    assert_eq!(stack.manage(&["run", "--team", "none", "Hello"]).code, Some(2));
    assert_has(&stack.manage(&["logs", "harness"]).ok().stdout, "Planck is serving");
}

fn a_failed_build_changes_nothing(stack: &Stack) {
    let state =
        || (stack.read(stack.home.join(".env")), stack.inspect("harness")["State"]["Pid"].take());
    let before = state();
    stack.sh(&format!(
        "echo 'RUN echo out of $((6 * 7)); false' >>../planck/docker/Dockerfile; {COMMIT}"
    ));
    assert_refused(&stack.manage(&["upgrade"]), &["harness", "out of 42", "the build failed"]);
    assert_eq!(state(), before);
    stack.sh("git -C ../planck reset -q --hard HEAD~");
}

/// Its sidecar also ruins the data, as a migration would for the version before.
fn an_unhealthy_upgrade_is_taken_back(stack: &Stack) {
    let before = stack.read(stack.home.join(".env"));
    let broken = r#"[sh, -c, "rm -rf /stack/batteries/*; echo no such column; exit 1"]"#;
    let file = stack.checkout.join("compose.yaml");
    stack.write(&file, &stack.read(&file).replace("[planck, stack, sidecar]", broken));
    stack.sh(COMMIT);
    let failed = stack.manage(&["upgrade"]);
    assert_refused(&failed, &["sidecar is not healthy", "| no such column", "running as before"]);
    assert_eq!(stack.read(stack.home.join(".env")), before);
    stack.manage(&["status"]).ok();
    stack.sh("git -C ../planck reset -q --hard HEAD~");
}

fn an_upgrade_keeps_the_settings(stack: &Stack) {
    let file = stack.home.join(".env");
    let before = stack.read(&file) + "# Mine\nTZ=Europe/Oslo\n";
    stack.write(&file, &format!("\u{feff}{}", before.replace('\n', "\r\n")));
    stack.sh(&format!("echo 'LABEL edition=second' >>../planck/docker/Dockerfile; {COMMIT}"));
    stack.sh("cat ~/planck/install_docker.sh | sh");

    let harness = &stack.inspect("harness")["Config"];
    assert_eq!(harness["Labels"]["edition"], "second");
    assert_has(&harness["Env"], "TZ=Europe/Oslo");
    let after = stack.read(&file);
    let changed = Vec::from_iter(before.lines().filter(|old| after.lines().all(|new| new != *old)));
    assert!(matches!(changed[..], [line] if line.starts_with("PLANCK_TAG=")), "{changed:?}");
    assert_eq!(mode(file), 0o600);
    assert_eq!(tags(stack), [(); 2].map(|()| stack.variable("PLANCK_TAG")));
}

fn tags(stack: &Stack) -> Vec<String> {
    let pattern = format!("planck*:{}-*", stack.project);
    docker(&["images", "--format", "{{.Tag}}", &pattern]).lines().map(str::to_owned).collect()
}

fn a_backup_is_private_and_restarts_the_stack(stack: &Stack) -> PathBuf {
    assert_refused(&stack.manage(&["backup", "my café/backup"]), &["could read its secrets"]);
    assert_refused(&stack.manage(&["backup", ".gitconfig"]), &["exists"]);
    stack.sh("ln -s ~/planck ~/planck-stack/data/moved");
    assert_refused(&stack.manage(&["backup"]), &["data/moved is a link"]);
    stack.sh("rm ~/planck-stack/data/moved");
    let backup = own(stack, "my backup.tar.gz");
    assert_eq!(stack.manage(&["backup", "my backup.tar.gz"]).ok().stdout.trim_end(), text(&backup));
    assert_eq!(mode(&backup), 0o600);
    stack.manage(&["status"]).ok();
    backup
}

fn an_interrupted_backup_restarts_only_what_ran(stack: &Stack) {
    stack.manage(&["stop"]).ok();
    assert_refused(&stack.manage(&["doctor"]), &["not running", "planck-stack start"]);
    stack.compose(&["start", "vault"]).ok();
    let control_c = path_with(stack, "tar", "docker ps >~/during; echo half; kill -INT 0");
    // Tests that were started in the background ignore the signal, and so would the installer.
    let launcher = stack.home.join("planck-stack");
    let mut backup = stack.as_user("env", &["--default-signal=INT", text(&launcher), "backup"]);
    assert_eq!(Run::of(backup.env("PATH", control_c).process_group(0)).code, Some(130));
    assert!(!stack.read("../during").contains(&stack.project));
    assert_eq!(fs::read_dir(stack.home.join("backups")).unwrap().count(), 0);

    let status = stack.manage(&["status"]);
    let up = Vec::from_iter(status.stdout.lines().filter(|line| line.contains(" Up ")));
    assert!(matches!(up[..], [line] if line.starts_with("vault")), "{status:?}");
    assert_eq!(status.code, Some(1));
}

fn a_restore_keeps_what_it_replaces(stack: &Stack, backup: &Path) {
    let newer = stack.home.join("data/harness/newer");
    stack.write(&newer, "Since the backup");
    stack.manage(&["restore", text(backup)]).ok();
    assert!(!newer.exists());
    let saved = stack.sh("tar -xzOf ~/planck-stack/backups/before-restore-* data/harness/newer");
    assert_eq!(saved, "Since the backup");
}

fn uninstall_keeps_the_data_unless_told(stack: &Stack) {
    let files = || stack.sh("find . -type f -exec cksum {} + | sort");
    let (workspace, secrets, key) = (files(), stack.read(stack.home.join(".env")), stack.key());
    stack.manage(&["uninstall"]).ok();
    assert_eq!((stack.services(), tags(stack)), (vec![], vec![]));
    let name = format!("name={}", stack.project);
    for kind in ["network", "volume"] {
        assert_eq!(docker(&[kind, "ls", "--quiet", "--filter", &name]), "");
    }
    assert_eq!((stack.read(stack.home.join(".env")), stack.key()), (secrets, key));
    stack.installer(&["uninstall", "--purge"]).ok();
    assert_eq!(stack.sh("ls -A ~/planck-stack"), "backups\n");
    assert_eq!(files(), workspace);
}

/// From the checkout, with BusyBox's shell and tools.
fn a_new_machine_restores_at_another_path(stack: &mut Stack, backup: &Path) {
    let path = format!("PATH={}:{}", busybox(stack), std::env::var("PATH").unwrap());
    let moved = own(stack, r#"it's "$HOME" #2, é"#);
    fs::rename(&stack.workspace, &moved).unwrap();
    stack.workspace = moved;
    stack.home = own(stack, "Ann's $tack #2");
    let restore = |options: &[&str]| {
        let arguments = [&path, "sh", "planck/install_docker.sh", "restore", text(backup)];
        Run::of(stack.as_user("env", &arguments).args(options))
    };
    assert_refused(&restore(&[]), &["my café is not there", "--moved-to"]);
    restore(&["--moved-to", text(&stack.workspace)]).ok();
    stack.manage(&["adopt", "--if-needed"]).ok();
    assert_has(&stack.manage(&["secret", "list"]).ok().stdout, "FROM_A_PIPE");
}
