//! The store on PostgreSQL, and several harnesses that share it.
