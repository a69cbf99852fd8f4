//! A map keyed by partition that remembers its last lookup, since the records of one fetch share their partition.

use super::position::Partition;

#[derive(Debug)]
pub struct ByPartition<T> {
    sorted: Vec<(Partition, T)>,
    /// The index in `sorted` that was found last. It may be stale, and is checked before use.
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
    /// Like `binary_search`: where the partition is, or else where it would go.
    #[inline]
    fn search(&mut self, topic: &str, index: i32) -> Result<usize, usize> {
        if let Some((last, _)) = self.sorted.get(self.last)
            && last.index == index
            && *last.topic == *topic
        {
            return Ok(self.last);
        }
        self.last = self.sorted.binary_search_by(|(partition, _)| {
            (&*partition.topic, partition.index).cmp(&(topic, index))
        })?;
        Ok(self.last)
    }

    #[inline]
    pub fn get(&mut self, topic: &str, index: i32) -> Option<&mut T> {
        let at = self.search(topic, index).ok()?;
        Some(&mut self.sorted[at].1)
    }

    /// A partition and its value, which is added with its default if it is new.
    #[inline]
    pub fn entry(&mut self, topic: &str, index: i32) -> (&Partition, &mut T)
    where
        T: Default,
    {
        let at = match self.search(topic, index) {
            Ok(at) => at,
            Err(at) => {
                self.sorted
                    .insert(at, (Partition::new(topic, index), T::default()));
                at
            }
        };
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
