//! Work that starts by the clock.

mod rhythm;
mod spec;

pub use spec::ScheduleSpec;
pub(crate) use spec::{MAX_SCHEDULES, Plan};

#[derive(Default)]
pub(crate) struct Scheduler {}

impl Scheduler {
    /// Starts no further run.
    pub fn stop(&self) {}
}

impl crate::Planck {
    /// For a program that stays: runs the schedules and the housekeeping, unless another process does.
    pub fn start_schedules(&self) {}
}
