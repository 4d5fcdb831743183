//! Checkpoints, undo and forks.
