//! The variables that a command is given, besides those that it inherits.

/// Nobody attends a command, so nothing may wait for a person.
pub const UNATTENDED: &[(&str, &str)] = &[
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    // Otherwise a script that is stopped takes its buffered output with it.
    ("PYTHONUNBUFFERED", "1"),
];
