//! The live chain, what its plugins cost, and the attempts to change it.

use jiff::Timestamp;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use wasmhouse_core::problem::Problem;
use wasmhouse_wasm::{Cost, Meter};

const SWAPS_KEPT: usize = 20;

#[derive(Debug)]
pub struct Plugin {
    pub name: Arc<str>,
    /// A new build has a new one.
    meter: Arc<Meter>,
    /// The generation that brought this build, and when.
    pub generation: u64,
    pub since: Timestamp,
    /// Of this build alone.
    pub cost: Cost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SwapOutcome {
    Swapped,
    Refused,
    RolledBack,
    /// It kept trapping and could not be rolled back, so its traps pause their topic.
    Halted,
}

impl SwapOutcome {
    pub const ALL: [Self; 4] = [Self::Swapped, Self::Refused, Self::RolledBack, Self::Halted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Swapped => "swapped",
            Self::Refused => "refused",
            Self::RolledBack => "rolled_back",
            Self::Halted => "halted",
        }
    }
}

#[derive(Debug)]
pub struct Swap {
    pub time: Timestamp,
    pub outcome: SwapOutcome,
    pub account: Problem,
}

#[derive(Debug, Default)]
pub struct Chain {
    pub generation: u64,
    pub plugins: Vec<Plugin>,
    /// Since the start, over all builds of each name.
    pub costs: BTreeMap<Arc<str>, Cost>,
    /// The latest is first.
    pub swaps: VecDeque<Swap>,
    pub swap_counts: BTreeMap<SwapOutcome, u64>,
}

impl Chain {
    /// Takes the live generation: each plugin's name and meter.
    pub fn report<'a>(
        &mut self,
        generation: u64,
        plugins: impl IntoIterator<Item = (&'a Arc<str>, &'a Arc<Meter>)>,
    ) {
        let (mut old, since) = (std::mem::take(&mut self.plugins), Timestamp::now());
        for (name, meter) in plugins {
            let (name, meter, cost) = (name.clone(), meter.clone(), meter.take_increase());
            self.costs.entry(name.clone()).or_default().add(cost);
            let same = old
                .iter()
                .position(|old| Arc::ptr_eq(&old.meter, &meter))
                .map(|at| old.remove(at));
            let mut plugin = same.unwrap_or(Plugin {
                name,
                meter,
                generation,
                since,
                cost: Cost::default(),
            });
            plugin.cost.add(cost);
            self.plugins.push(plugin);
        }
        self.generation = generation;
    }

    pub fn swap(&mut self, outcome: SwapOutcome, account: Problem) {
        *self.swap_counts.entry(outcome).or_default() += 1;
        self.swaps.push_front(Swap {
            time: Timestamp::now(),
            outcome,
            account,
        });
        self.swaps.truncate(SWAPS_KEPT);
    }
}
