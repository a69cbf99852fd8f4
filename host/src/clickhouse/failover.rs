//! Chooses the URL for each request, and leaves a replica that is away, sick, frozen or behind.

use super::node::{Http, Node};
use super::{Client, Error};
use ::clickhouse::error::Error as Raw;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::schema::Server;

/// A server is asked again what it can do after this long, since a quick restart may go unseen.
const ADMITTED_FOR: Duration = Duration::from_secs(60);
/// How often, and how far apart, a request is repeated that may have met a replica which is behind.
const TRIES_FOR_LAG: usize = 12;
const WAIT_FOR_LAG: Duration = Duration::from_millis(200);
/// A replica is usually behind for only some milliseconds, so the first few of those tries stay with it.
const TRIES_BEFORE_LEAVING: usize = 3;
/// After so many, a URL that was slow or away a moment ago is tried too.
const TRIES_BEFORE_ANY: usize = 8;
/// While a slow request waits, its URL is pinged this often. A ping that takes longer shows a frozen replica.
const PING_EVERY: Duration = Duration::from_secs(2);
/// A balancer may go on using a frozen replica. For this long after one is seen, a request waits only briefly.
const WARY_FOR: Duration = Duration::from_secs(20);
const WARY_PATIENCE: Duration = Duration::from_secs(1);
/// A request is on its way at most so many times at once.
const MOST_COPIES: usize = 12;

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

    /// After this long with no answer, it is sent to another replica as well, even if pings are answered.
    fn max_traps(self) -> Duration {
        Duration::from_secs(if self == Self::QuickRead { 2 } else { 10 })
    }

    fn is_read(self) -> bool {
        matches!(self, Self::QuickRead | Self::SlowRead)
    }
}

/// Which URLs to prefer when leaving one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Reachable,
    Any,
}

/// What became of one copy of a request.
struct Answered<T> {
    /// The index of its URL.
    at: usize,
    sent: Instant,
    answer: Result<T, Error>,
}

impl Client {
    /// Sends a request to the current URL. If that fails for a reason of its own, the next request goes to another.
    ///
    /// A stuck replica cannot always be told from a slow one, least of all behind a balancer. So an overdue request is
    /// not given up: it is sent again, at growing intervals, and the first answer counts.
    pub(super) async fn call<T, F>(
        &self,
        request: Request,
        send: impl Fn(Http, Arc<Server>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Raw>>,
    {
        let mut running = FuturesUnordered::new();
        let mut latest = self.inner.current.load(Relaxed);
        let mut last_sent = Instant::now();
        running.push(self.send_to(latest, request, &send, last_sent));
        let mut max_traps = request.max_traps();
        let mut overdue = Instant::now() + max_traps;
        let mut other_urls = self.inner.nodes.len() - 1;
        let mut tries_for_lag = 0;
        let mut lag: Option<Error> = None;
        loop {
            let mut delay = Duration::ZERO;
            tokio::select! {
                Some(Answered { at, sent, answer }) = running.next() => {
                    let Err(error) = answer else {
                        // A copy was answered at once, so what holds up the earlier one is not the request.
                        if !running.is_empty() && sent == last_sent && sent.elapsed() < WARY_PATIENCE / 2 {
                            self.inner.nodes[at].state().froze = Some(Instant::now());
                        }
                        return answer;
                    };
                    // While looking for a replica that is not behind, one that is away is no reason to stop.
                    if error.may_be_lag() && self.is_replicated() || lag.is_some() && error.code.is_none() {
                        if error.code.is_some() {
                            lag = Some(error.clone());
                        }
                        tries_for_lag += 1;
                        if let Some(lag) = lag.take_if(|_| tries_for_lag > TRIES_FOR_LAG) {
                            return Err(lag);
                        }
                        delay = WAIT_FOR_LAG;
                        if tries_for_lag > TRIES_BEFORE_ANY && error.code.is_some() {
                            self.move_on(at, &error, Choice::Any);
                        } else if tries_for_lag > TRIES_BEFORE_LEAVING || error.code.is_none() {
                            self.leave(at, &error);
                        }
                    } else if !error.is_of_the_server() {
                        return Err(error);
                    } else {
                        self.leave(at, &error);
                        if request.is_read() && other_urls > 0 {
                            other_urls -= 1;
                        } else if running.is_empty() || error.is_of_the_disk() {
                            // The caller repeats a write, since it may have to choose a new token first. After a disk
                            // error, another copy could be acknowledged as a repeat of rows that were never stored.
                            return Err(error);
                        } else {
                            continue;
                        }
                    }
                }
                () = self.until_stuck(latest, request, overdue), if running.len() < MOST_COPIES => {
                    // Behind a balancer, the URL itself is well.
                    if self.inner.nodes.len() > 1 {
                        self.leave(latest, &self.inner.nodes[latest].error(&Raw::TimedOut));
                    }
                    if overdue <= Instant::now() {
                        overdue = Instant::now() + max_traps;
                        max_traps *= 2;
                    }
                }
            }
            latest = self.inner.current.load(Relaxed);
            last_sent = Instant::now() + delay;
            running.push(self.send_to(latest, request, &send, last_sent));
        }
    }

    /// Returns when a request should go to another replica as well. With one server, that is never.
    async fn until_stuck(&self, at: usize, request: Request, overdue: Instant) {
        if self.inner.nodes.len() == 1 && !self.is_replicated() {
            return std::future::pending().await;
        }
        let node = &self.inner.nodes[at];
        let is_frozen = async {
            loop {
                tokio::time::sleep(PING_EVERY).await;
                if tokio::time::timeout(PING_EVERY, node.ping()).await.is_err() {
                    node.state().froze = Some(Instant::now());
                    return;
                }
            }
        };
        let is_wary = self.inner.nodes.len() == 1
            && node
                .state()
                .froze
                .is_some_and(|froze| froze.elapsed() < WARY_FOR);
        match request {
            // A second copy would be stored too, so a server that is only slow is waited for.
            Request::Unrepeatable => is_frozen.await,
            _ if is_wary => tokio::time::sleep(WARY_PATIENCE).await,
            _ => _ = tokio::time::timeout_at(overdue.into(), is_frozen).await,
        }
    }

    async fn send_to<T, F>(
        &self,
        at: usize,
        request: Request,
        send: &impl Fn(Http, Arc<Server>) -> F,
        sent: Instant,
    ) -> Answered<T>
    where
        F: Future<Output = Result<T, Raw>>,
    {
        if sent > Instant::now() {
            tokio::time::sleep_until(sent.into()).await;
        }
        let node = &self.inner.nodes[at];
        let answer = tokio::time::timeout(request.timeout(), async {
            let server = self.admit(node).await?;
            send(node.http.clone(), server)
                .await
                .map_err(|raw| node.error(&raw))
        });
        Answered {
            at,
            sent,
            answer: answer
                .await
                .unwrap_or_else(|_| Err(node.error(&Raw::TimedOut))),
        }
    }

    /// Gives what a server can do. Before its first request, and after it was lost, that is asked, and so is whether
    /// it has the tables that are being written.
    pub(super) async fn admit(&self, node: &Node) -> Result<Arc<Server>, Error> {
        let was_admitted = {
            let mut state = node.state();
            if let (Some(admitted), Some(server)) = (state.admitted, &state.server) {
                if admitted.elapsed() < ADMITTED_FOR {
                    return Ok(server.clone());
                }
                // The other requests go on meanwhile.
                state.admitted = Some(Instant::now());
            }
            state.admitted.is_some()
        };
        let server = Arc::new(node.ask_server().await?);
        if !was_admitted && let Some(table) = self.stray_table(node).await? {
            return Err(Error::unfit(Problem::new(
                format!("{} and the other URLs do not share {table}", node.url),
                "take it out of `url` under [clickhouse]; if the table was moved on purpose, restart wasmhouse",
            )));
        }
        let mut state = node.state();
        state.server = Some(server.clone());
        state.admitted = Some(Instant::now());
        drop(state);
        let known: Vec<_> = self
            .inner
            .nodes
            .iter()
            .filter_map(|node| node.state().server.clone())
            .collect();
        let common = known.iter().fold(Server::clone(&server), |common, other| {
            common.in_common_with(other)
        });
        *self.inner.server.lock().unwrap() = Arc::new(common);
        Ok(server)
    }

    /// For an answer that another replica may know better.
    pub fn try_another_url(&self, why: Problem) {
        self.leave(self.inner.current.load(Relaxed), &Error::of_ours(why));
    }

    /// Moves on to the URL that has been well for longest, unless another request has moved on already.
    pub(super) fn leave(&self, at: usize, error: &Error) {
        self.move_on(at, error, Choice::Reachable);
    }

    fn move_on(&self, at: usize, error: &Error, choice: Choice) {
        let nodes = &self.inner.nodes;
        {
            let mut state = nodes[at].state();
            state.left = Some(Instant::now());
            if error.code.is_none() && error.is_of_the_server() {
                state.lose();
            }
        }
        let preference = |index: &usize| {
            let state = nodes[*index].state();
            (
                choice == Choice::Reachable && state.is_avoided(),
                state.left,
            )
        };
        let next = (0..nodes.len()).min_by_key(preference).unwrap_or(at);
        let has_moved = next != at
            && self
                .inner
                .current
                .compare_exchange(at, next, Relaxed, Relaxed)
                .is_ok();
        if has_moved && self.inner.moves.allows("changes of URL") {
            tracing::warn!("{}; going on with {}", error.problem.text, nodes[next].url);
        }
    }
}
