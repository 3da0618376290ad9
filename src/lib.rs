//! batchd stores single records, groups them, makes one bulk call to a vendor, and gives every
//! caller the result for its own record.

pub mod action;
pub mod expression;
pub mod import;
pub mod limits;
pub mod model;
pub mod profile;
pub mod simulator;
pub mod vendor;
