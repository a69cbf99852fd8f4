//! Asks a server for its version, its settings and what it can store.

use super::error::Error;
use super::node::Node;
use serde::Deserialize;
use wasmhouse_core::schema::server::Windows;
use wasmhouse_core::schema::{Server, server, sql};

/// The settings that let a query name a type which the server's defaults do not allow in new tables.
const TYPE_SWITCHES: [&str; 7] = [
    "allow_experimental_dynamic_type",
    "allow_experimental_json_type",
    "allow_experimental_variant_type",
    "allow_suspicious_fixed_string_types",
    "allow_suspicious_low_cardinality_types",
    "allow_suspicious_variant_types",
    "enable_time_time64_type",
];

/// Fails for a server that is too old. It has no time limit.
pub async fn ask(node: &Node) -> Result<Server, Error> {
    #[derive(Deserialize)]
    struct Version {
        version: String,
    }
    // The version is asked first and alone, since an old server may not understand the next query.
    let Version { version } = node.row("SELECT version() AS version").await?;
    if !server::is_supported(&version) {
        return Err(Error::unfit(server::too_old(&version, &node.url)));
    }
    let mut server: Server = node.row(&server_query()).await?;
    // The second table comes last, since it has the server's overrides for replicated tables.
    for table in ["merge_tree_settings", "replicated_merge_tree_settings"] {
        let query = format!(
            "SELECT name, value FROM system.{table} WHERE name LIKE '%deduplication_window%'"
        );
        match node.rows(&query).await {
            Ok(settings) => read_windows(&settings, &mut server.windows),
            // Not every user may read these. The defaults are assumed then.
            Err(error) if error.is_denied() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(server)
}

fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = names.into_iter().map(sql::text).collect();
    quoted.join(", ")
}

/// Gives one row, whose columns are the fields of [`Server`].
fn server_query() -> String {
    let needed = quoted_list(server::needed_settings().map(|(name, _)| name));
    let switches = quoted_list(TYPE_SWITCHES);
    format!(
        "SELECT version() AS version, timezone() AS zone, \
         toBool(toString(toDate32('1970-01-01') + 2932896) = '9999-12-31' \
             AND toString(toDate32('1970-01-01') - 719162) = '0001-01-01') AS wide_dates, \
         toBool(toString(fromUnixTimestamp64Milli(toInt64(253402214400000), 'UTC')) LIKE '9999-12-31%' \
             AND toString(fromUnixTimestamp64Milli(toInt64(-62135596800000), 'UTC')) LIKE '0001-01-01%') AS wide_times, \
         toBool(countIf(name = 'enable_time_time64_type' AND value = '1') > 0) AS has_time_type, \
         toBool(countIf(name = 'output_format_native_write_json_as_string') > 0) AS takes_json_text, \
         toBool({rows} IN (SELECT name FROM system.formats)) AS takes_rows, \
         toBool(countIf(name = 'cloud_mode' AND value = '1') > 0) AS is_cloud, \
         toBool(countIf(name = 'deduplicate_insert' AND value = 'disable') > 0) AS ignores_tokens, \
         toBool(countIf(name = 'readonly' AND value != '0') > 0) AS is_read_only, \
         groupArrayIf([name, value], readonly AND name IN ({needed})) AS locked, \
         groupArrayIf(name, NOT readonly AND value = '0' AND name IN ({switches})) AS type_switches \
         FROM system.settings",
        rows = sql::text(wasmhouse_core::encode::binary::FORMAT),
    )
}

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: String,
}

fn read_windows(settings: &[Setting], windows: &mut Windows) {
    for Setting { name, value } in settings {
        let window = match name.as_str() {
            "non_replicated_deduplication_window" => &mut windows.plain_parts,
            "replicated_deduplication_window" => &mut windows.replicated_parts,
            "replicated_deduplication_window_seconds" => &mut windows.replicated_seconds,
            _ => continue,
        };
        if let Ok(size) = value.parse() {
            *window = size;
        }
    }
}
