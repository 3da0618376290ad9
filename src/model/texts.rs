//! A list of texts that share one buffer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    pub fn bytes(&self) -> usize {
        self.joined.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let mut start = 0;
        (self.ends.iter()).map(move |&end| &self.joined[std::mem::replace(&mut start, end)..end])
    }

    pub fn clear(&mut self) {
        self.joined.clear();
        self.ends.clear();
    }

    pub fn remove_first(&mut self, count: usize) {
        let mut rest = Texts::default();
        self.iter().skip(count).for_each(|text| rest.push(text));
        *self = rest;
    }
}
