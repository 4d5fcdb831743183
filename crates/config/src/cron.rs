//! A cron expression in a time zone.

use croner::parser::{CronParser, FixedTimeRule, Year};
use croner::{Cron, CronError};
use jiff::Timestamp;
use jiff::tz::{self, TimeZone};

const MAX_BYTES: usize = 200;
const EXAMPLE: &str = "give minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday \
    (SUN-SAT), as in `30 9 * * MON-FRI`";

#[derive(Clone)]
pub struct CronSchedule {
    written: String,
    cron: Cron,
    zone: TimeZone,
}

impl CronSchedule {
    /// Without a `zone`, uses this machine's time zone.
    pub fn parse(expression: &str, zone: Option<&str>) -> Result<Self, String> {
        let written = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let fields = expression.split_whitespace().count();
        if written.len() > MAX_BYTES {
            return Err(format!("`cron` has over {MAX_BYTES} characters; {EXAMPLE}"));
        } else if !written.starts_with('@') && !(5..=6).contains(&fields) {
            return Err(format!("`cron` needs 5 fields, and `{written}` has {fields}; {EXAMPLE}"));
        }
        // As in Vixie cron, `0 1,13 * * *` runs once in an hour that is repeated.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.year(Year::Disallowed).sloppy_ranges(true).build().parse(&written);
        let cron = cron.map_err(|error| {
            format!("`cron` cannot be `{written}`: {}; {EXAMPLE}", cause(error))
        })?;
        let zone = zone.map_or_else(|| Ok(TimeZone::system()), named_zone)?;
        let cron = Self { written, cron, zone };
        match cron.after(Timestamp::now()) {
            Some(_) => Ok(cron),
            None => Err(format!("`cron` `{}` names a day that never comes", cron.written)),
        }
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&self.whole_second(time)?, false);
        next.ok().map(|next| next.timestamp())
    }

    /// The last occurrence at or before `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let last = self.cron.find_previous_occurrence(&self.whole_second(time)?, true);
        last.ok().map(|last| last.timestamp())
    }

    pub fn upcoming(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.after(time), |time| self.after(*time))
    }

    pub fn in_words(&self) -> String {
        let words = self.cron.describe().trim_end_matches('.').replace("At every", "Every");
        words.replace("Monday, Tuesday, Wednesday, Thursday, and Friday", "Monday to Friday")
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("local time")
    }

    /// Formats `time` as wall-clock time in the schedule's zone.
    pub fn local(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime("%Y-%m-%d %H:%M").to_string()
    }

    /// In RFC 3339.
    pub fn with_offset(&self, time: Timestamp) -> String {
        time.display_with_offset(self.zone.to_offset(time)).to_string()
    }

    /// Equal for schedules with the same expression and zone.
    pub fn key(&self) -> String {
        format!("{} {}", self.written, self.zone_name())
    }

    fn whole_second(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

fn named_zone(name: &str) -> Result<TimeZone, String> {
    let zone = tz::db().get(name.trim()).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| {
        format!("`timezone` cannot be `{name:.64}`; give a name such as Europe/Paris or UTC")
    })
}

fn cause(error: CronError) -> String {
    let text = match error {
        CronError::InvalidPattern(text)
        | CronError::IllegalCharacters(text)
        | CronError::ComponentError(text) => text,
        other => other.to_string(),
    };
    text.trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(expression: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let cron = CronSchedule::parse(expression, Some(zone)).unwrap();
        let times = cron.upcoming(from.parse().unwrap()).take(count);
        times
            .map(|time| {
                time.to_zoned_datetime(cron.zone.clone()).strftime("%d %H:%M%z").to_string()
            })
            .collect()
    }

    #[test]
    fn the_hour_on_the_wall_holds_when_the_clocks_change() {
        let across = times("0 9 * * *", "America/New_York", "2027-03-13T00:00:00.5Z", 2);
        assert_eq!(across, ["13 09:00-0500", "14 09:00-0400"]);
    }

    #[test]
    fn a_skipped_time_runs_when_the_gap_ends() {
        let across = times("30 2 * * *", "Europe/Paris", "2027-03-27T00:00Z", 3);
        assert_eq!(across, ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]);
    }

    #[test]
    fn a_repeated_time_runs_once() {
        let across = times("30 2,14 * * *", "Europe/Paris", "2027-10-30T23:00Z", 3);
        assert_eq!(across, ["31 02:30+0200", "31 14:30+0100", "01 02:30+0100"]);
        // Also for a server that starts between the two.
        assert_eq!(times("30 2 * * *", "Europe/Paris", "2027-10-31T01:10Z", 1), ["01 02:30+0100"]);
        let cron = CronSchedule::parse("30 2 * * *", Some("Europe/Paris")).unwrap();
        let latest = cron.latest("2027-10-31T01:45Z".parse().unwrap());
        assert_eq!(latest, "2027-10-31T00:30Z".parse().ok());
    }

    #[test]
    fn an_interval_keeps_its_pace_through_both_changes() {
        let autumn = times("0 * * * *", "Europe/Paris", "2027-10-30T23:30Z", 3);
        assert_eq!(autumn, ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]);
        let spring = times("0 * * * *", "Europe/Paris", "2027-03-27T23:30Z", 2);
        assert_eq!(spring, ["28 01:00+0100", "28 03:00+0200"]);
    }

    #[test]
    fn expressions_are_read_as_people_write_them() {
        // That day is a Friday.
        for (expression, first) in [
            (" 30  9 * *\tmon-fri ", "04 09:30+0000"),
            ("0 0 * * 0", "03 00:00+0000"),
            ("0 0 * * 7", "03 00:00+0000"),
            ("0 0 15 * SAT", "02 00:00+0000"),
            ("5/15 * * * *", "01 12:05+0000"),
            ("0 0 L JAN ?", "31 00:00+0000"),
            ("@daily", "02 00:00+0000"),
        ] {
            assert_eq!(times(expression, "utc", "2027-01-01T12:00Z", 1), [first], "{expression}");
        }
    }
}
