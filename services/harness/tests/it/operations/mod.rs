//! Metrics, logs, shutdown and usage.
