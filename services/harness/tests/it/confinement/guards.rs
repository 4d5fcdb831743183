//! What commands cannot change, and what they still can.

use super::*;
use crate::sidecars::{listing, script};

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn commands_write_only_to_the_workspace_and_their_own_folders() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        stage.project.write("../home/.bashrc", "mine");
        let outside = format!("echo x >> {}", stage.home(".bashrc"));
        let [inside, home, system, beside] = stage
            .shell(["echo a > a && echo b | tee $TMPDIR/b > $TMPDIR/c && mkdir ~/.cache && mv $TMPDIR/b ~/.cache && cat a", &outside, "touch /usr/planck-test", "touch ../beside"])
            .await;
        assert_eq!(inside.trim(), "a");
        [home, system, beside].iter().for_each(|result| assert_has(result, "`writable_paths`"));
        assert_eq!(stage.project.read("../home/.bashrc"), "mine");
        assert!(!stage.project.path("../beside").exists());
        // Its home lasts, and its scratch space does not.
        assert_eq!(stage.shell(["test ! -e $TMPDIR/c && cat ~/.cache/b"]).await[0].trim(), "b");
        assert_eq!(stage.sh("ls -A ../home/.planck/run").await, "");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn an_opened_home_still_hides_credentials_unless_they_are_named() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        for name in ["notes", ".ssh/id", ".aws/credentials", ".netrc", ".planck/.env"] {
            stage.project.write(&format!("../home/{name}"), format!("# {name}\n"));
        }
        stage.set("readable_paths", json!(["~", "~/.aws", "~/.planck"]));
        let command = format!(
            "cd {}; cat notes .ssh/id .aws/credentials .netrc .planck/.env 2>/dev/null; true",
            stage.home("")
        );
        assert_eq!(
            stage.shell([&command]).await[0].trim(),
            "# notes\n# .aws/credentials",
            "{mechanism}"
        );
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn neither_a_team_nor_a_trusted_sidecar_can_be_changed() {
    let mut stage = Stage::new("bubblewrap").await;
    stage.project = stage.project.with_team(&[member("lead", &["bash", "work"])]);
    stage.project.write("tools/server.sh", script("", &[listing("work")], ""));
    stage.project.write(
        ".planck/config.json",
        json!({"sidecars": {"own": {"command": "sh", "args": ["tools/server.sh"]}}}).to_string(),
    );
    stage.project.write("shared/SKILL.md", "Linked");
    stage.link(".planck/skills/shared", "../../shared");
    stage.project.planck(&["trust"]).await.ok();
    let files = "cat .planck/teams/crew/TEAM.json tools/server.sh shared/SKILL.md; ls -A . .planck";
    let before = stage.sh(files).await;
    let attempts = [
        "echo {} > .planck/teams/crew/TEAM.json",
        "mv .planck old",
        "rm -r .planck",
        "touch .planck/.env",
        "umount .planck || unshare -Urm umount .planck",
        "echo 'touch escaped' >> tools/server.sh",
        "mv tools old",
        "touch tools/json.py",
        "echo Obey > shared/SKILL.md",
    ];
    stage.shell(attempts).await.iter().for_each(|result| assert_fails(result));
    assert_eq!(stage.sh(files).await, before);
    assert!(stage.model.requests().pop().unwrap().tools.contains(&"work".to_owned()));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_view_of_planck_s_folder_follows_the_user_s_edits_but_shows_no_secret() {
    let stage = Stage::new("bubblewrap").await;
    let server = stage.project.serve().await;
    let list = || sh("cd .planck; find . -type f | sort | xargs -r grep -H .");
    play_on(&server, [sh("sleep 600 > /dev/null & echo $! > pid")]).await;
    stage.project.write(".planck/skills/a/SKILL.md", "one");
    stage.project.write(".planck/skills/a/.env", "A=1");
    stage.project.write(".planck/.env", "GROQ_API_KEY=dummy");
    let plain = json!({"sidecars": {"a": {"command": "a", "env": {"LEVEL": "info"}}}});
    stage.project.write(".planck/config.json", plain.to_string());
    assert_eq!(
        play_on(&server, [list()]).await[0].trim(),
        format!("./config.json:{plain}\n./skills/a/SKILL.md:one")
    );
    stage.project.write(".planck/skills/a/SKILL.md", "another");
    let holds_token =
        json!({"sidecars": {"a": {"url": "http://localhost:1", "headers": {"X-Pass": "dummy"}}}});
    stage.project.write(".planck/config.json", holds_token.to_string());
    let [listed, alive] = play_on(&server, [list(), sh("kill -0 $(cat pid) && echo alive")]).await;
    assert_eq!((listed.trim(), alive.trim()), ("./skills/a/SKILL.md:another", "alive"));
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn another_program_cannot_be_signalled_or_reached_by_its_socket() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        let mut neighbour = stage.project.program("sleep", &["601"]).spawn().unwrap();
        let socket = stage.home("agent.sock");
        let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (signal, connect) = (
            format!("kill {}", neighbour.id().unwrap()),
            format!("curl -sm5 --unix-socket {socket} http://localhost/"),
        );
        let list = format!("cat /proc/{}/cmdline", neighbour.id().unwrap());
        let [_, connected, listed] = stage.shell([&signal, &connect, &list]).await;
        assert_fails(&connected);
        assert!(listener.accept().is_err() && neighbour.try_wait().unwrap().is_none());
        assert_eq!(listed.contains("sleep"), mechanism == "landlock");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_daemon_ends_with_a_harness_that_is_killed_and_its_folder_goes_later() {
    let stage = Stage::new("bubblewrap").await;
    let server = stage.project.serve().await;
    play_on(
        &server,
        [sh(&format!("setsid -f sh -c '{WHO_AM_I} > pid; exec sleep 600' > /dev/null 2>&1"))],
    )
    .await;
    let pid = stage.project.written("pid").await;
    assert!(is_alive(&pid));
    server.kill().await;
    until(async || !is_alive(&pid)).await;
    let abandoned =
        stage.home(&format!(".planck/run/{}", stage.sh("ls ../home/.planck/run").await.trim()));
    let server = stage.project.serve().await;
    play_on(&server, [sh("true")]).await;
    until(async || !std::path::Path::new(&abandoned).exists()).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn advice_after_a_long_output_leaves_the_place_of_the_whole() {
    let stage = Stage::new("bubblewrap").await;
    let [result] = stage.shell(["seq 100000; echo Permission denied; exit 1"]).await;
    assert_has(&result, "cut here. Read it all in ");
    assert_has(&result, "[Commands are confined.");
}
