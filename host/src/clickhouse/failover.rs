//! Sends a request to the URL in use, and leaves a replica that is down, failing, frozen or behind.
//!
//! A frozen replica cannot always be told from a slow one, least of all behind a load balancer. So an overdue request
//! is not cancelled: another copy is sent, at growing intervals, and the first success counts.

use super::admission;
use super::error::Error;
use super::http::Http;
use super::node::Node;
use super::nodes::{Choice, Nodes};
use ::clickhouse::error::Error as Raw;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until, timeout, timeout_at};
use wasmhouse_core::schema::Server;

/// How often, and how far apart, a request is retried that may have met a replica which is behind.
const LAG_RETRIES: usize = 12;
const LAG_RETRY_DELAY: Duration = Duration::from_millis(200);
/// A replica is usually behind for only milliseconds, so the first of those retries stay with it.
const LAG_RETRIES_ON_SAME_URL: usize = 3;
/// After this many, a URL that could not be reached a moment ago is tried too.
const LAG_RETRIES_ON_REACHABLE_URLS: usize = 8;
/// While a request waits, its URL is pinged this often. A ping that takes longer shows a frozen replica.
const PING_EVERY: Duration = Duration::from_secs(2);
/// A load balancer may go on using a frozen replica. For this long after one is seen, copies are sent sooner.
const SUSPECT_FOR: Duration = Duration::from_secs(20);
const SUSPECT_RESEND_AFTER: Duration = Duration::from_secs(1);
/// The most copies of one request that wait for an answer at once.
const MAX_COPIES: usize = 12;

/// What a request does, which decides how long it may take and when it may be sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    QuickRead,
    SlowRead,
    /// A write that has its effect once, however often it is sent.
    Repeatable,
    /// An insert into a table with no deduplication window.
    Unrepeatable,
}

impl Request {
    fn timeout(self) -> Duration {
        Duration::from_secs(if self == Self::QuickRead { 10 } else { 300 })
    }

    /// After this long with no answer another copy is sent, even if the URL answers pings.
    fn resend_after(self) -> Duration {
        Duration::from_secs(if self == Self::QuickRead { 2 } else { 10 })
    }

    fn is_read(self) -> bool {
        matches!(self, Self::QuickRead | Self::SlowRead)
    }
}

/// Runs `send`, once for each copy of the request, until one succeeds or there is no point in going on.
///
/// A read that fails is retried on the other URLs. A write is retried only for replica lag. For any other error the
/// caller retries it, since it may need a new deduplication token first; by then another URL is in use.
pub async fn call<T, F>(
    nodes: &Nodes,
    request: Request,
    send: impl Fn(Http, Arc<Server>) -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Raw>>,
{
    // Before any clock starts: a request that waits here is not overdue.
    let _turn = nodes.turns.take(request.is_read()).await;
    let mut retries = Retries::new(nodes, request);
    let mut latest = Attempt::after(Duration::ZERO, nodes);
    let mut running = FuturesUnordered::new();
    running.push(latest.run(nodes, request, &send));
    loop {
        let stuck = until_stuck(nodes, latest.node, request, retries.overdue_at);
        let next = tokio::select! {
            Some((attempt, answer)) = running.next() => match answer {
                Ok(value) => {
                    if !running.is_empty() && attempt.start == latest.start {
                        attempt.note_overtaking(nodes);
                    }
                    return Ok(value);
                }
                Err(error) => retries.after_error(attempt.node, error, running.len()),
            },
            () = stuck, if running.len() < MAX_COPIES => retries.after_stuck(latest.node),
        };
        match next {
            Next::Fail(error) => return Err(error),
            Next::AwaitOtherCopies => {}
            Next::SendAfter(delay) => {
                latest = Attempt::after(delay, nodes);
                running.push(latest.run(nodes, request, &send));
            }
        }
    }
}

/// One copy of a request.
#[derive(Clone, Copy)]
struct Attempt {
    /// The index of its URL.
    node: usize,
    start: Instant,
}

impl Attempt {
    /// A copy for the URL that is in use now.
    fn after(delay: Duration, nodes: &Nodes) -> Self {
        Self {
            node: nodes.current(),
            start: Instant::now() + delay,
        }
    }

    async fn run<T, F>(
        self,
        nodes: &Nodes,
        request: Request,
        send: &impl Fn(Http, Arc<Server>) -> F,
    ) -> (Self, Result<T, Error>)
    where
        F: Future<Output = Result<T, Raw>>,
    {
        if self.start > Instant::now() {
            sleep_until(self.start.into()).await;
        }
        let node = &nodes.all[self.node];
        let exchange = async {
            let server = admission::admit(nodes, node).await?;
            let answer = send(node.http.clone(), server).await;
            answer.map_err(|raw| node.error(&raw))
        };
        let answer = match timeout(request.timeout(), exchange).await {
            Ok(answer) => answer,
            Err(_) => Err(node.error(&Raw::TimedOut)),
        };
        (self, answer)
    }

    /// For a copy that succeeded while an earlier one still waits. If it was quick, then the request is not slow, and
    /// the earlier copy must have met a frozen server.
    fn note_overtaking(self, nodes: &Nodes) {
        if self.start.elapsed() < SUSPECT_RESEND_AFTER / 2 {
            nodes.all[self.node].state().frozen_at = Some(Instant::now());
        }
    }
}

/// What to do when a copy has failed or is stuck.
#[derive(Debug)]
enum Next {
    Fail(Error),
    AwaitOtherCopies,
    SendAfter(Duration),
}

/// Decides whether one request is sent again, and moves to another URL where that may help.
struct Retries<'a> {
    nodes: &'a Nodes,
    request: Request,
    /// When another copy is due, if none has been answered.
    overdue_at: Instant,
    /// How long the copy after that is given.
    resend_after: Duration,
    /// How many more URLs a failed read may try.
    urls_left: usize,
    lag_retries: usize,
    /// The latest answer of a replica that may be behind.
    lag_error: Option<Error>,
}

impl<'a> Retries<'a> {
    fn new(nodes: &'a Nodes, request: Request) -> Self {
        Self {
            nodes,
            request,
            overdue_at: Instant::now() + request.resend_after(),
            resend_after: request.resend_after(),
            urls_left: nodes.all.len() - 1,
            lag_retries: 0,
            lag_error: None,
        }
    }

    /// `other_copies` is how many still wait for their answer.
    fn after_error(&mut self, node: usize, error: Error, other_copies: usize) -> Next {
        if error.may_be_lag() && self.nodes.is_replicated() {
            self.lag_error = Some(error.clone());
            return self.retry_for_lag(node, &error);
        }
        // While looking for a replica that has caught up, one that is down is no reason to stop.
        if self.lag_error.is_some() && error.code.is_none() {
            return self.retry_for_lag(node, &error);
        }
        if !error.is_of_the_server() {
            return Next::Fail(error);
        }
        self.nodes.leave(node, &error, Choice::PreferReachable);
        if self.request.is_read() && self.urls_left > 0 {
            self.urls_left -= 1;
            return Next::SendAfter(Duration::ZERO);
        }
        // After a disk error, another copy could be acknowledged as a duplicate of rows that were never stored.
        if other_copies == 0 || error.is_of_the_disk() {
            return Next::Fail(error);
        }
        Next::AwaitOtherCopies
    }

    fn retry_for_lag(&mut self, node: usize, error: &Error) -> Next {
        self.lag_retries += 1;
        if self.lag_retries > LAG_RETRIES
            && let Some(lag_error) = self.lag_error.take()
        {
            return Next::Fail(lag_error);
        }
        let is_down = error.code.is_none();
        if !is_down && self.lag_retries > LAG_RETRIES_ON_REACHABLE_URLS {
            self.nodes.leave(node, error, Choice::Any);
        } else if is_down || self.lag_retries > LAG_RETRIES_ON_SAME_URL {
            self.nodes.leave(node, error, Choice::PreferReachable);
        }
        Next::SendAfter(LAG_RETRY_DELAY)
    }

    fn after_stuck(&mut self, node: usize) -> Next {
        // A single URL is a load balancer, which is not at fault itself.
        if !self.nodes.has_one_url() {
            let error = self.nodes.all[node].error(&Raw::TimedOut);
            self.nodes.leave(node, &error, Choice::PreferReachable);
        }
        if self.overdue_at <= Instant::now() {
            self.overdue_at = Instant::now() + self.resend_after;
            self.resend_after *= 2;
        }
        Next::SendAfter(Duration::ZERO)
    }
}

/// Returns when a request should go to another replica as well. With one server, that is never.
async fn until_stuck(nodes: &Nodes, index: usize, request: Request, overdue_at: Instant) {
    if nodes.has_one_url() && !nodes.is_replicated() {
        return std::future::pending().await;
    }
    let node = &nodes.all[index];
    let frozen_at = node.state().frozen_at;
    let froze_lately = frozen_at.is_some_and(|frozen_at| frozen_at.elapsed() < SUSPECT_FOR);
    if request == Request::Unrepeatable {
        // A second copy would be stored too, so a server that is only slow is waited for.
        until_frozen(node).await;
    } else if nodes.has_one_url() && froze_lately {
        sleep(SUSPECT_RESEND_AFTER).await;
    } else {
        // Frozen or overdue, whichever comes first.
        let _ = timeout_at(overdue_at.into(), until_frozen(node)).await;
    }
}

async fn until_frozen(node: &Node) {
    loop {
        sleep(PING_EVERY).await;
        if timeout(PING_EVERY, node.ping()).await.is_err() {
            node.state().frozen_at = Some(Instant::now());
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhouse_core::schema::account::Account;

    const DOWN: &str = "502 Bad Gateway";
    const BEHIND: &str = "Code: 395. DB::Exception: this replica lags";

    fn replicas() -> Nodes {
        let all = ["a", "b", "c"].map(|url| Node::new(url, Http::default(), Account::default()));
        let nodes = Nodes::new(all.into());
        nodes.mark_replicated();
        nodes
    }

    /// Fails the URL in use with this answer.
    fn fail(retries: &mut Retries<'_>, answer: &str, other_copies: usize) -> Next {
        let node = retries.nodes.current();
        let error = retries.nodes.all[node].error(&Raw::BadResponse(answer.into()));
        retries.after_error(node, error, other_copies)
    }

    /// The URLs that a request goes to if each gives this answer.
    fn urls_tried(request: Request, answer: &str) -> String {
        let nodes = replicas();
        let mut retries = Retries::new(&nodes, request);
        let mut tried = String::new();
        loop {
            tried += &nodes.all[nodes.current()].url;
            if let Next::Fail(_) = fail(&mut retries, answer, 0) {
                return tried;
            }
        }
    }

    #[test]
    fn a_read_tries_each_url_once_and_a_write_is_left_to_its_caller() {
        assert_eq!(urls_tried(Request::QuickRead, DOWN), "abc");
        assert_eq!(urls_tried(Request::Repeatable, DOWN), "a");
    }

    #[test]
    fn a_fault_of_the_query_is_not_taken_to_another_url() {
        assert_eq!(urls_tried(Request::QuickRead, "Code: 62. Syntax"), "a");
    }

    #[test]
    fn a_replica_that_is_behind_gets_a_few_retries_before_the_others_are_tried() {
        assert_eq!(urls_tried(Request::SlowRead, BEHIND), "aaaabcabcabca");
    }

    #[test]
    fn another_copy_of_a_write_is_awaited_unless_a_disk_failed() {
        let nodes = replicas();
        let mut retries = Retries::new(&nodes, Request::Repeatable);
        let after_outage = fail(&mut retries, DOWN, 1);
        assert!(matches!(after_outage, Next::AwaitOtherCopies));
        let after_full_disk = fail(&mut retries, "Code: 243. Cannot reserve", 1);
        assert!(matches!(after_full_disk, Next::Fail(_)));
    }
}
