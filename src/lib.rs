//! batchd stores single records, groups them, makes one bulk call to a vendor, and gives every
//! caller the result for its own record.

pub mod limits;
pub mod model;
