//! Finds the routes that can never match, because an earlier route takes every topic that they would.

use crate::config::{Route, TopicMatch};
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;
use std::collections::HashSet;

/// All that Kafka allows in a topic's name.
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
/// Two patterns that need more states than this to compare are taken to differ.
const MAX_STATES: usize = 10_000;

/// A warning for each such route.
pub fn warnings(routes: &[Route]) -> Vec<String> {
    let mut automata: Vec<_> = routes
        .iter()
        .map(|route| Automaton::of(&route.topic))
        .collect();
    let mut warnings = Vec::new();
    for (index, route) in routes.iter().enumerate() {
        let (earlier_automata, rest) = automata.split_at_mut(index);
        let takes_all = |&earlier: &usize| {
            if let TopicMatch::Name(name) = &route.topic {
                return routes[earlier].topic.matches(name);
            }
            match (&mut earlier_automata[earlier], &mut rest[0]) {
                (Some(earlier), Some(later)) => covers(earlier, later) == Some(true),
                _ => routes[earlier].topic == route.topic,
            }
        };
        if let Some(earlier) = (0..index).find(takes_all) {
            warnings.push(format!(
                "route {} ({}) can never match, because route {} ({}) comes first and matches all its topics; only \
                 the first route that matches counts, so merge the two or change their order",
                index + 1,
                route.topic.as_str(),
                earlier + 1,
                routes[earlier].topic.as_str(),
            ));
        }
    }
    warnings
}

/// Whether `wide` matches every name that `narrow` does. It follows both over all names at once, until no new pair of
/// states turns up. None if that takes too long.
fn covers(wide: &mut Automaton, narrow: &mut Automaton) -> Option<bool> {
    let mut pending = vec![(wide.start()?, narrow.start()?)];
    let mut seen = HashSet::new();
    while let Some((in_wide, in_narrow)) = pending.pop() {
        for &letter in LETTERS {
            let in_wide = wide.next(in_wide, letter)?;
            let in_narrow = narrow.next(in_narrow, letter)?;
            if !seen.insert((in_wide, in_narrow)) {
                continue;
            }
            if narrow.accepts(in_narrow)? && !wide.accepts(in_wide)? {
                return Some(false);
            }
            pending.push((in_wide, in_narrow));
        }
        if seen.len() > MAX_STATES {
            return None;
        }
    }
    Some(true)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum State {
    Searching(LazyStateID),
    /// The pattern has matched, whatever follows.
    Matched,
}

/// A pattern as a state machine. Its methods give None once it has too many states.
struct Automaton {
    dfa: DFA,
    cache: Cache,
}

impl Automaton {
    /// None for a name, and for a pattern with a word boundary.
    fn of(topic: &TopicMatch) -> Option<Self> {
        let TopicMatch::Pattern(pattern) = topic else {
            return None;
        };
        // Clearing the cache would make the states that `covers` holds invalid.
        let config = DFA::config().minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder()
            .configure(config)
            .build(pattern.as_str())
            .ok()?;
        let cache = dfa.create_cache();
        Some(Self { dfa, cache })
    }

    fn start(&mut self) -> Option<State> {
        let id = self.dfa.start_state(&mut self.cache, &start::Config::new());
        Some(State::Searching(id.ok()?))
    }

    fn next(&mut self, state: State, letter: u8) -> Option<State> {
        let State::Searching(id) = state else {
            return Some(State::Matched);
        };
        let id = self.dfa.next_state(&mut self.cache, id, letter).ok()?;
        if id.is_match() {
            return Some(State::Matched);
        }
        Some(State::Searching(id))
    }

    /// Whether the pattern matches a name that ends in this state.
    fn accepts(&mut self, state: State) -> Option<bool> {
        let State::Searching(id) = state else {
            return Some(true);
        };
        Some(
            self.dfa
                .next_eoi_state(&mut self.cache, id)
                .ok()?
                .is_match(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use insta::assert_snapshot;

    fn warned(topics: &[&str]) -> Vec<String> {
        let route = |topic: &&str| toml::from_str(&format!("topic = '{topic}'")).unwrap();
        let routes: Vec<Route> = topics.iter().map(route).collect();
        warnings(&routes)
    }

    #[test]
    fn a_route_whose_topics_an_earlier_one_takes_is_named() {
        assert_snapshot!(warned(&["orders", "items", "orders"]).concat(), @"route 3 (orders) can never match, because route 1 (orders) comes first and matches all its topics; only the first route that matches counts, so merge the two or change their order");
        for pair in [
            [r"^shop\.", "shop.orders"],
            [r"^shop\.", r"^shop\.(\w+)$"],
            ["^.+", "^.*"],
            [r"^(eu|us)\d*\.\w+$", r"^eu1\.(orders|items)$"],
            [r"^a\b", r"^a\b"],
        ] {
            assert_eq!(warned(&pair).len(), 1, "{pair:?}");
        }
    }

    #[test]
    fn a_route_that_some_topic_reaches_is_not() {
        for pair in [
            ["shop.orders", r"^shop\."],
            [r"^shop\.(\w+)$", r"^shop\."],
            [r"^shop\.orders$", r"^shop\.orders"],
            [r"^eu\.", r"^(eu|us)\."],
            [r"^a\b", "^a"],
        ] {
            assert_eq!(warned(&pair), [""; 0], "{pair:?}");
        }
    }
}
