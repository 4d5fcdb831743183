//! A schedule's next time is in the future, and is the latest one once it has come.
#![no_main]

use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use planck_config::CronSchedule;

/// Half an hour before the clocks in Paris go back.
const NOW: Timestamp = Timestamp::constant(1_792_888_200, 0);

fuzz_target!(|expression: &str| {
    let Ok(schedule) = CronSchedule::parse(expression, Some("Europe/Paris")) else { return };
    schedule.in_words();
    if let Some(next) = schedule.after(NOW) {
        assert!(next > NOW);
        assert_eq!(schedule.latest(next), Some(next));
    }
});
