//! Today's build goes on from what a release stored on replicas and on shards. The bytes are in tests/stored.

use crate::upgrade::batches::{COMMITTED, NOTED, Stopped};
use crate::upgrade::mirrors::{assert_goes_on, assert_stores_the_same};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cluster::{Cluster, Shape};
use wasmhouse_tests::database::Ddl;
use wasmhouse_tests::release::Release;
use wasmhouse_tests::stored::Stored;

fn on_shards(name: &str) -> Case {
    let cluster = Cluster::shared(Release::V25_8, Shape::SHARDS);
    Case::named_on_cluster(name, &cluster, Ddl::OnCluster)
}

fn in_a_replicated_database(name: &str) -> Case {
    let cluster = Cluster::shared(Release::V25_8, Shape::REPLICAS);
    Case::named_on_cluster(name, &cluster, Ddl::ReplicatedDatabase)
}

#[test]
fn a_batch_that_one_shard_refused_is_divided_with_the_tokens_of_its_release() {
    let stopped = Stopped::restore("outbox-3-shards", on_shards).with_outbox(COMMITTED);
    stopped.send_inserts();
    assert_eq!(stopped.finish(), stopped.stored_tokens());
    assert_eq!(stopped.rows("picky"), "12\n14\n15\n16\n17\n18\n19");
}

#[test]
fn only_the_piece_of_a_shard_that_is_not_noted_as_done_is_sent() {
    let stopped = Stopped::restore("outbox-3-shards", on_shards).with_outbox(NOTED);
    assert_eq!(stopped.finish(), [stopped.last_token()].into());
    assert_eq!(stopped.rows("picky"), "17\n19");
}

#[test]
fn a_mirror_on_shards_goes_on_and_would_be_made_the_same_today() {
    let stored = Stored::open("tables-2-shards");
    assert_stores_the_same(&stored, on_shards);
    let case = on_shards(&stored.name);
    assert_goes_on(&stored, &case, &["people_local", "people"]);
}

#[test]
fn a_mirror_in_a_replicated_database_goes_on_and_would_be_made_the_same_today() {
    let stored = Stored::open("tables-1-replicas");
    assert_stores_the_same(&stored, in_a_replicated_database);
    let case = in_a_replicated_database(&stored.name);
    assert_goes_on(&stored, &case, &["people"]);
}
