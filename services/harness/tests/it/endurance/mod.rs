//! Random work from fixed seeds, and what must hold whatever it was.

mod compaction;
mod disk;
mod streams;
mod team;
mod upsets;
