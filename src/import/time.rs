//! Parses the timestamps in sessions into milliseconds since the epoch.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::jsonl::Value;

/// Parses an ISO 8601 string, or a number of seconds or milliseconds.
pub fn parse(value: Value) -> Option<i64> {
    match value.bytes() {
        Some(text) => iso(str::from_utf8(&text).ok()?),
        None => value
            .number::<f64>()
            .filter(|number| number.is_finite())
            .map(|number| if number < 1e12 { number * 1000.0 } else { number }.round() as i64),
    }
}

/// Parses an ISO 8601 time. A time without an offset is read as UTC.
pub fn iso(text: &str) -> Option<i64> {
    let in_utc = || Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(in_utc).map(Timestamp::as_millisecond)
}

pub fn keep_earliest(earliest: &mut Option<i64>, time: Option<i64>) {
    *earliest = earliest.iter().copied().chain(time).min();
}
