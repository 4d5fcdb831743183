//! What must hold under random work from fixed seeds, on a full disk, and past each limit.

mod compaction;
mod disk;
mod limits;
mod streams;
mod team;
mod upsets;
