//! Numbers from the environment that turn a test into a long run.

pub fn setting(name: &str) -> Option<u64> {
    let number = std::env::var(name).ok()?.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a number")))
}
