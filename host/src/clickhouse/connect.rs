//! The first contact with every URL, at the start.

use super::admission;
use super::client::Client;
use super::error::Error;
use super::node::{Node, SAMPLES};
use super::nodes::Choice;
use super::survey::SHORT_WAIT;
use ::clickhouse::error::Error as Raw;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::timeout;
use wasmhouse_core::schema::placement;

/// How long to wait for the next URL to answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Usual,
    /// An idle service on ClickHouse Cloud accepts the connection, and answers only once it has woken.
    ForWaking,
    /// One URL works, so the others get only a moment.
    ForTheRest,
}

impl Wait {
    fn limit(self) -> Duration {
        match self {
            Self::Usual => Duration::from_secs(10),
            Self::ForWaking => Duration::from_secs(180),
            Self::ForTheRest => SHORT_WAIT,
        }
    }
}

impl Client {
    /// Waits for one URL to answer, which can take minutes. Fails if none does, or if any that does is too old.
    pub async fn connect(&self) -> Result<(), Error> {
        let answers = self.greet_all().await;
        let mut errors = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(unfit) = errors.find(|error| error.is_unfit) {
            return Err(unfit.clone());
        }
        if answers.iter().all(Result::is_err) {
            return answers[0].clone();
        }
        for (index, answer) in answers.iter().enumerate() {
            if let Err(error) = answer {
                self.nodes.leave(index, error, Choice::PreferReachable);
            }
        }
        Ok(())
    }

    /// Greets all URLs at once, and gives the outcome of each, in their order.
    async fn greet_all(&self) -> Vec<Result<(), Error>> {
        let mut answers = Vec::new();
        let mut greetings = FuturesUnordered::new();
        for (index, node) in self.nodes.all.iter().enumerate() {
            answers.push(Err(node.error(&Raw::TimedOut)));
            greetings.push(async move { (index, self.greet(node).await) });
        }
        let mut wait = Wait::Usual;
        loop {
            match timeout(wait.limit(), greetings.next()).await {
                Ok(Some((index, answer))) => {
                    if answer.is_ok() {
                        wait = Wait::ForTheRest;
                    }
                    answers[index] = answer;
                }
                Err(_) if wait == Wait::Usual => {
                    tracing::warn!(
                        "{} does not answer yet; an idle service takes a minute or two to wake",
                        self.url
                    );
                    wait = Wait::ForWaking;
                }
                Ok(None) | Err(_) => return answers,
            }
        }
    }

    /// Admits a URL, and finds out whether it is a load balancer.
    async fn greet(&self, node: &Node) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Identity {
            server: String,
        }
        admission::admit(&self.nodes, node).await?;
        let query = format!("SELECT {} AS server", placement::SERVER_IDENTITY);
        let mut servers = BTreeSet::new();
        for _ in 0..SAMPLES {
            let Identity { server } = node.row(&query).await?;
            servers.insert(server);
        }
        node.state().is_balancer = servers.len() > 1;
        Ok(())
    }
}
