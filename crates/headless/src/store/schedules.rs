//! Schedules and their runs.
