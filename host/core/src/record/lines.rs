//! Many JSON texts in one buffer, which is how plugins take and return them.

/// JSON texts, each followed by a line feed.
#[derive(Debug, Default)]
pub struct Lines {
    pub text: String,
    /// For each line, the position in `text` just after its line feed.
    ends: Vec<u32>,
}

impl Lines {
    pub(super) fn with_capacity(lines: usize, bytes: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            ends: Vec::with_capacity(lines),
        }
    }

    /// Finds the lines in a text. None if the last one has no line feed.
    pub fn split(text: String) -> Option<Self> {
        if !text.is_empty() && !text.ends_with('\n') {
            return None;
        }
        let ends = memchr::memchr_iter(b'\n', text.as_bytes())
            .map(|at| at as u32 + 1)
            .collect();
        Some(Self { text, ends })
    }

    /// Adds a line that holds no line feed.
    #[inline]
    pub fn push(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
        self.ends.push(self.text.len() as u32);
    }

    /// Adds valid JSON. A line feed in it can only be whitespace, so it is replaced with a space.
    pub fn push_json(&mut self, json: &str) {
        match memchr::memchr(b'\n', json.as_bytes()) {
            Some(_) => self.push(&json.replace('\n', " ")),
            None => self.push(json),
        }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// A line, without its line feed.
    #[inline]
    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize - 1]
    }
}
