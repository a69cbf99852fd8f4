//! Translates the transforms and options for times into the options of the plugin `datetime`.

use super::chain::Chain;
use super::connector::{Advice, Connector, Target};
use super::converters::judge_null_default;
use super::draft::literal;
use super::java;

const FIELDS: Target = "datetime.fields";

/// Translates a `TimestampConverter` whose options start with `prefix`.
pub fn timestamp_converter(
    sink: &mut Connector,
    prefix: &str,
    has_schemas: bool,
    chain: &mut Chain,
) -> Result<Target, Advice> {
    let field_option = format!("{prefix}field");
    let type_option = format!("{prefix}target.type");
    let format_option = format!("{prefix}format");
    let precision_option = format!("{prefix}unix.precision");

    let Some(field) = sink.get(&field_option) else {
        return Err("it names no field, and a row has to be an object");
    };
    let target_type = sink.get(&type_option).unwrap_or_default();
    let mut input_format = sink.get(&format_option);
    match target_type.as_str() {
        "Timestamp" => {}
        "Date" => {
            let advice = "the time of day is kept, so a Date column takes only midnights";
            sink.unsupported(&type_option, advice);
        }
        "string" => {
            let advice =
                "a time column gets the same time, but a String column gets it in ISO 8601";
            sink.unsupported(&type_option, advice);
            sink.unsupported(&format_option, advice);
            // For this type, the format described the output.
            input_format = None;
        }
        _ => {
            return Err(
                "datetime makes whole times only; make the column a DateTime64, or write a plugin",
            );
        }
    }

    let unit_or_pattern = match (sink.get(&precision_option).as_deref(), input_format) {
        (Some("seconds"), _) => Some("seconds".to_owned()),
        (Some("microseconds"), _) => Some("micros".to_owned()),
        (Some("nanoseconds"), _) => Some("nanos".to_owned()),
        (None | Some("milliseconds"), Some(format)) => pattern_for(&format)?,
        // The field may be a Connect Date, which counts days. Its schema will say so.
        (None, None) if has_schemas && target_type != "Timestamp" => None,
        (None | Some("milliseconds"), None) => Some("millis".to_owned()),
        (Some(_), _) => return Err("its unix.precision is not one of Connect's"),
    };
    let target = match unit_or_pattern {
        Some(unit_or_pattern) => {
            chain.time_fields.insert(field, unit_or_pattern.into());
            FIELDS
        }
        None => "the plugin datetime",
    };
    for option in [field_option, type_option, format_option, precision_option] {
        sink.translated(&option, target);
    }
    judge_null_default(sink, prefix);
    Ok(target)
}

/// Translates Debezium's `TimezoneConverter` whose options start with `prefix`.
pub fn timezone_converter(
    sink: &mut Connector,
    prefix: &str,
    chain: &mut Chain,
) -> Result<Target, Advice> {
    let zone_option = format!("{prefix}converted.timezone");
    let include_option = format!("{prefix}include.list");
    let exclude_option = format!("{prefix}exclude.list");
    if chain.timezone.is_some() || sink.has(&include_option) || sink.has(&exclude_option) {
        return Err(
            "datetime.timezone counts for every wall-clock time; set it if that is right, or write \
             a plugin",
        );
    }
    let Some(zone) = sink.get(&zone_option) else {
        return Err("it names no converted.timezone");
    };
    chain.timezone = Some(zone);
    sink.translated(&zone_option, "datetime.timezone");
    sink.needless(&include_option, "it is empty");
    sink.needless(&exclude_option, "it is empty");
    Ok("datetime.timezone")
}

/// Translates the sink's `dateTimeFormats`, which has a Java pattern for each column.
pub fn column_formats(sink: &mut Connector, chain: &mut Chain) {
    for (column, format) in sink.pairs("dateTimeFormats", &[';']) {
        let option = format!("dateTimeFormats[{column}]");
        match pattern_for(&format) {
            Ok(Some(pattern)) => {
                chain.time_fields.insert(column, pattern.into());
                sink.translated(&option, FIELDS);
            }
            Ok(None) => sink.needless(&option, "ISO 8601 with an offset is read as it is"),
            Err(advice) => sink.unsupported(&option, advice),
        }
    }
}

/// The strftime pattern for a Java one. None for ISO 8601 with an offset, which is read with no
/// pattern: strftime's `%:z` would refuse the `Z` that Java's `X` accepts.
fn pattern_for(java: &str) -> Result<Option<String>, Advice> {
    let Some(pattern) = java::strftime(java) else {
        return Err(
            "this pattern has no equal in strftime, or no date; write one under datetime.fields",
        );
    };
    if pattern.replace("%.f", "") == "%Y-%m-%dT%H:%M:%S%:z" {
        return Ok(None);
    }
    Ok(Some(literal(&pattern)))
}
