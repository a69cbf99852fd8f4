//! The options that become those of the plugin `datetime`.

use super::chain::Chain;
use super::connector::Connector;
use super::converters::keeps_nulls;
use super::draft::literal;
use super::java;

const FIELDS: &str = "datetime.fields";
const NO_PATTERN: &str =
    "this pattern has no equal in strftime, or no date; write one under datetime.fields";

/// Gives what the transform became, or what to do instead.
pub fn timestamp_converter(
    sink: &mut Connector,
    prefix: &str,
    has_schemas: bool,
    chain: &mut Chain,
) -> Result<&'static str, &'static str> {
    let [field, target, format, precision] =
        ["field", "target.type", "format", "unix.precision"].map(|name| format!("{prefix}{name}"));
    let name = sink
        .get(&field)
        .ok_or("it names no field, and a row has to be an object")?;
    let kind = sink.get(&target).unwrap_or_default();
    match kind.as_str() {
        "Timestamp" => {}
        "Date" => sink.unsupported(
            &target,
            "the time of day is kept, so a Date column takes only midnights",
        ),
        "string" => [&target, &format].into_iter().for_each(|option| {
            sink.unsupported(
                option,
                "a time column gets the same time, but a String column gets it in ISO 8601",
            );
        }),
        _ => {
            return Err(
                "datetime makes whole times only; make the column a DateTime64, or write a plugin",
            );
        }
    }
    let reading = match (
        sink.get(&precision).as_deref(),
        sink.get(&format).filter(|_| kind != "string"),
    ) {
        (Some("seconds"), _) => Some("seconds".to_owned()),
        (Some("microseconds"), _) => Some("micros".to_owned()),
        (Some("nanoseconds"), _) => Some("nanos".to_owned()),
        (None | Some("milliseconds"), Some(pattern)) => pattern_of(&pattern)?,
        // The field may be a Connect Date, which counts days, as its schema says.
        (None, None) if has_schemas && kind != "Timestamp" => None,
        (None | Some("milliseconds"), None) => Some("millis".to_owned()),
        (Some(_), _) => return Err("its unix.precision is not one of Connect's"),
    };
    let into = if reading.is_some() {
        FIELDS
    } else {
        "the plugin datetime"
    };
    chain
        .times
        .extend(reading.map(|reading| (name, reading.into())));
    [field, target, format, precision]
        .iter()
        .for_each(|option| sink.translated(option, into));
    keeps_nulls(sink, &format!("{prefix}replace.null.with.default"));
    Ok(into)
}

pub fn timezone_converter(
    sink: &mut Connector,
    prefix: &str,
    chain: &mut Chain,
) -> Result<&'static str, &'static str> {
    let option = format!("{prefix}converted.timezone");
    let lists = ["include.list", "exclude.list"].map(|name| format!("{prefix}{name}"));
    if chain.timezone.is_some() || lists.iter().any(|list| sink.get(list).is_some()) {
        return Err(
            "datetime.timezone counts for every wall-clock time; set it if that is right, or write a plugin",
        );
    }
    chain.timezone = Some(sink.get(&option).ok_or("it names no converted.timezone")?);
    sink.translated(&option, "datetime.timezone");
    lists
        .iter()
        .for_each(|list| sink.needless(list, "it is empty"));
    Ok("datetime.timezone")
}

pub fn column_formats(sink: &mut Connector, chain: &mut Chain) {
    for (column, pattern) in sink.pairs("dateTimeFormats", &[';']) {
        let option = format!("dateTimeFormats[{column}]");
        match pattern_of(&pattern) {
            Ok(Some(pattern)) => {
                chain.times.insert(column, pattern.into());
                sink.translated(&option, FIELDS);
            }
            Ok(None) => sink.needless(&option, "ISO 8601 with an offset is read as it is"),
            Err(advice) => sink.unsupported(&option, advice),
        }
    }
}

/// None where the text needs no pattern. strftime's would refuse the `Z` that Java's `X` takes.
fn pattern_of(java: &str) -> Result<Option<String>, &'static str> {
    let pattern = java::strftime(java).ok_or(NO_PATTERN)?;
    let is_iso = matches!(&*pattern.replace("%.f", ""), "%Y-%m-%dT%H:%M:%S%:z");
    Ok((!is_iso).then(|| literal(&pattern)))
}
