//! Says which Kafka a test talks to, and starts the shared one when it is first needed.

use crate::broker::Broker;
use rdkafka::ClientConfig;
use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::Duration;

/// For one request to Kafka.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    static OWN: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Makes all that this thread does go to a broker of its own, or with None to the shared one again.
pub fn use_brokers(brokers: Option<String>) {
    OWN.set(brokers);
}

/// The first call that needs the shared broker blocks until it has started.
pub fn brokers() -> String {
    static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker::start(&[], ""));
    if let Some(own) = OWN.with_borrow(Clone::clone) {
        return own;
    }
    std::env::var("WASMHOUSE_TEST_BROKERS").unwrap_or_else(|_| SHARED.address.clone())
}

pub fn client() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers());
    config
}
