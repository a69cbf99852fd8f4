use super::check::DedupCheck;
use super::views::view_target;
use crate::record::TableName;
use crate::schema::account::Account;
use crate::schema::description::Description;
use crate::schema::fixtures::{Record, cluster, created, described, field, orders, topologies};
use crate::schema::server::Server;
use insta::assert_snapshot;

/// The warnings and the refusal, on a cluster.
fn messages_on(server: &Server, description: &Description) -> String {
    let account = Account {
        user: "loader".into(),
        topology: cluster(1),
    };
    let mut check = DedupCheck::new(server, &account);
    check.examine(&orders(), description, &account.topology.on_cluster());
    let mut lines = Vec::new();
    for warning in &check.warnings {
        lines.push(format!("warning: {warning}"));
    }
    if let Some(refusal) = check.refusal(&orders()) {
        lines.push(format!("error: {refusal}"));
    }
    lines.join("\n")
}

fn messages(description: &Description) -> String {
    messages_on(&Server::default(), description)
}

fn with_engine(engine_full: &str) -> Description {
    described(engine_full, "id Int64, at DateTime, day Date", &["id"])
}

fn replicated(settings: &str) -> Description {
    with_engine(&format!(
        "ReplicatedMergeTree('/t', 'r') ORDER BY id SETTINGS {settings}"
    ))
}

/// Whether the table is refused, and how many warnings it gets.
fn verdict(description: &Description) -> (bool, usize) {
    let server = Server::default();
    let account = Account::default();
    let mut check = DedupCheck::new(&server, &account);
    check.examine(&orders(), description, "");
    (check.refusal(&orders()).is_some(), check.warnings.len())
}

#[test]
fn a_created_table_passes_on_each_topology() {
    let record = Record::new(&[field("id", "int64")]);
    for (name, topology) in topologies() {
        let mut description = created(&record, &topology);
        if name == "Cloud" {
            // Cloud changes the engine that the statement names.
            description.engine_full.insert_str(0, "Shared");
        }
        assert_eq!(messages(&description), "", "{name}");
    }
}

#[test]
fn a_window_is_judged_by_its_parts_and_by_its_seconds() {
    for (settings, expected) in [
        ("index_granularity = 8192", (false, 0)),
        ("replicated_deduplication_window = 99", (true, 0)),
        ("replicated_deduplication_window = 100", (false, 1)),
        ("replicated_deduplication_window_seconds = 2", (true, 0)),
        ("replicated_deduplication_window_seconds = 3600", (false, 1)),
        ("non_replicated_deduplication_window = 0", (false, 0)),
    ] {
        assert_eq!(verdict(&replicated(settings)), expected, "{settings}");
    }
    let engine = "SharedReplacingMergeTree('/t', 'r') ORDER BY id SETTINGS replicated_deduplication_window = 0";
    assert_eq!(verdict(&with_engine(engine)), (false, 1));
}

#[test]
fn a_small_window_comes_with_the_statement_that_enlarges_it() {
    assert_snapshot!(messages(&with_engine("MergeTree ORDER BY id")), @r"
    error: shop.orders cannot be written exactly once: shop.orders has no deduplication window
      help: ALTER TABLE `shop`.`orders` ON CLUSTER 'main' MODIFY SETTING non_replicated_deduplication_window = 10000
    ");
    assert_snapshot!(messages(&replicated("replicated_deduplication_window = 500")), @"warning: shop.orders remembers only its last 500 parts, which can pass before a crashed instance's batch is repeated; run ALTER TABLE `shop`.`orders` ON CLUSTER 'main' MODIFY SETTING replicated_deduplication_window = 10000, replicated_deduplication_window_seconds = 604800");
    let both =
        "replicated_deduplication_window = 500, replicated_deduplication_window_seconds = 60";
    assert_snapshot!(messages(&replicated(both)), @r"
    error: shop.orders cannot be written exactly once: shop.orders remembers an insert for only 60 seconds
      help: ALTER TABLE `shop`.`orders` ON CLUSTER 'main' MODIFY SETTING replicated_deduplication_window = 10000, replicated_deduplication_window_seconds = 604800
    ");
}

#[test]
fn a_replacing_table_needs_no_window_unless_it_feeds_a_view() {
    let mut description = with_engine("ReplacingMergeTree ORDER BY id");
    assert_snapshot!(messages(&description), @"warning: shop.orders has no deduplication window, so after a crash it has each row once only when read with FINAL; run ALTER TABLE `shop`.`orders` ON CLUSTER 'main' MODIFY SETTING non_replicated_deduplication_window = 10000");
    description.view_databases.push("shop".into());
    description.view_names.push("totals".into());
    assert_eq!(verdict(&description), (true, 0));
}

#[test]
fn an_engine_or_a_profile_that_ignores_tokens_is_refused() {
    let server = Server {
        ignores_tokens: true,
        ..Server::default()
    };
    assert_snapshot!(messages_on(&server, &with_engine("Memory")), @r#"
    error: shop.orders cannot be written exactly once: the user's settings turn deduplication off; the engine of shop.orders, Memory, cannot deduplicate
      help: set deduplicate_insert = "enable" in `settings` under [clickhouse];
            give shop.orders an engine of the MergeTree family
    "#);
    assert_eq!(messages(&with_engine("Null")), "");
}

#[test]
fn a_partition_key_that_depends_on_the_clock_through_defaults_is_refused() {
    let mut description = replicated("index_granularity = 8192");
    description.partition_key = "toYYYYMM(day)".into();
    description.columns[2].default_expression = "toDate(at)".into();
    assert_eq!(messages(&description), "");
    description.columns[1].default_expression = "now()".into();
    assert_snapshot!(messages(&description), @r"
    error: shop.orders cannot be written exactly once: shop.orders is partitioned by toYYYYMM(day), which can differ when an insert is repeated
      help: create shop.orders again, partitioned by a field of the record or by `__timestamp`
    ");
}

#[test]
fn random_sharding_and_shards_that_cannot_be_seen_are_refused() {
    let description = with_engine("Distributed('main', '', 'orders_local', rand())");
    assert_snapshot!(messages(&description), @r"
    error: shop.orders cannot be written exactly once: shop.orders is sharded by rand(), so a repeated insert can reach another shard; shop.orders_local cannot be seen
      help: create shop.orders again with a sharding key made of the record's fields, such as cityHash64(id);
            GRANT SHOW TABLES, SHOW COLUMNS ON `shop`.* TO `loader` ON CLUSTER 'main'
    ");
}

#[test]
fn a_views_target_is_the_table_that_it_names_or_its_inner_table() {
    let target = |clause: &str, uuid: &str| {
        let statement = format!("CREATE MATERIALIZED VIEW shop.totals {clause} AS SELECT 1");
        view_target(&TableName::new("shop", "totals"), &statement, uuid)
    };
    let named = |database, table| Some(TableName::new(database, table));
    assert_eq!(target("TO `a.b`.sums", "1-2"), named("a.b", "sums"));
    assert_eq!(
        target("ENGINE = Log", "1-2"),
        named("shop", ".inner_id.1-2")
    );
    assert_eq!(
        target("ENGINE = Log", "0-0"),
        named("shop", ".inner.totals")
    );
    assert_eq!(target("REFRESH EVERY 1 HOUR TO a.sums", "1-2"), None);
}
