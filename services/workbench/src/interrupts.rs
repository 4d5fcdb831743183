//! Finds a running call by the id that the harness gave it.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::call::Call;
use crate::lock;

const EARLY_LIFETIME: Duration = Duration::from_secs(60);
const MAX_EARLY: usize = 4096;

#[derive(Default)]
pub struct Interrupts(Mutex<State>);

#[derive(Default)]
struct State {
    running: HashMap<String, CancellationToken>,
    /// Interrupts that may have overtaken their calls, oldest first.
    early: VecDeque<(String, Instant)>,
}

/// The call can be interrupted until this guard is dropped.
pub struct Running<'a> {
    interrupts: &'a Interrupts,
    id: String,
}

impl Interrupts {
    /// Stops the call straight away if its interrupt came first.
    pub fn register(&self, call: &Call) -> Option<Running<'_>> {
        let id = call.id.clone()?;
        let mut state = lock(&self.0);
        while state.early.pop_front_if(|(_, at)| at.elapsed() > EARLY_LIFETIME).is_some() {}
        if let Some(index) = state.early.iter().position(|(early, _)| *early == id) {
            state.early.remove(index);
            call.stop.cancel();
        }
        state.running.insert(id.clone(), call.stop.clone());
        Some(Running { interrupts: self, id })
    }

    pub fn interrupt(&self, id: &str) {
        let mut state = lock(&self.0);
        if let Some(stop) = state.running.get(id) {
            return stop.cancel();
        }
        if state.early.len() == MAX_EARLY {
            state.early.pop_front();
        }
        state.early.push_back((id.to_owned(), Instant::now()));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.interrupts.0).running.remove(&self.id);
    }
}
