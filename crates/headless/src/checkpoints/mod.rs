//! The workspace as it was around each prompt, in a git directory of our own.

#[derive(Default)]
pub(crate) struct Checkpoints {}

impl crate::planck::Core {
    /// Housekeeping: drops the checkpoints that are past their limits.
    pub async fn prune_checkpoints(&self) -> Result<(), crate::Error> {
        Ok(())
    }
}
