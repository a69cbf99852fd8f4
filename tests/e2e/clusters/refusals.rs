//! `check` and `run` refuse servers and tables that would lose or repeat rows.

use super::*;
use crate::exactly_once::{ONCE, QUICK_GROUP};

#[test]
fn urls_with_an_unreplicated_table_are_refused() {
    let case = on_replicas(Ddl::OnCluster);
    case.database().at_each(&format!("CREATE TABLE t {IDS}"));
    numbered_topic(&case, "t", 10);
    case.configure_kafka("");
    assert_refused(&case, &[], &["do not share"]);
    assert_eq!(case.database().at_each("SELECT count() FROM t"), ["0"; 2]);
    run_to_end_at(&case, &[url(&case, 0)]);
    assert_once(&case, "t", 10);
}

#[test]
fn urls_with_an_unreplicated_outbox_are_refused() {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    case.database().at_each(
        "CREATE TABLE wasmhouse_outbox (owner String, batch String, entry String, body String CODEC(NONE), \
         staged DateTime('UTC') DEFAULT now()) ENGINE = MergeTree PARTITION BY batch ORDER BY entry \
         SETTINGS old_parts_lifetime = 5 COMMENT 'wasmhouse outbox, format 2'",
    );
    numbered_topic(&case, "t", 10);
    case.configure_kafka(ONCE);
    assert_refused(&case, &[], &["do not share", "wasmhouse_outbox"]);
}

#[test]
fn urls_whose_tables_are_of_different_shards_are_refused() {
    let case = on_shards(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    numbered_topic(&case, "t", 10);
    case.configure_kafka("");
    assert_refused(&case, &[], &["do not share"]);
    run_to_end_at(&case, &[url(&case, 0), url(&case, 1)]);
    assert_once(&case, "t", 10);
}

#[test]
fn a_window_that_is_too_short_is_refused_with_the_alter_that_fixes_it() {
    for setting in [
        "replicated_deduplication_window_seconds = 2",
        "replicated_deduplication_window = 99",
    ] {
        let case = on_replicas(Ddl::OnCluster);
        case.sql(&format!("CREATE TABLE t {IDS} SETTINGS {setting}"));
        numbered_topic(&case, "t", 100);
        case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}"));
        let report = assert_refused(&case, &[], &["MODIFY SETTING"]);
        apply_fixes(&case, &report);
        // A table's settings are not replicated, so the fix has to reach each replica.
        for node in 0..2 {
            case.run(&["check", "--clickhouse", url(&case, node)]).ok();
        }
        run_with_a_lost_reply(&case);
        assert_once(&case, "t", 100);
    }
}

#[test]
fn a_quorum_of_more_replicas_than_the_table_has_is_refused() {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    numbered_topic(&case, "t", 10);
    case.configure_kafka("clickhouse.quorum = 3");
    assert_refused(&case, &[], &["quorum"]);
    case.configure_kafka("clickhouse.quorum = 2");
    case.run(&["check"]).ok();
}

#[test]
fn a_server_older_than_24_8_is_refused_at_the_start() {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    numbered_topic(&case, "t", 10);
    case.configure_kafka("");
    let old = proxy_to(&case, 0);
    old.claim_old_version();
    assert_refused(&case, &["--clickhouse", &old.url], &["23.8.16", "24.8"]);
    assert_eq!(old.count("INSERT INTO"), 0);
}
