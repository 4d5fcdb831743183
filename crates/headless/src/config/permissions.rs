//! Which tools run unasked, which need a person's approval, and which never run.

use super::{Config, Layer};

pub(super) type Entries = serde_json::Value;

#[derive(Default)]
pub(crate) struct Permissions {}

impl Config {
    pub(super) fn take_permissions(&mut self, _: &[Layer<'_>; 3]) -> Result<(), String> {
        Ok(())
    }
}
