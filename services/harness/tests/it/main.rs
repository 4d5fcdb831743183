//! Drives the real binary and the real libraries against a scripted model served over HTTP.

// Helpers are test code too, though clippy only knows that of `#[test]` functions.
#![allow(clippy::unwrap_used)]

mod access;
mod addresses;
mod answers;
mod api;
mod approvals;
mod batteries;
mod board;
mod browser;
mod cli;
mod compaction;
mod config;
mod confinement;
mod crash;
mod delegation;
mod dev_team;
mod durability;
mod embedding;
mod endurance;
mod files;
mod focus;
mod habits;
mod history;
mod inbox;
mod install;
mod long_prompts;
mod mcp;
mod money;
mod moves;
mod operations;
mod orchestration;
mod other_tools;
mod piping;
mod postgres;
mod providers;
mod real_model;
mod recordings;
mod remote;
mod restrictions;
mod retries;
mod routing;
mod schedules;
mod sessions;
mod settings;
mod sidecars;
mod situation;
mod skills;
mod stores;
mod streams;
mod support;
mod turns;
mod undo;
mod vault;
