//! Which hosts get which secrets.

use super::variables::Environment;
use super::{Config, Layer, Sources};

pub(super) type Entry = serde_json::Value;
pub(super) type Unmatched = serde_json::Value;

#[derive(Default)]
pub(crate) struct Credentials {}

impl Config {
    pub(super) fn take_credentials(
        &mut self,
        _: &[Layer<'_>; 3],
        _: &Sources,
        _: &Environment,
    ) -> Result<(), String> {
        Ok(())
    }
}
