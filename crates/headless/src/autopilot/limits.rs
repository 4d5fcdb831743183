//! Reads the budget and the deadline that a person gives a run.

use jiff::civil::Time;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use planck_agent::RunLimits;
use planck_config::Error;

/// Checks a run's limits. `deadline` is a moment in RFC 3339, the next `07:00` by this machine's
/// clock, or a time from now such as `6h` or `1h 30m`.
pub fn run_limits(budget_usd: Option<f64>, deadline: Option<&str>) -> Result<RunLimits, Error> {
    if budget_usd.is_some_and(|usd| !usd.is_finite() || usd <= 0.0) {
        return Err(Error::Invalid("a run's budget must be more than 0 dollars".to_owned()));
    }
    let mut limits = RunLimits::default();
    limits.budget_usd = budget_usd;
    limits.deadline =
        deadline.map(|text| read_deadline(text.trim(), &ZonedDateTime::now())).transpose()?;
    Ok(limits)
}

fn read_deadline(text: &str, now: &ZonedDateTime) -> Result<Timestamp, Error> {
    let next = |time: Time| {
        let days = [now.date(), now.date().tomorrow().ok()?].into_iter();
        let mut moments =
            days.filter_map(|day| now.time_zone().to_timestamp(day.to_datetime(time)).ok());
        moments.find(|moment| *moment > now.timestamp())
    };
    let moment = text.parse::<Timestamp>().ok();
    let moment = moment.or_else(|| next(Time::strptime("%H:%M", text).ok()?));
    let moment =
        moment.or_else(|| now.timestamp().checked_add(text.parse::<SignedDuration>().ok()?).ok());
    match moment {
        Some(moment) if moment > now.timestamp() => Ok(moment),
        Some(moment) => Err(Error::Invalid(format!("the deadline, {moment:.0}, has passed"))),
        None => Err(Error::Invalid(
            "give a deadline such as 07:00, 6h or 2030-01-31T07:00:00+01:00".to_owned(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_moment_a_time_of_day_or_a_duration() {
        // The clocks go forward in this night.
        let now: ZonedDateTime = "2027-03-27T22:00[Europe/Paris]".parse().unwrap();
        let read = |text| read_deadline(text, &now).map(|moment| moment.to_string());
        assert_eq!(read("07:00").unwrap(), "2027-03-28T05:00:00Z");
        assert_eq!(read("23:30").unwrap(), "2027-03-27T22:30:00Z");
        assert_eq!(read("1h 30m").unwrap(), "2027-03-27T22:30:00Z");
        assert_eq!(read("2027-03-28T07:00:00+02:00").unwrap(), "2027-03-28T05:00:00Z");
        for bad in ["", "7", "25:00", "-1h", "2027-03-28T07:00", "2020-01-01T00:00:00Z"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
