//! Planck as an MCP server.
