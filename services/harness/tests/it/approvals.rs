//! Permissions and approvals.
