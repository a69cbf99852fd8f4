//! What a Debezium source says of the records that it writes. The source itself keeps running in Connect.

use super::chain::Chain;
use super::connector::Connector;
use super::draft::Draft;
use super::routes::Routing;
use super::transforms;

const DECIMALS: &str = "decimal.handling.mode";

pub fn translate(
    source: &mut Connector,
    has_schemas: bool,
    chain: &mut Chain,
    routing: &mut Routing,
    draft: &mut Draft,
) {
    let are_numbers = source
        .get("value.converter.decimal.format")
        .is_some_and(|it| it.eq_ignore_ascii_case("numeric"));
    match &*source
        .get(DECIMALS)
        .map_or("precise".into(), |mode| mode.to_lowercase())
    {
        "string" => routing.decimals = Some("text"),
        "precise" if has_schemas => {
            source.needless(DECIMALS, "the schema says how decimals are written")
        }
        "precise" if !are_numbers => routing.decimals = Some("base64"),
        "precise" | "double" => source.needless(DECIMALS, "decimals arrive as numbers"),
        _ => source.unsupported(DECIMALS, "Debezium's modes are precise, string and double"),
    }
    source.translated(DECIMALS, "route.decimals");

    let sends_truncates = source.get("skipped.operations").is_some()
        && !source.list("skipped.operations").contains(&"t".into());
    if sends_truncates && chain.unwrap.is_some() {
        draft.set(
            "tables",
            "truncates",
            "skip",
            "Connect dropped truncates; \"apply\" carries them out.",
        );
        source.translated("skipped.operations", "tables.truncates");
    }
    transforms::at_source(source, chain);
    for name in ["unavailable.value.placeholder", "toasted.value.placeholder"] {
        if source
            .get(name)
            .is_some_and(|marker| marker != "__debezium_unavailable_value")
        {
            source.unsupported(
                name,
                "only Debezium's default marker is recognised; another would be stored as a value",
            );
        }
    }
    source.needless_rest("", "it stays with Debezium, which keeps running");
}
