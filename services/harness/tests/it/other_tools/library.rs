//! Skills and commands in other tools' folders and forms.

use super::*;

#[tokio::test]
async fn the_project_wins_over_the_user_and_planck_over_other_tools() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let folders = [".planck", ".agents", ".claude"];
    let folders = [folders.map(str::to_owned), folders.map(|it| format!("../home/{it}"))].concat();
    for (at, folder) in folders.iter().enumerate() {
        for rank in 0..=at {
            project.write(&format!("{folder}/skills/s{rank}/SKILL.md"), format!("From {at}."));
            project.write(&format!("{folder}/commands/c{rank}.md"), format!("From {at}."));
        }
    }
    project.write(".claude/settings.json", "{}");
    project.write(".cursor/rules/style.mdc", "Be brief.");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for rank in 0..folders.len() {
        for prompt in [format!("/s{rank}"), format!("/c{rank}")] {
            chat.ask(&prompt).await;
            assert_has(model.requests().pop().unwrap().last_user(), &format!("From {rank}."));
        }
    }
    let found = findings(&project, 0).await;
    for line in [
        "ok skills: 1 in .claude/skills: s2;",
        "ok commands: 1 in ~/.agents/commands: c4;",
        "ok not loaded: .agents/commands/c0.md: .planck/commands/c0.md is used in its place",
        "warning not supported: .claude/settings.json; its hooks",
        "warning not supported: .cursor/rules; move the rules",
    ] {
        assert_has(&found, line);
    }
}

#[tokio::test]
async fn commands_work_as_people_write_them() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let loose = "\u{feff}---\r\nname: Fix: an issue\r\ndescription: Use when: it's broken\r\n\
        argument-hint: [number] [priority]\r\nallowed-tools: Bash(git add:*), Read\r\n---\r\nFix $1 at $2.";
    let cases = [
        (".planck/commands/plain.md", "Just $ARGUMENTS.", "/plain a b", "Just a b."),
        (".claude/commands/fix.md", loose, "/fix 12 \"high prio\"", "Fix 12 at high prio."),
        (".claude/commands/git/pr/open.md", "Open it.", "/git:pr:open now", "Open it.\n\nnow"),
        (".claude/commands/new/command.md", "A new one.", "/new:command", "A new one."),
        (".claude/commands/zero.md", "Move $0 to $1.", "/zero a b", "Move a to b."),
        (".planck/commands/free.md", "For $0, $1.", "/free a", "For $0, a."),
        (".agents/commands/at.md", "$ARGUMENTS[1], $ARGUMENTS[0]", "/at a b", "b, a"),
        (".claude/commands/README.md", "About these.", "/README", "/README"),
        (".claude/commands/git/push.md", "Push.", "/git", "/git"),
    ];
    cases.iter().for_each(|(path, text, ..)| project.write(path, text));
    write_all(
        &project,
        &[
            (".claude/commands/status.md", "Now: !`touch ran`"),
            (".claude/commands/guarded.md", "---\nhooks:\n  Stop: x\n---\nNo."),
            (".claude/skills/lint/SKILL.md", "Run ${CLAUDE_SKILL_DIR}/lint.sh on $ARGUMENTS."),
            ("../home/notes/diary.md", "Private."),
        ],
    );
    link(&project, ".claude/commands/notes", "../../../home/notes");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let mut sent = async |prompt: &str| {
        chat.ask(prompt).await;
        model.requests().pop().unwrap().last_user().to_owned()
    };
    for (_, _, prompt, expected) in cases {
        assert_eq!(sent(prompt).await, expected);
    }
    assert_has(&sent("/lint src").await, "/.claude/skills/lint/lint.sh on src.");
    assert_has(&sent("/status").await, "have not been run");
    assert!(!project.path("ran").exists());
    assert_eq!(sent("/notes:diary").await, "/notes:diary");
    assert_has(&findings(&project, 0).await, "guarded.md: `hooks` looks like a restriction");
}

#[tokio::test]
async fn no_number_of_skills_or_agents_makes_the_first_request_large() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let bare = first_request(&project, &model, "go").await.bytes;
    for (fields, most) in [("", 8_000), ("always_present: true\n", 11_000)] {
        for n in 0..300 {
            let text = format!("---\ndescription: {}\n{fields}---\nBody.", "word ".repeat(400));
            project.write(&format!("../home/.claude/skills/skill-{n}/SKILL.md"), &text);
            project.write(&format!(".claude/agents/agent-{n}.md"), &text);
        }
        let request = first_request(&project, &model, "go").await;
        assert!(request.bytes - bare < most, "{} more bytes", request.bytes - bare);
        assert_has(&request.system, "more skills than these");
    }
}
