//! Parses the human-readable time that Cursor writes into each prompt.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::import::time::iso;

/// Parses a time such as `Monday, Aug 24, 2026, 3:01 PM (UTC-5)`, or an ISO 8601 time.
pub fn parse(text: &str) -> Option<i64> {
    let Some((local, zone)) = text.split_once("(UTC") else { return iso(text) };
    let local = local.split_once(", ")?.1.split_whitespace().collect::<Vec<_>>().join(" ");
    let local =
        ["%b", "%B"].iter().find_map(|month| DateTime::strptime(format!("{month} %d, %Y, %I:%M %p"), &local).ok())?;
    let zone = zone.strip_suffix(')')?;
    let (hours, minutes) = zone.split_once(':').unwrap_or((zone, "0"));
    let hours = if hours.is_empty() { 0 } else { hours.parse::<i8>().ok()?.unsigned_abs() };
    let seconds = i32::from(hours) * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    let offset = Offset::from_seconds(if zone.starts_with('-') { -seconds } else { seconds }).ok()?;
    Some(offset.to_timestamp(local).ok()?.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_cursors_prose() {
        for (prose, utc) in [
            ("Monday, Aug 24, 2026, 3:01 PM (UTC-5)", "2026-08-24T20:01:00Z"),
            ("Friday, January 2, 2026, 12:05\u{202f}AM (UTC+5:30)", "2026-01-01T18:35:00Z"),
            ("Friday, Jan 2, 2026, 12:05 PM (UTC-3:30)", "2026-01-02T15:35:00Z"),
            ("Friday, Jan 2, 2026, 9:00 AM (UTC)", "2026-01-02T09:00:00Z"),
        ] {
            assert_eq!(parse(prose), Some(iso(utc).unwrap()), "{prose}");
        }
        assert_eq!(parse("yesterday (UTC-5)"), None);
    }
}
