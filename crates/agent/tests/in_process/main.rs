//! Tests that start a `Team` directly, over a store in memory and with a paused clock.
#![allow(clippy::unwrap_used)]

mod actors;
mod clock;
mod example;
mod host;
mod instructions;
mod ledger;
mod outages;
mod retries;
mod workers;
