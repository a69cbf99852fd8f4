//! Which table a topic goes to.

use super::sql;
use crate::config::{Decimals, Route, TopicMatch};
use crate::record::TableName;
use regex::Regex;
use regex_syntax::hir::{Hir, HirKind};

#[derive(Debug, Clone, PartialEq)]
pub struct Routed {
    pub table: TableName,
    /// The table of the topic's whole name, which counts instead if it exists.
    pub preferred: Option<TableName>,
    /// Whether a `[[route]]` named the table.
    pub explicit: bool,
    /// Whether the routes can bring other topics to the same table.
    pub shared: bool,
    pub decimals: Option<Decimals>,
}

pub fn route(routes: &[Route], database: &str, topic: &str) -> Routed {
    let route = routes.iter().find(|route| route.topic.matches(topic));
    let decimals = route.and_then(|route| route.decimals);
    let Some((route, template)) = route.and_then(|route| Some((route, route.table.as_deref()?)))
    else {
        let last = topic
            .rsplit('.')
            .find(|part| !part.is_empty())
            .unwrap_or(topic);
        let preferred = (last != topic).then(|| TableName::new(database, topic));
        return Routed {
            table: TableName::new(database, last),
            preferred,
            explicit: false,
            shared: false,
            decimals,
        };
    };
    // The dot is found before groups are put in, so that a dot in a topic's name stays in the table's.
    let (first, second) = split(template);
    let expand = |part: &str| match &route.topic {
        TopicMatch::Name(_) => part.to_owned(),
        TopicMatch::Pattern(pattern) => {
            let mut name = String::new();
            pattern
                .captures(topic)
                .inspect(|groups| groups.expand(&braced(part), &mut name));
            name
        }
    };
    let table = match second {
        Some(table) => TableName::new(&expand(&first), &expand(&table)),
        None => TableName::new(database, &expand(&first)),
    };
    let loses_text = matches!(&route.topic, TopicMatch::Pattern(pattern) if !keeps_all(pattern, &braced(template)));
    let shared = loses_text
        || routes
            .iter()
            .filter(|other| other.table.as_deref() == Some(template))
            .count()
            > 1;
    Routed {
        table,
        preferred: None,
        explicit: true,
        shared,
        decimals,
    }
}

/// Whether `other` could bring rows to the table that `topic` has by default. Debezium's own topics, for heartbeats,
/// schema changes and transactions, bring none.
pub fn may_collide(topic: &str, other: &str) -> bool {
    let prefix = other.strip_suffix(".transaction").unwrap_or(other);
    let is_bookkeeping = other.starts_with("__debezium-heartbeat")
        || topic
            .strip_prefix(prefix)
            .is_some_and(|it| it.starts_with('.'));
    other != topic && !is_bookkeeping && other.rsplit('.').next() == topic.rsplit('.').next()
}

/// Splits `database.table`. Either may be in backticks, to hold a dot of its own.
fn split(template: &str) -> (String, Option<String>) {
    let unquoted = |part: &str| {
        if part.starts_with('`') {
            sql::take_word(part).0
        } else {
            part.to_owned()
        }
    };
    let quoted = if template.starts_with('`') {
        template.len() - sql::take_word(template).1.len()
    } else {
        0
    };
    match template[quoted..]
        .find('.')
        .map(|dot| template.split_at(quoted + dot))
    {
        Some((database, table)) => (unquoted(database), Some(unquoted(&table[1..]))),
        None => (unquoted(template), None),
    }
}

/// Writes `$1_raw` as `${1}_raw`, which is what its author means; the regex crate would look for a group `1_raw`.
fn braced(template: &str) -> String {
    Regex::new(r"\$(\d+)")
        .expect("the pattern is valid")
        .replace_all(template, "$${$1}")
        .into_owned()
}

/// Whether every part of the pattern that can vary ends up in the table's name.
fn keeps_all(pattern: &Regex, template: &str) -> bool {
    fn kept(part: &Hir, template: &str) -> bool {
        match part.kind() {
            HirKind::Empty | HirKind::Literal(_) | HirKind::Look(_) => true,
            HirKind::Concat(parts) => parts.iter().all(|part| kept(part, template)),
            HirKind::Capture(group) => {
                let named = group
                    .name
                    .iter()
                    .flat_map(|name| [format!("${{{name}}}"), format!("${name}")]);
                let mut references = named.chain([format!("${{{}}}", group.index)]);
                references.any(|reference| template.contains(&reference))
                    || kept(&group.sub, template)
            }
            _ => false,
        }
    }
    let is_anchored = pattern.as_str().ends_with('$')
        || pattern.as_str().ends_with(".*)")
        || pattern.as_str().ends_with(".+)");
    template.contains("${0}")
        || is_anchored && regex_syntax::parse(pattern.as_str()).is_ok_and(|it| kept(&it, template))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routed(topic: &str, table: &str, record_topic: &str) -> (String, String, bool) {
        let routes = [Route {
            topic: topic.parse().unwrap(),
            table: Some(table.into()),
            decimals: None,
        }];
        let Routed { table, shared, .. } = route(&routes, "db", record_topic);
        (table.database.to_string(), table.table.to_string(), shared)
    }

    #[test]
    fn routes_name_tables_and_know_when_they_merge_topics() {
        for (topic, table, record_topic, expected) in [
            (
                r"^shop\d+\.(\w+)$",
                "$1",
                "shop7.orders",
                ("db", "orders", true),
            ),
            (
                r"^shop\.(\w+)$",
                "$1_raw",
                "shop.orders",
                ("db", "orders_raw", false),
            ),
            (
                r"^(\w+)\.(?<rest>.+)",
                "$1.${rest}",
                "a.b.c",
                ("a", "b.c", false),
            ),
            ("a.b", "`x.y`.`z.w`", "a.b", ("x.y", "z.w", false)),
            ("other", "t", "shop.public.orders", ("db", "orders", false)),
        ] {
            assert_eq!(
                routed(topic, table, record_topic),
                (expected.0.into(), expected.1.into(), expected.2)
            );
        }
    }
}
