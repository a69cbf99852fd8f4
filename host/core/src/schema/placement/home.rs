//! Chooses one shard to stay on, when each shard has its own outbox or its own copy of a created table, with no
//! Distributed table over them.

use super::survey::{Found, Pins, Placement, Survey};
use crate::record::TableName;
use crate::schema::engine::Engine;
use crate::schema::ownership::{COMMENT, OUTBOX_TABLE};
use std::collections::{BTreeMap, BTreeSet};

/// The chosen shard.
#[derive(Debug, PartialEq)]
pub struct Home {
    pub pins: Pins,
    /// The URLs that lead to it.
    pub urls: BTreeSet<String>,
    /// Whether it was chosen because it holds rows. If not, it is the first of the shards that answered.
    pub has_rows: bool,
    pub shards_seen: usize,
}

/// The servers of one shard.
#[derive(Default)]
struct Shard<'a> {
    surveys: Vec<&'a Survey>,
}

impl Shard<'_> {
    fn urls(&self) -> BTreeSet<String> {
        self.surveys
            .iter()
            .map(|survey| survey.url.clone())
            .collect()
    }

    fn own_tables_with_rows(&self) -> impl Iterator<Item = &Found> {
        let tables = self.surveys.iter().flat_map(|survey| &survey.tables);
        tables.filter(|found| found.has_rows && is_own_on_each_shard(found))
    }
}

/// Whether wasmhouse created it for a topic's rows.
fn is_created(found: &Found) -> bool {
    found.comment.starts_with(COMMENT)
}

fn is_own_on_each_shard(found: &Found) -> bool {
    let is_own = is_created(found) || found.table == OUTBOX_TABLE;
    is_own && Engine::parse(&found.engine_full).is_on_each_shard()
}

/// None if there are no such tables, or if no shard can be chosen: a URL leads to several, or several hold rows.
pub fn home(surveys: &[Survey]) -> Option<Home> {
    let tables: BTreeSet<_> = surveys
        .iter()
        .flat_map(|survey| &survey.tables)
        .filter(|found| is_own_on_each_shard(found))
        .map(|found| TableName::new(&found.database, &found.table))
        .collect();
    let shards = shards_of(tables.first()?, surveys);
    if has_url_in_common(&shards) {
        return None;
    }

    // The rows of a created table count for more than those of the outbox.
    let with_created_rows: Vec<_> = shards
        .iter()
        .filter(|shard| shard.own_tables_with_rows().any(is_created))
        .collect();
    let with_rows = match with_created_rows.as_slice() {
        [] => shards
            .iter()
            .find(|shard| shard.own_tables_with_rows().next().is_some()),
        [only] => Some(*only),
        _ => return None,
    };
    let chosen = with_rows.or(shards.first())?;

    let mut pins = Pins::new();
    for name in tables {
        if let Some(placement) = chosen.surveys[0].placement(&name) {
            pins.insert(name, placement);
        }
    }
    Some(Home {
        pins,
        urls: chosen.urls(),
        has_rows: with_rows.is_some(),
        shards_seen: shards.len(),
    })
}

/// Groups the servers by where they keep a table. The groups are in the order of their Keeper paths, so that every
/// instance of wasmhouse chooses the same one.
fn shards_of<'a>(table: &TableName, surveys: &'a [Survey]) -> Vec<Shard<'a>> {
    let mut shards = BTreeMap::<Placement, Shard<'_>>::new();
    for survey in surveys {
        if let Some(placement) = survey.placement(table) {
            shards.entry(placement).or_default().surveys.push(survey);
        }
    }
    shards.into_values().collect()
}

/// Whether a URL leads to several shards, through a load balancer.
fn has_url_in_common(shards: &[Shard<'_>]) -> bool {
    let urls: Vec<_> = shards.iter().flat_map(Shard::urls).collect();
    let distinct = BTreeSet::from_iter(&urls);
    distinct.len() < urls.len()
}
