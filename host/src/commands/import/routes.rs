//! The topics, and their tables. Connect renamed a topic by each router in turn; then the connector split off the
//! database, and looked the rest up in `topic2TableMap`.

use super::connector::Connector;
use super::draft::{Draft, literal};
use super::java;
use regex::Regex;
use std::collections::BTreeMap;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::problem::Usage;

const MAP: &str = "topic2TableMap";
const SPLIT: [&str; 2] = ["enableDbTopicSplit", "dbTopicSplitChar"];
const BY_HAND: &str =
    "with topics.regex this cannot be combined with the other renamings; check each [[route]]";

struct Router {
    whole: Regex,
    search: Regex,
    replacement: String,
}

#[derive(Default)]
pub struct Routing {
    /// What a string means to a Decimal column.
    pub decimals: Option<&'static str>,
    routers: Vec<Router>,
    separator: Option<String>,
    map: BTreeMap<String, String>,
}

/// A topic or a pattern, and its table.
type Route = (String, String);

impl Routing {
    /// Gives what a RegexRouter became, or what to do instead.
    pub fn add_router(
        &mut self,
        sink: &mut Connector,
        prefix: &str,
    ) -> Result<&'static str, &'static str> {
        let options = ["regex", "replacement"].map(|name| format!("{prefix}{name}"));
        let router = || {
            let (regex, replacement) = (sink.get(&options[0])?, sink.get(&options[1])?);
            let search = java::regex(&regex)?;
            Some(Router {
                whole: java::whole(&regex)?,
                replacement: java::replacement(&replacement, &search)?,
                search,
            })
        };
        self.routers.push(
            router()
                .ok_or("its regex or replacement has no equal here; write a [[route]] for it")?,
        );
        if self.routers.len() > 1 && sink.get("topics").is_none() {
            sink.unsupported(&options[0], BY_HAND);
        }
        options
            .iter()
            .for_each(|option| sink.translated(option, "[[route]]"));
        Ok("[[route]]")
    }

    pub fn write(mut self, sink: &mut Connector, draft: &mut Draft) -> Result<(), Usage> {
        self.separator = sink.get(SPLIT[1]).filter(|_| sink.is_on(SPLIT[0]));
        self.map = sink
            .pairs(MAP, &[','])
            .into_iter()
            .map(|(topic, it)| (topic, it.replace('`', "")))
            .collect();
        let routes = match (sink.list("topics"), sink.get("topics.regex")) {
            (topics, None) if !topics.is_empty() => self.for_names(sink, topics, draft)?,
            (topics, Some(java)) if topics.is_empty() => self.for_pattern(sink, &java, draft),
            _ => return Err(sink.mistake("topics", "or topics.regex has to be set, and not both")),
        };
        for option in SPLIT {
            match self.separator {
                Some(_) => sink.translated(option, "[[route]]"),
                None => sink.needless(option, "topics were not split"),
            }
        }
        let decimals = self.decimals.map(|decimals| ("decimals", decimals.into()));
        for (topic, table) in routes {
            let keys = [("topic", topic.into()), ("table", table.into())]
                .into_iter()
                .chain(decimals.clone());
            draft.append("route", "", keys.collect());
        }
        if let Some(decimals) = decimals {
            let comment = "How Debezium writes decimals. The first route that matches counts, so each has to say it.";
            draft.append("route", comment, vec![("topic", "^.*".into()), decimals]);
        }
        Ok(())
    }

    /// With the names known, each is taken through the same steps as in Connect.
    fn for_names(
        &self,
        sink: &mut Connector,
        topics: Vec<String>,
        draft: &mut Draft,
    ) -> Result<Vec<Route>, Usage> {
        if topics
            .iter()
            .any(|topic| !matches!(topic.parse(), Ok(TopicMatch::Name(_))))
        {
            return Err(sink.mistake(
                "topics",
                "has to be topics' names, with commas between them",
            ));
        }
        let mut routes = Vec::new();
        for topic in &topics {
            let renamed = self.routers.iter().fold(topic.clone(), |name, router| {
                match router.whole.is_match(&name) {
                    true => router
                        .search
                        .replace(&name, &router.replacement)
                        .into_owned(),
                    false => name,
                }
            });
            let (database, name) = self.split(&renamed);
            if self.map.contains_key(name) {
                sink.translated(&format!("{MAP}[{name}]"), "[[route]]");
            }
            let table = self.map.get(name).map_or(name, String::as_str);
            routes.push((topic.clone(), qualified(database, table)));
        }
        // A topic that others are sent to needs a route as well, since only routes may share a table.
        let is_needed = |(topic, table): &&Route| {
            *table != qualified(None, topic)
                || routes.iter().filter(|it| it.1 == *table).count() > 1
        };
        self.map.keys().for_each(|name| {
            sink.needless(&format!("{MAP}[{name}]"), "no topic ends up with this name")
        });
        draft.translate((sink, "topics"), ("kafka", "topics"), topics);
        Ok(routes.iter().filter(is_needed).cloned().collect())
    }

    fn for_pattern(&self, sink: &mut Connector, java: &str, draft: &mut Draft) -> Vec<Route> {
        match java::whole(java) {
            Some(it) => draft.translate(
                (sink, "topics.regex"),
                ("kafka", "topics"),
                vec![literal(it.as_str())],
            ),
            None => sink.unsupported(
                "topics.regex",
                "this pattern has no equal here; set `topics` under [kafka]",
            ),
        }
        let mut routes = Vec::new();
        for Router {
            whole, replacement, ..
        } in &self.routers
        {
            let (database, name) = self.split(replacement);
            routes.push((
                whole.as_str().to_owned(),
                qualified(database, self.map.get(name).map_or(name, String::as_str)),
            ));
        }
        let separator = self.separator.as_deref().map(regex::escape);
        let part = separator
            .as_ref()
            .map(|separator| format!("[^{separator}]+"));
        if self
            .separator
            .as_ref()
            .is_some_and(|separator| separator.chars().count() > 1)
        {
            sink.unsupported(
                SPLIT[1],
                "with topics.regex it has to be one character; write a [[route]] for it",
            );
            return routes;
        }
        for (name, table) in &self.map {
            let option = format!("{MAP}[{name}]");
            if self.split(name).0.is_some() || !matches!(name.parse(), Ok(TopicMatch::Name(_))) {
                sink.needless(&option, "no topic ends up with this name");
                continue;
            }
            if self
                .routers
                .iter()
                .any(|router| router.replacement.contains('$'))
            {
                sink.unsupported(&option, BY_HAND);
            }
            sink.translated(&option, "[[route]]");
            routes.push((name.clone(), qualified(None, table)));
            if let Some((separator, part)) = separator.as_ref().zip(part.as_ref()) {
                let pattern = format!("^({part}){separator}{}$", regex::escape(name));
                routes.push((pattern, qualified(Some("${1}"), &table.replace('$', "$$"))));
            }
        }
        routes.extend(
            separator
                .zip(part)
                .map(|(it, part)| (format!("^({part}){it}({part})$"), "${1}.${2}".to_owned())),
        );
        routes
    }

    /// The database, if the name has exactly two parts, and the rest.
    fn split<'a>(&self, name: &'a str) -> (Option<&'a str>, &'a str) {
        match self
            .separator
            .as_ref()
            .map(|separator| name.split(separator).collect::<Vec<_>>())
            .as_deref()
        {
            Some(&[database, table]) => (Some(database), table),
            _ => (None, name),
        }
    }
}

/// To the connector, a dot was part of a name.
fn qualified(database: Option<&str>, table: &str) -> String {
    let quoted = |name: &str| match name.contains(['.', '`']) {
        true => format!("`{}`", name.replace('\\', r"\\").replace('`', "")),
        false => name.to_owned(),
    };
    database
        .into_iter()
        .chain([table])
        .map(quoted)
        .collect::<Vec<_>>()
        .join(".")
}
