//! What Claude Code, Codex, Gemini CLI, opencode, pi, Cline and others call our tools and their
//! arguments. Lists have spaces between their items, and case and punctuation do not count.

use planck_ai::ToolSpec;
use serde_json::Value;

use super::fields::{Fields, decoded, is_alike, is_among};
use super::{reshape, shell};

pub(super) const PATH: &str = "path file_path filename file absolute_path target_file";
const FOLDER: &str = "dir_path dir directory folder target_directory search_path file_path";

pub(super) struct Habit {
    pub tool: &'static str,
    /// Arguments that the tool has. Another tool of the same name that lacks them is left alone.
    marks: &'static str,
    pub names: &'static str,
    /// Each of our fields, at any depth, with its other names.
    pub fields: &'static [(&'static str, &'static str)],
    /// Fields that change nothing here: with any value, or as `name=value` with that value only.
    idle: &'static str,
    /// Converts what differs by more than its name. It also gets the folded name of the call.
    pub reshape: fn(&mut Fields, &str) -> Result<(), String>,
}

const PLAIN: Habit =
    Habit { tool: "", marks: "", names: "", fields: &[], idle: "", reshape: |_, _| Ok(()) };

pub(super) static HABITS: [Habit; 13] = [
    Habit {
        tool: "read",
        marks: "path offset limit",
        names: "read_file read_files read_text_file view view_file view_image open_file cat",
        fields: &[
            ("path", PATH),
            ("offset", "start_line line_start line_offset start_line_one_indexed"),
            ("limit", "n_lines num_lines max_lines line_count"),
        ],
        idle: "mode=slice should_read_entire_file=false line_numbers",
        reshape: reshape::read,
    },
    Habit {
        tool: "write",
        marks: "path content",
        names: "write_file write_to_file create_file save_file",
        fields: &[("path", PATH), ("content", "contents file_text file_content text")],
        idle: "mode=overwrite overwrite=true append=false create_dirs=true encoding=utf-8 line_count",
        ..PLAIN
    },
    Habit {
        tool: "edit",
        marks: "path old_string new_string",
        names: "edit_file multi_edit replace str_replace str_replace_file search_replace \
            replace_in_file replace_string_in_file",
        fields: &[
            ("path", PATH),
            ("old_string", "old_str old_text old search find"),
            ("new_string", "new_str new_text new replace replacement"),
            ("replace_all", "allow_multiple all"),
            ("edits", "edit replacements changes"),
        ],
        idle: "instruction expected_replacements=1 dry_run=false",
        reshape: reshape::edit,
    },
    Habit {
        tool: "bash",
        marks: "command cwd timeout",
        names: "shell sh shell_command local_shell container.exec exec exec_command execute_command \
            execute_bash run_command run_commands run_shell_command run_terminal_cmd \
            run_in_terminal terminal",
        fields: &[
            ("command", "cmd script"),
            ("cwd", "workdir working_dir working_directory directory dir_path dir"),
            ("background", "run_in_background is_background"),
        ],
        idle: "yield_time_ms max_output_tokens login prefix_rule security_risk tty=false \
            shell=bash shell=/bin/bash restart=false requires_approval=false \
            with_escalated_permissions=false sandbox_permissions=use_default \
            dangerously_disable_sandbox=false",
        reshape: shell::reshape,
    },
    Habit {
        tool: "grep",
        marks: "pattern path glob",
        names: "grep_search grep_files search_file_content search_files rg ripgrep",
        fields: &[
            ("pattern", "regex query"),
            ("path", FOLDER),
            ("glob", "include include_pattern file_pattern"),
            ("context", "-C context_lines"),
            ("ignore_case", "-i case_insensitive"),
            ("files_only", "files_with_matches names_only"),
        ],
        // Results are bounded anyway, and more of them mislead nobody.
        idle: "-n head_limit limit max_results total_max_matches output_mode=content \
            multiline=false offset=0 recursive=true is_regexp=true",
        reshape: reshape::grep,
    },
    Habit {
        tool: "glob",
        marks: "pattern path",
        names: "find find_files glob_file_search ls list list_dir list_directory list_files",
        fields: &[("pattern", "glob glob_pattern"), ("path", FOLDER)],
        idle: "limit max_results respect_git_ignore=true case_sensitive=true depth=1 offset=1",
        reshape: reshape::glob,
    },
    Habit {
        tool: "todo",
        marks: "items",
        names: "todo_write write_todos update_plan update_todo_list set_todo_list",
        fields: &[
            ("items", "todos plan todo_list tasks"),
            ("content", "step text task title description"),
        ],
        idle: "id priority active_form title merge=false",
        ..PLAIN
    },
    Habit {
        tool: "subagent",
        marks: "prompt agent_type",
        names: "task agent",
        fields: &[("prompt", "task message"), ("agent_type", "subagent_type")],
        idle: "run_in_background=false",
        ..PLAIN
    },
    Habit {
        tool: "ask_user",
        marks: "question options",
        names: "ask_user_question ask_question ask_followup_question question request_user_input",
        fields: &[("question", "prompt message"), ("options", "choices")],
        // A person can always answer in their own words, and so choose several.
        idle: "id header multi_select multiple",
        reshape: reshape::question,
    },
    Habit {
        tool: "web_fetch",
        marks: "url refresh",
        names: "fetch fetch_url read_url",
        fields: &[("url", "uri")],
        // `prompt` says what to look for, and the whole page comes back.
        idle: "prompt timeout format=markdown format=text",
        ..PLAIN
    },
    Habit {
        tool: "search_web",
        marks: "query",
        names: "web_search google_web_search",
        fields: &[("query", "q search_term")],
        idle: "limit num_results max_results",
        ..PLAIN
    },
    Habit {
        tool: "search_workspace",
        marks: "query",
        names: "codebase_search semantic_search",
        idle: "limit max_results",
        ..PLAIN
    },
    Habit {
        tool: "load_skill",
        marks: "name",
        names: "skill activate_skill",
        fields: &[("name", "skill skill_name")],
        ..PLAIN
    },
];

impl Habit {
    pub fn of(tool: &ToolSpec) -> Option<&'static Self> {
        let has = |field| tool.parameters["properties"].get(field).is_some();
        HABITS.iter().find(|habit| habit.tool == tool.name && habit.marks.split(' ').all(has))
    }

    /// Whether dropping this field, which the tool does not have, changes nothing.
    pub fn is_idle(&self, name: &str, value: &Value) -> bool {
        let has_value = |idle: &str| match decoded(value) {
            Value::String(text) => is_alike(&text, idle),
            other => other == decoded(&idle.into()),
        };
        let is_listed = self.idle.split_whitespace().any(|idle| match idle.split_once('=') {
            Some((idle, value)) => is_alike(name, idle) && has_value(value),
            None => is_alike(name, idle),
        });
        let is_empty = value == "" || value.as_array().is_some_and(Vec::is_empty);
        is_listed || is_empty || is_among(name, "description reason")
    }
}
