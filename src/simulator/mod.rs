//! Stand-ins for vendors, for the demo, for rehearsals and for tests.

pub mod five9;
