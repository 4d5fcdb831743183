//! Internals that the fuzz targets call. Not part of the API.

pub use crate::documents::extract::extract;
pub use crate::index::words::{TermSplitter, query_terms};
pub use crate::search::chunk::chunks;
pub use crate::search::excerpt::lines as excerpt_lines;
pub use crate::web::content::unminified_json;
pub use crate::web::readable::article::read as read_html;
