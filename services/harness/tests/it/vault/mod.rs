//! The credential proxy and agent-vault.
