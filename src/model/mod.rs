//! Plain data. Most of these types are stored, so changing a field changes the storage format.

mod call;
mod ids;
mod policy;
mod record;
mod time;

pub use call::*;
pub use ids::*;
pub use policy::*;
pub use record::*;
pub use time::*;
