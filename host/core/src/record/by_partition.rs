//! A map from partitions that is quick to ask for the same one again, as each record of a fetch does.

use super::Partition;

#[derive(Debug)]
pub struct ByPartition<T> {
    sorted: Vec<(Partition, T)>,
    last: usize,
}

impl<T> Default for ByPartition<T> {
    fn default() -> Self {
        Self {
            sorted: Vec::new(),
            last: 0,
        }
    }
}

impl<T> ByPartition<T> {
    #[inline]
    fn search(&mut self, topic: &str, index: i32) -> Result<usize, usize> {
        if self
            .sorted
            .get(self.last)
            .is_some_and(|(it, _)| it.index == index && *it.topic == *topic)
        {
            return Ok(self.last);
        }
        self.sorted
            .binary_search_by(|(it, _)| (&*it.topic, it.index).cmp(&(topic, index)))
            .inspect(|&at| self.last = at)
    }

    #[inline]
    pub fn get(&mut self, topic: &str, index: i32) -> Option<&mut T> {
        self.search(topic, index)
            .ok()
            .map(|at| &mut self.sorted[at].1)
    }

    #[inline]
    pub fn entry(&mut self, topic: &str, index: i32) -> (&Partition, &mut T)
    where
        T: Default,
    {
        let at = self.search(topic, index).unwrap_or_else(|at| {
            self.sorted
                .insert(at, (Partition::new(topic, index), T::default()));
            at
        });
        let (partition, value) = &mut self.sorted[at];
        (partition, value)
    }

    pub fn remove(&mut self, partitions: &[Partition]) {
        self.sorted
            .retain(|(partition, _)| !partitions.contains(partition));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Partition, &T)> {
        self.sorted
            .iter()
            .map(|(partition, value)| (partition, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Partition, &mut T)> {
        self.sorted
            .iter_mut()
            .map(|(partition, value)| (&*partition, value))
    }
}
