//! Varied records of 8 fields and about 200 bytes.

use std::fmt::Write;

pub const FIELDS: [&str; 8] = [
    "list",
    "phone",
    "email",
    "first_name",
    "last_name",
    "city",
    "score",
    "note",
];
const POOL_RECORDS: usize = 100_000;

/// JSON Lines that requests are cut from. Each phone number and address in it is unique.
pub struct Pool {
    text: String,
    starts: Vec<usize>,
}

/// The values of one record, in the order of [`FIELDS`]. `score` is a number.
pub fn values(number: usize, groups: usize, rng: &mut fastrand::Rng) -> [String; 8] {
    let (group, score) = (
        if groups >= POOL_RECORDS {
            number
        } else {
            rng.usize(..groups)
        },
        rng.u32(..1000),
    );
    let mut word = |shortest, longest| -> String {
        (0..rng.usize(shortest..=longest))
            .map(|_| rng.lowercase())
            .collect()
    };
    let (first, last) = (word(3, 8), word(4, 9));
    let (email, note) = (
        format!("{first}{number}@example.com"),
        [word(4, 9), word(2, 6), word(5, 10), word(4, 9), word(3, 7)].join(" "),
    );
    [
        format!("list_{group}"),
        (2_012_000_000 + number).to_string(),
        email,
        first,
        last,
        word(5, 11),
        score.to_string(),
        note,
    ]
}

pub fn write_json(values: &[String; 8], out: &mut String) {
    for (index, (field, value)) in FIELDS.iter().zip(values).enumerate() {
        let quote = if *field == "score" { "" } else { "\"" };
        let _ = write!(
            out,
            "{}\"{field}\":{quote}{value}{quote}",
            if index == 0 { '{' } else { ',' }
        );
    }
    out.push('}');
}

impl Pool {
    pub fn new(groups: usize) -> Pool {
        let (mut rng, mut pool) = (
            fastrand::Rng::with_seed(1),
            Pool {
                text: String::new(),
                starts: vec![0],
            },
        );
        for number in 0..POOL_RECORDS {
            write_json(&values(number, groups, &mut rng), &mut pool.text);
            pool.text.push('\n');
            pool.starts.push(pool.text.len());
        }
        pool
    }

    /// `count` must divide the pool's size.
    pub fn lines(&self, from: usize, count: usize) -> &str {
        let from = from % POOL_RECORDS;
        &self.text[self.starts[from]..self.starts[from + count]]
    }
}
