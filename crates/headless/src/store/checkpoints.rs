//! Each prompt's checkpoints.
