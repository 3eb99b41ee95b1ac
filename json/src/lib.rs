//! Reading JSON that an agent, a page or a provider wrote.
//!
//! As a tree, `{"a":1}` takes about 80 times its seven bytes, so a bound on a message's length is no bound
//! on memory. A [`Raw`] value stays in its text, and only the parts that are asked for are parsed.
//!
//! ```
//! use jern_json::Raw;
//!
//! let reply = Raw::new(br#"{"choices": [{"a": 1}, {"a": 1}], "usage": {"total": 7}}"#).unwrap_or_default();
//! assert_eq!(reply.get("usage").get("total").as_u64(), Some(7));
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod abridge;
mod count;
mod raw;
mod text;

pub use abridge::Bounds;
pub use count::count_values;
pub use raw::Raw;
