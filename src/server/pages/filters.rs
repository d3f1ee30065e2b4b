//! How the templates write times, numbers and text.

use askama::filters::Safe;
use askama::{Result, Values, filter_fn, get_value};
use serde_json::Value;

use crate::protocol::Time;
use crate::protocol::desk::Overview;
use crate::protocol::text::{preview, shorten};
use crate::protocol::view::StepView;

/// As short as it can be and still be clear: `14:05`, `Mon 14:05`, `3 Jan` or `3 Jan 2026`.
#[filter_fn]
pub fn when(time: &Time, values: &dyn Values) -> Result<String> {
    let Overview { now, zone, .. } = get_value(values, "overview")?;
    let (time, now) = (time.with_timezone(zone), now.with_timezone(zone));
    let format = match (time.date_naive() - now.date_naive()).num_days().abs() {
        0 => "%H:%M",
        1..7 => "%a %H:%M",
        7..300 => "%-d %b",
        _ => "%-d %b %Y",
    };
    Ok(time.format(format).to_string())
}

#[filter_fn]
pub fn stamp(time: &Time, values: &dyn Values) -> Result<String> {
    let Overview { zone, .. } = get_value(values, "overview")?;
    Ok(time.with_timezone(zone).format("%-d %b %H:%M:%S").to_string())
}

#[filter_fn]
pub fn lasted(started: &Time, _: &dyn Values, ended: &Time) -> Result<String> {
    Ok(match (*ended - *started).num_milliseconds().max(0) {
        millis @ ..1000 => format!("{millis} ms"),
        millis @ ..120_000 => format!("{:.1} s", millis as f64 / 1000.0),
        millis => format!("{} min", millis / 60_000),
    })
}

/// `12,345`
#[filter_fn]
pub fn number(number: impl ToString, _: &dyn Values) -> Result<String> {
    let digits: Vec<_> = number.to_string().chars().collect();
    Ok(digits.rchunks(3).rev().map(String::from_iter).collect::<Vec<_>>().join(","))
}

/// `12.3k`
#[filter_fn]
pub fn rough(number: &u64, _: &dyn Values) -> Result<String> {
    let (size, unit) = match number {
        ..1000 => (1.0, ""),
        1000..999_950 => (1e3, "k"),
        _ => (1e6, "M"),
    };
    Ok(format!("{}{unit}", (*number as f64 / size * 10.0).round() / 10.0))
}

#[filter_fn]
pub fn line(text: &str, _: &dyn Values, chars: usize) -> Result<String> {
    Ok(preview(text, chars))
}

/// As much of a long text as a page should hold.
#[filter_fn]
pub fn glimpse(text: &str, _: &dyn Values) -> Result<String> {
    Ok(shorten(text, 4000, |_| "…".into()).into())
}

#[filter_fn]
pub fn prose(markdown: &str, _: &dyn Values) -> Result<Safe<String>> {
    Ok(Safe(super::prose::render(markdown, "")))
}

#[filter_fn]
pub fn plain(markdown: &str, _: &dyn Values, chars: usize) -> Result<String> {
    Ok(preview(&super::prose::words(markdown), chars))
}

/// The last part of a path.
#[filter_fn]
pub fn leaf(path: &str, _: &dyn Values) -> Result<String> {
    Ok(path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into())
}

/// A call's arguments by name, with text as it would be used and not as JSON spells it.
pub fn arguments(args: &Value) -> Vec<(&str, String)> {
    let plain = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), String::from);
    match args {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.as_str(), plain(value))).collect(),
        Value::Null => Vec::new(),
        other => vec![("", plain(other))],
    }
}

/// The argument that says most about a call.
#[filter_fn]
pub fn gist(args: &Value, _: &dyn Values) -> Result<String> {
    let main = ["path", "summary", "command", "url"].iter().find_map(|name| args[name].as_str());
    Ok(preview(main.or_else(|| args.as_object()?.values().find_map(Value::as_str)).unwrap_or_default(), 120))
}

/// A unified diff's lines, each with its class.
pub fn diff_lines(diff: &str) -> impl Iterator<Item = (&'static str, &str)> {
    diff.lines().map(|line| match line.as_bytes() {
        [b'+', ..] => ("added", line),
        [b'-', ..] => ("removed", line),
        [b'@', ..] => ("hunk", line),
        _ => ("", line),
    })
}

pub fn failures(steps: &[StepView]) -> usize {
    steps.iter().filter(|step| !step.ok).count()
}
