//! The confined workbench.
