//! The moon's phases, from the mean motions of sun and moon and the six largest corrections.

use jiff::ToSpan;
use jiff::civil::{Date, date};

const PHASES: [(&str, &str); 8] = [
    ("new moon", "🌑"),
    ("waxing crescent", "🌒"),
    ("first quarter", "🌓"),
    ("waxing gibbous", "🌔"),
    ("full moon", "🌕"),
    ("waning gibbous", "🌖"),
    ("last quarter", "🌗"),
    ("waning crescent", "🌘"),
];
/// The series drifts outside these.
const YEARS: std::ops::RangeInclusive<i16> = 1800..=2200;

/// The phase on that day (UTC), with its sign. A quarter is named only on the day that it falls on.
pub fn phase(day: Date) -> (&'static str, &'static str) {
    PHASES[eighth(day)]
}

pub fn calendar(day: Date) -> Result<String, String> {
    if !YEARS.contains(&day.year()) {
        return Err(format!("The almanac covers the years {} to {}.", YEARS.start(), YEARS.end()));
    }
    let lit = (1.0 - elongation(day, 0.5).to_radians().cos()) * 50.0;
    let quarters = day.series(1.day()).skip(1).filter(|later| eighth(*later).is_multiple_of(2));
    let quarters: Vec<_> =
        quarters.take(4).map(|later| format!("{later}: {}", phase(later).0)).collect();
    Ok(format!(
        "{day}: {}, {lit:.0}% lit at noon UTC.\nNext:\n{}",
        phase(day).0,
        quarters.join("\n")
    ))
}

fn eighth(day: Date) -> usize {
    let [first, last] = [0.0, 1.0].map(|fraction| (elongation(day, fraction) / 90.0) as usize % 4);
    if first == last { first * 2 + 1 } else { last * 2 }
}

/// How many degrees the moon is ahead of the sun, at this fraction of the day.
fn elongation(day: Date, fraction: f64) -> f64 {
    let days = day.duration_since(date(2000, 1, 1)).as_hours() as f64 / 24.0 + fraction - 0.5;
    let mean = 297.850_192 + 12.190_749_114 * days;
    let sun = 357.529_109 + 0.985_600_282 * days;
    let moon = 134.963_396 + 13.064_992_950 * days;
    let corrections = [
        (6.289, moon),
        (-2.100, sun),
        (1.274, 2.0 * mean - moon),
        (0.658, 2.0 * mean),
        (0.214, 2.0 * moon),
        (0.110, mean),
    ];
    let correction: f64 =
        corrections.iter().map(|(size, angle)| size * angle.to_radians().sin()).sum();
    (mean + correction).rem_euclid(360.0)
}
