//! Plain data. Most of these types are stored, so changing a field changes the storage format.

mod batch;
mod call;
mod execution;
mod ids;
mod job;
mod policy;
mod record;
mod result;
mod texts;
mod time;

pub use batch::*;
pub use call::*;
pub use execution::*;
pub use ids::*;
pub use job::*;
pub use policy::*;
pub use record::*;
pub use result::*;
pub use texts::*;
pub use time::*;
