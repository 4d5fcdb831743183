//! Secrets, set-up and settings.
