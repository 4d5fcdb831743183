//! The files of other tools that Planck reads in a project, and so keeps agents from changing.

/// The folders of skills, commands and agents besides `.planck`. The later one wins.
pub const OTHER_FOLDERS: [&str; 2] = [".claude", ".agents"];
/// The project's list of MCP servers.
pub const MCP_FILE: &str = ".mcp.json";
/// Those folders and that file.
pub const OF_OTHER_TOOLS: [&str; 3] = [OTHER_FOLDERS[0], OTHER_FOLDERS[1], MCP_FILE];
