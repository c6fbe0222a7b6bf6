//! The host's two notations for time: NCRONTAB expressions and .NET `TimeSpan`s.

use std::ops::RangeInclusive;
use std::time::Duration;

const DAY: u64 = 86_400;

struct Field {
    name: &'static str,
    range: RangeInclusive<u32>,
    /// NCRONTAB takes any beginning of one of these.
    words: &'static str,
}

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";
const FIELDS: [Field; 6] = [
    Field { name: "second", range: 0..=59, words: "" },
    Field { name: "minute", range: 0..=59, words: "" },
    Field { name: "hour", range: 0..=23, words: "" },
    Field { name: "day", range: 1..=31, words: "" },
    Field { name: "month", range: 1..=12, words: MONTHS },
    Field { name: "weekday", range: 0..=6, words: WEEKDAYS },
];

/// Checks a timer's schedule, and gives one of five fields its seconds.
pub fn for_host(text: &str) -> Result<String, String> {
    let mut fields: Vec<_> = text.split_whitespace().collect();
    if fields.len() == 5 {
        fields.insert(0, "0");
    }
    match fields.as_slice() {
        // Only the host knows the variable's value.
        _ if text.contains('%') => {}
        [span] if parse_time_span(span).is_some_and(|span| !span.is_zero()) => {}
        [_] => return Err("it is neither a cron expression nor an interval above zero".into()),
        [_, _, _, _, _, _] => FIELDS.iter().zip(&fields).try_for_each(|(f, text)| f.check(text))?,
        _ => return Err(format!("it has {} fields, not 5 or 6", fields.len())),
    }
    Ok(fields.join(" "))
}

impl Field {
    fn check(&self, list: &str) -> Result<(), String> {
        let Some(bad) = list.split(',').find(|item| !self.takes_item(item)) else { return Ok(()) };
        let Self { name, range, .. } = self;
        Err(format!(
            "`{bad}` does not fit the {name}, which is {} to {}",
            range.start(),
            range.end()
        ))
    }

    fn takes_item(&self, item: &str) -> bool {
        let (span, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        number(step).is_some() && (span == "*" || self.takes(first) && self.takes(last))
    }

    fn takes(&self, value: &str) -> bool {
        let begins = |word: &str| !value.is_empty() && word.starts_with(&value.to_lowercase());
        match number(value) {
            Some(number) => self.range.contains(&number),
            None => self.words.split(' ').any(begins),
        }
    }
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// `[days.]hours:minutes[:seconds[.fraction]]`, `days:hours:minutes:seconds`, or days alone.
pub fn parse_time_span(text: &str) -> Option<Duration> {
    let (days, clock) = match text.split_once('.') {
        Some((days, clock)) if !days.contains(':') => (Some(number(days)?), clock),
        _ => (None, text),
    };
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    number(fraction)?;
    let fields: Vec<_> = clock.split(':').map(number).collect::<Option<_>>()?;
    let (days, hours, minutes, seconds) = match (days, fields.as_slice()) {
        (None, &[days]) => (days, 0, 0, 0),
        (None, &[days, hours, minutes, seconds]) => (days, hours, minutes, seconds),
        // .NET reads `24:00:00` as 24 days.
        (None, &[days @ (24..), hours, minutes]) => (days, hours, minutes, 0),
        (days, &[hours, minutes]) => (days.unwrap_or(0), hours, minutes, 0),
        (days, &[hours, minutes, seconds]) => (days.unwrap_or(0), hours, minutes, seconds),
        _ => return None,
    };
    (hours < 24 && minutes < 60 && seconds < 60).then(|| {
        let clock = hours * 3600 + minutes * 60 + seconds;
        Duration::from_secs(u64::from(days) * DAY + u64::from(clock))
    })
}

pub fn time_span(span: Duration) -> String {
    let (days, rest) = (span.as_secs() / DAY, span.as_secs() % DAY);
    let clock = format!("{:02}:{:02}:{:02}", rest / 3600, rest / 60 % 60, rest % 60);
    if days == 0 { clock } else { format!("{days}.{clock}") }
}
