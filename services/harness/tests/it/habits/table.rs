//! Each habit is served, or refused for a stated reason.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::*;
use Effect::*;

const CODE: &str = "def f():\n    x = 1\n    return x\n";
const EDITED: Effect = Leaves("a.py", "def f():\n    x = 2\n    return x\n");
const MADE: Effect = Leaves("new", "hi\n");
const WHOLE: Effect = Gives("1\tdef f():\n2\t    x = 1\n3\t    return x\n");
const SECOND_LINE: Effect = Gives("2\t    x = 1\n[Lines 2-2 of 3. Continue with offset=3.]");
const FOUND: Effect = Gives("§/a.py:1:def f():\n");
const PLANNED: Effect = Gives("[>] Test");

enum Effect {
    /// The whole result.
    Gives(&'static str),
    /// A file, and its content afterwards.
    Leaves(&'static str, &'static str),
    Removes(&'static str),
    Succeeds,
    /// The call runs with this argument.
    Passes(&'static str, u64),
    /// The call fails with these words, and changes nothing.
    Fails(&'static str),
}

/// A tool, the text of its arguments, and the effect. `§` is the habit's own folder.
#[rustfmt::skip]
const HABITS: &[(&str, &str, Effect)] = &[
    // Claude Code, and Anthropic's editor
    ("Read", r#"{"file_path": "§/a.py"}"#, WHOLE),
    ("Write", r#"{"file_path": "§/new", "content": "hi\n"}"#, MADE),
    ("Edit", r#"{"file_path": "§/a.py", "old_string": "1", "new_string": "2"}"#, EDITED),
    ("MultiEdit", r#"{"file_path": "§/a.py", "edits": [{"old_string": "1", "new_string": "3"}, {"old_string": "3", "new_string": "2"}]}"#, EDITED),
    ("Bash", r#"{"command": "echo hi > §/new", "description": "Say hi", "run_in_background": false}"#, MADE),
    ("Grep", r#"{"pattern": "DEF", "path": "§", "-i": true, "-n": true, "type": "py", "output_mode": "content", "head_limit": 9}"#, FOUND),
    ("Grep", r#"{"pattern": "def", "path": "§", "output_mode": "files_with_matches"}"#, Gives("§/a.py\n§/sub/b.txt\n")),
    ("Grep", r#"{"pattern": "def f", "path": "§", "-A": 1}"#, Gives("§/a.py:1:def f():\n§/a.py-2-    x = 1\n")),
    ("Glob", r#"{"pattern": "*.py", "path": "§"}"#, Gives("§/a.py\n")),
    ("LS", r#"{"path": "§"}"#, Gives("§/a.py\n§/sub/\n")),
    ("TodoWrite", r#"{"todos": [{"content": "Test", "status": "in_progress", "activeForm": "Testing"}]}"#, PLANNED),
    ("Task", r#"{"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"}"#, Gives("Looked.")),
    ("AskUserQuestion", r#"{"questions": [{"question": "Tea?", "header": "Tea", "multiSelect": false, "options": [{"label": "Yes", "description": "Hot"}]}]}"#, Fails("Nobody is there to answer")),
    ("Skill", r#"{"skill": "nonesuch"}"#, Fails("nonesuch")),
    ("str_replace_based_edit_tool", r#"{"command": "view", "path": "§/a.py", "view_range": [2, 2]}"#, SECOND_LINE),
    ("str_replace_editor", r#"{"command": "create", "path": "§/new", "file_text": "hi\n"}"#, MADE),
    ("str_replace_editor", r#"{"command": "str_replace", "path": "§/a.py", "old_str": "1", "new_str": "2"}"#, EDITED),
    // Codex
    ("shell", r#"{"command": ["bash", "-lc", "echo hi > new"], "workdir": "§"}"#, MADE),
    ("shell", r#"{"command": ["printf", "%s|", "a b", "it's", "$HOME"]}"#, Gives("a b|it's|$HOME|")),
    ("exec_command", r#"{"cmd": "echo hi > §/new", "yield_time_ms": 1000, "max_output_tokens": 500}"#, MADE),
    ("shell_command", r#"{"command": "true", "timeout_ms": 90000}"#, Passes("timeout", 90_000)),
    ("grep_files", r#"{"pattern": "def", "path": "§", "include": "*.txt", "limit": 50}"#, Gives("§/sub/b.txt\n")),
    ("update_plan", r#"{"explanation": "Start", "plan": [{"step": "Test", "status": "in_progress"}]}"#, PLANNED),
    ("apply_patch", r#"{"input": "*** Begin Patch\n*** Update File: §/a.py\n@@ def f():\n-    x = 1\n+    x = 2\n*** End Patch"}"#, EDITED),
    ("apply_patch", "*** Begin Patch\n*** Add File: §/new\n+hi\n*** End Patch\n", MADE),
    ("apply_patch", r#"{"patchText": "*** Begin Patch\n*** Delete File: §/a.py\n*** End Patch"}"#, Removes("a.py")),
    ("apply_patch", r#"{"patch": "*** Begin Patch\n*** Update File: §/a.py\n*** Move to: §/to/c.py\n*** End Patch"}"#, Leaves("to/c.py", CODE)),
    ("shell", r#"{"command": ["apply_patch", "*** Begin Patch\n*** Add File: new\n+hi\n*** End Patch"], "workdir": "§"}"#, MADE),
    ("bash", r#"{"command": "cd § && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new\n+$HOME\n*** End Patch\nEOF\n"}"#, Leaves("new", "$HOME\n")),
    ("bash", r#"{"command": "cat > §/new <<'EOF'\napply_patch *** Begin Patch\nEOF"}"#, Leaves("new", "apply_patch *** Begin Patch\n")),
    // Gemini CLI
    ("read_file", r#"{"absolute_path": "§/a.py"}"#, WHOLE),
    ("write_file", r#"{"file_path": "§/new", "content": "hi\n"}"#, MADE),
    ("replace", r#"{"file_path": "§/a.py", "instruction": "Bump", "old_string": "1", "new_string": "2", "expected_replacements": 1}"#, EDITED),
    ("run_shell_command", r#"{"command": "echo hi > new", "dir_path": "§"}"#, MADE),
    ("search_file_content", r#"{"pattern": "DEF", "dir_path": "§", "include": "*.py", "case_sensitive": false}"#, FOUND),
    ("list_directory", r#"{"dir_path": "§/sub"}"#, Gives("§/sub/b.txt\n")),
    ("write_todos", r#"{"todos": [{"description": "Test", "status": "in_progress"}]}"#, PLANNED),
    // opencode and pi
    ("edit", r#"{"filePath": "§/a.py", "oldString": "1", "newString": "2", "replaceAll": true}"#, EDITED),
    ("edit", r#"{"path": "§/a.py", "edits": [{"oldText": "1", "newText": "2"}]}"#, EDITED),
    ("todowrite", r#"{"todos": [{"id": "1", "content": "Test", "status": "In Progress", "priority": "high"}]}"#, PLANNED),
    ("grep", r#"{"pattern": "F()", "path": "§", "literal": true, "ignoreCase": true}"#, FOUND),
    ("find", r#"{"pattern": "*.txt", "path": "§"}"#, Gives("§/sub/b.txt\n")),
    ("bash", r#"{"command": "true", "timeout": 60}"#, Passes("timeout", 60_000)),
    // Cline and Cursor
    ("write_to_file", r#"{"path": "§/new", "content": "hi\n", "task_progress": "- [x] Write"}"#, MADE),
    ("replace_in_file", r#"{"path": "§/a.py", "diff": "------- SEARCH\n    x = 1\n=======\n    x = 2\n+++++++ REPLACE"}"#, EDITED),
    ("execute_command", r#"{"command": "echo hi > §/new", "requires_approval": "false"}"#, MADE),
    ("search_files", r#"{"path": "§", "regex": "def", "file_pattern": "*.py"}"#, FOUND),
    ("list_files", r#"{"path": "§", "recursive": true}"#, Gives("§/a.py\n§/sub/b.txt\n")),
    ("read_file", r#"{"target_file": "§/a.py", "start_line": 2, "end_line": 2, "explanation": "Look"}"#, SECOND_LINE),
    // What chat templates leave in a name
    ("functions.read:0", r#"{"path": "§/a.py"}"#, WHOLE),
    ("read<|channel|>commentary", r#"{"path": "§/a.py"}"#, WHOLE),
    // Values of another type
    ("read", r#"{"path": "§/a.py", "offset": "2", "limit": 1.0}"#, SECOND_LINE),
    ("read", r#"{"path": "§/a.py", "offset": "", "limit": 0, "column": null}"#, WHOLE),
    ("edit", r#"{"path": "§/a.py", "old_string": 1, "new_string": 2, "replace_all": "True"}"#, EDITED),
    ("edit", r#"{"path": "§/a.py", "edits": "[{\"old_string\": \"1\", \"new_string\": \"2\"}]"}"#, EDITED),
    ("edit", r#"{"path": "§/a.py", "old_string": "", "new_string": "", "edits": {"old_string": "1", "new_string": "2"}}"#, EDITED),
    ("write", r#"{"path": "§/new", "content": "[1, 2.50]"}"#, Leaves("new", "[1, 2.50]")),
    ("bash", r#"{"command": "echo hi > §/new", "timeout": 0}"#, MADE),
    ("bash", r#"{"command": "true", "timeout": "90s"}"#, Passes("timeout", 90_000)),
    ("bash", r#"{"command": "true", "timeout": "50000"}"#, Passes("timeout", 50_000)),
    ("bash", r#"{"command": "[ \"false\" ]"}"#, Succeeds),
    // Slips in the JSON
    ("read", r#"{"path": "§/a.py", "path": "§/a.py"}"#, WHOLE),
    ("read", r#"{"path": "§/a.py"}}"#, WHOLE),
    ("read", r#"{"path": "§/a.py",}"#, WHOLE),
    ("read", "{\"path\": \"§/a.py\"}\n</tool_call>", WHOLE),
    ("read", "```json\n{\"path\": \"§/a.py\"}\n```", WHOLE),
    ("read", r#"{}{"path": "§/a.py"}"#, WHOLE),
    ("read", r#""{\"path\": \"§/a.py\"}""#, WHOLE),
    ("read", r#"{"name": "read", "arguments": {"path": "§/a.py"}}"#, WHOLE),
    ("write", "{\"path\": \"§/new\", \"content\": \"hi,}\n\"}", Leaves("new", "hi,}\n")),
    // Text that is remembered loosely
    ("edit", r#"{"path": "§/a.py", "old_string": "x = 1\nreturn x", "new_string": "x = 2\nreturn x"}"#, EDITED),
    ("edit", r#"{"path": "§/a.py", "old_string": "2\t    x = 1", "new_string": "2\t    x = 2"}"#, EDITED),
    // Two meanings, or one that would be lost
    ("write", r#"{"path": "§/new", "file_path": "§/other", "content": "hi"}"#, Fails("give `path` different values")),
    ("write", r#"{"path": "§/new", "content": "hi", "path": "§/a.py"}"#, Fails("`path` has two different values")),
    ("write", r#"{"path": "§/new", "content": "a", "content": "b",}"#, Fails("`content` has two different values")),
    ("edit", r#"{"path": "§/a.py", "edits": "[{\"old_string\": \"f\", \"old_string\": \"1\", \"new_string\": \"2\"}]"}"#, Fails("as a JSON list")),
    ("write_file", r#"{"path": "§/a.py", "content": "hi", "mode": "append"}"#, Fails("no `mode` here")),
    ("write", r#"{"path": "§/new", "content": "a"}{"path": "§/new", "content": "b"}"#, Fails("not a valid JSON object")),
    ("write", r#"{"path": "§/new", "content": "a"}, "more": "b"}"#, Fails("not a valid JSON object")),
    ("write", r#"{"path": "§/new", "content": "C:\new\dir"}"#, Fails("not a valid JSON object")),
    ("write", r#"{"path": "§/a.py", "content": "1\tdef f():\n2\t    pass\n"}"#, Fails("line numbers")),
    ("edit_file", r#"{"path": "§/a.py", "edits": [{"oldText": "1", "newText": "2"}], "dryRun": true}"#, Fails("no `dryRun` here")),
    ("replace", r#"{"file_path": "§/a.py", "old_string": "1", "new_string": "2", "expected_replacements": 2}"#, Fails("no `expected_replacements` here")),
    ("edit", r#"{"path": "§/a.py", "edits": [{"old_string": "1", "new_string": "2"}, {"old_string": "x = 7", "new_string": "y"}]}"#, Fails("edit 2 of 2 failed")),
    ("replace_in_file", r#"{"path": "§/a.py", "diff": "------- SEARCH\n    x = 1\n=======\n    x"}"#, Fails("whole SEARCH and REPLACE blocks")),
    ("str_replace_editor", r#"{"command": "undo_edit", "path": "§/a.py"}"#, Fails("view, create or str_replace")),
    ("shell", r#"{"command": ["echo", "hi", ">", "§/new"]}"#, Fails("a program's arguments or shell code")),
    ("run_commands", r#"{"commands": ["false", "touch §/new"]}"#, Fails("after another has failed")),
    ("bash", r#"{"command": "touch §/new", "env": {"A": "1"}}"#, Fails("no `env` here")),
    ("shell", r#"{"command": "touch §/new", "sandbox_permissions": "require_escalated"}"#, Fails("no `sandbox_permissions` here")),
    ("execute_command", r#"{"command": "touch §/new", "requires_approval": true}"#, Fails("no `requires_approval` here")),
    ("bash", r#"{"command": "apply_patch <<EOF\n*** Begin Patch\n*** Add File: §/new\n+$HOME\n*** End Patch\nEOF"}"#, Fails("nothing for the shell to expand")),
    ("bash", r#"{"command": "apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: §/a.py\n*** End Patch\nEOF\ntouch §/new"}"#, Fails("only as a whole command")),
    ("apply_patch", r#"{"input": "*** Begin Patch\n*** Add File: §/new\n+hi\n"}"#, Fails("may have been cut off")),
    ("apply_patch", r#"{"input": "*** Begin Patch\n*** Add File: §/new\n+hi\n*** Update File: §/a.py\n-    x = 7\n*** End Patch"}"#, Fails("2\t    x = 1")),
    ("Grep", r#"{"pattern": "x", "output_mode": "count"}"#, Fails("no `output_mode` here")),
    ("Grep", r#"{"pattern": "x.*x", "multiline": true}"#, Fails("no `multiline` here")),
    ("search_files", r#"{"path": "§", "pattern": "a.py"}"#, Fails("could search contents or names")),
    ("read", r#"{"paths": ["§/a.py", "§/sub/b.txt"]}"#, Fails("a call for each file")),
    ("read", r#"{"path": "§/a.py", "offset": -2}"#, Fails("cannot count from the end")),
    ("ask_user", r#"{"question": "Tea?", "options": "Yes, please"}"#, Fails("one item or several")),
    ("mcp__remote__write", r#"{"path": "§/new", "content": "hi"}"#, Fails("not one of your tools")),
];

fn contents(folder: &Path) -> BTreeMap<String, String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let of_entry = |path: std::path::PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.display().to_string(), fs::read_to_string(path).unwrap())].into(),
    };
    paths.flat_map(of_entry).collect()
}

#[tokio::test]
async fn each_habit_is_served_or_refused_for_a_stated_reason() {
    let own = |text: &str, number: usize| text.replace('§', &format!("h{number}"));
    let model = ScriptedModel::serve(move |request| {
        let first = request.results().len();
        let next = HABITS.iter().enumerate().skip(first).take(10);
        let next = Vec::from_iter(next.map(|(at, (name, text, _))| (*name, own(text, at))));
        if request.tools.iter().all(|tool| tool != "subagent") {
            says("Looked.")
        } else if next.is_empty() {
            says("done")
        } else {
            raw_calls(&next, first, "tool_calls")
        }
    })
    .await;
    let project = Project::new(&model);
    let folder = |number| project.path(&own("§", number));
    let before = Vec::from_iter((0..HABITS.len()).map(|number| {
        project.write(&own("§/a.py", number), CODE);
        project.write(&own("§/sub/b.txt", number), "undefined\n");
        contents(&folder(number))
    }));
    let events = project.run(&["--model", "chat", "go"]).await.ok().events();
    let mut wrong = Vec::new();
    for (number, (name, arguments, effect)) in HABITS.iter().enumerate() {
        let (failed, result) = outcome(&events, number);
        let is_right = match effect {
            Gives(text) => result == own(text, number),
            Leaves(file, text) => {
                fs::read_to_string(folder(number).join(file)).is_ok_and(|it| it == *text)
            }
            Succeeds => !failed,
            Removes(file) => !folder(number).join(file).exists(),
            Passes(field, value) => named(&events, "tool_start")
                .iter()
                .any(|it| it["id"] == format!("c{number}") && it["args"][field] == *value),
            Fails(words) => result.contains(words) && contents(&folder(number)) == before[number],
        };
        if !is_right || failed != matches!(effect, Fails(_)) {
            wrong.push(format!("{name} {arguments} gave {result:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(model.rejections().is_empty(), "{:?}", model.rejections());
}
