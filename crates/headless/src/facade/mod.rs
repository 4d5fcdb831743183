//! What a host program holds. [`Planck`] is the stable part, and [`Backend`] has the rest.

mod backend;
mod blocking;
mod builder;
mod parts;
mod planck;
mod review;

pub use backend::Backend;
pub use blocking::{BlockingPlanck, BlockingSession};
pub use builder::Builder;
pub use planck::Planck;
