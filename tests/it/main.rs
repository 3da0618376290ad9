//! End-to-end tests: the real binary, over real sockets, against vendors on loopback.

#[allow(dead_code, unused_imports)]
mod support;

mod delivery;
