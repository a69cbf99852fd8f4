//! A steady flow of records, about 2,000 a second.

use crate::cdc::Event;
use crate::kafka::Producer;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Produces numbered records without a break while `during` runs, and gives how many.
pub fn under_load(
    topic: &str,
    event: impl Fn(usize) -> Event + Sync,
    during: impl FnOnce(),
) -> usize {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_done, producer) = (AtomicBool::new(false), Producer::new(&[]));
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut sent = 0;
            while !is_done.load(Relaxed) {
                (sent..sent + 20).for_each(|id| producer.send(topic, &event(id)));
                sent += 20;
                std::thread::sleep(Duration::from_millis(10));
            }
            producer.flush();
            sent
        });
        let done = Done(&is_done);
        during();
        drop(done);
        load.join().unwrap()
    })
}
