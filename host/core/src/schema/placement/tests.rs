use super::home::home;
use super::sharing::{require_one_server, shared_by};
use super::survey::{Found, Pins, Survey};
use crate::record::TableName;
use crate::schema::ownership::COMMENT;
use insta::assert_snapshot;

const REPLICATED: &str =
    "ReplicatedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}') ORDER BY id";

fn survey(url: &str, server: &str, engine: &str, shard: u32, has_rows: bool) -> Survey {
    let found = Found {
        database: "a".into(),
        table: "t".into(),
        engine_full: engine.into(),
        comment: COMMENT.into(),
        uuid: "1-2".into(),
        database_uuid: "3-4".into(),
        keeper_path: format!("/clickhouse/tables/1-2/{shard}"),
        has_rows,
    };
    Survey {
        url: url.into(),
        server: server.into(),
        shard: String::new(),
        tables: vec![found],
    }
}

#[test]
fn urls_share_a_table_only_on_one_server_or_one_shard() {
    let is_shared = |engine: &str, server: &str, shard: u32| {
        let surveys = [
            survey("x", "one", engine, 1, true),
            survey("y", server, engine, shard, true),
        ];
        shared_by(&surveys, &TableName::new("a", "t")).is_ok()
    };
    assert!(is_shared("MergeTree", "one", 1));
    assert!(!is_shared("MergeTree", "two", 1));
    assert!(is_shared(REPLICATED, "two", 1));
    assert!(!is_shared(REPLICATED, "two", 2));
    assert!(is_shared("SharedMergeTree('/t', 'r')", "two", 2));
    assert!(is_shared("Distributed('c', 'a', 'b', id)", "two", 2));
}

#[test]
fn a_server_that_lacks_an_unreplicated_table_is_not_used_in_place_of_the_one_that_has_it() {
    let name = TableName::new("a", "t");
    let strays = |engine: &str, server: &str| {
        let placement = survey("x", "one", engine, 1, true)
            .placement(&name)
            .unwrap();
        let pins = Pins::from([(name.clone(), placement)]);
        let mut without_table = survey("y", server, engine, 1, false);
        without_table.tables.clear();
        without_table.strays_from(&pins).is_some()
    };
    assert!(strays("MergeTree", "two"));
    assert!(!strays("MergeTree", "one"));
    assert!(!strays(REPLICATED, "two"));
}

#[test]
fn home_is_the_one_shard_that_holds_the_rows() {
    let home_of = |second_url: &str, rows: [bool; 2]| {
        let surveys = [
            survey("x", "one", REPLICATED, 1, rows[0]),
            survey(second_url, "two", REPLICATED, 2, rows[1]),
        ];
        home(&surveys).map(|home| Vec::from_iter(home.urls).concat())
    };
    assert_eq!(home_of("y", [false, true]).as_deref(), Some("y"));
    assert_eq!(home_of("y", [false, false]).as_deref(), Some("x"));
    assert_eq!(home_of("y", [true, true]), None);
    assert_eq!(home_of("x", [false, true]), None, "behind a balancer");
}

#[test]
fn a_refusal_names_the_urls_that_differ() {
    let name = TableName::new("a", "t");
    let two_servers = |second_url: &str, engine: &str| {
        [
            survey("x", "one", engine, 1, true),
            survey(second_url, "two", engine, 2, true),
        ]
    };
    assert_snapshot!(shared_by(&two_servers("y", "MergeTree"), &name).unwrap_err(), @r"
    x and y do not share a.t, which is not replicated
      help: give one server's URL, or create the table again with a Replicated engine; for the tables that wasmhouse creates, drop them if they are empty and set `cluster` under [tables]
    ");
    assert_snapshot!(shared_by(&two_servers("x", REPLICATED), &name).unwrap_err(), @r"
    the servers behind x do not share a.t, of which each shard has its own
      help: give the URLs of one shard's replicas, or send the topic to a Distributed table that is sharded by the record's key
    ");
    assert_snapshot!(require_one_server(&two_servers("y", "MergeTree"), &name).unwrap_err(), @r"
    x and y do not share a.t, which would be created on one of them
      help: set `cluster` under [tables], or use a database with the Replicated engine
    ");
}
