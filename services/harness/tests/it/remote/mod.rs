//! A workbench and a sidecar that run apart from the harness.
