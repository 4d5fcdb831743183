//! The sign-ins that wait for a browser to come back.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

/// How long a person has to complete a sign-in.
pub const SIGN_IN_TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_PENDING: usize = 32;

/// Each has its OAuth `state` and its deadline, oldest first. The clock is the wall's, so that time
/// passes while a laptop sleeps.
pub struct Pending<T>(VecDeque<(String, SystemTime, T)>);

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Pending<T> {
    pub fn add(&mut self, state: String, attempt: T, now: SystemTime) {
        self.0.push_back((state, now + SIGN_IN_TIME_LIMIT, attempt));
        self.0.drain(..self.0.len().saturating_sub(MAX_PENDING));
    }

    /// A state works once, and only in time.
    pub fn take(&mut self, state: &str, now: SystemTime) -> Option<T> {
        self.0.retain(|(_, deadline, _)| now < *deadline);
        let index = self.0.iter().position(|(known, ..)| known == state)?;
        self.0.remove(index).map(|(.., attempt)| attempt)
    }
}

#[test]
fn a_state_expires() {
    let (mut pending, start) = (Pending::default(), SystemTime::UNIX_EPOCH);
    pending.add("early".into(), 1, start);
    pending.add("late".into(), 2, start);
    assert_eq!(pending.take("early", start + SIGN_IN_TIME_LIMIT / 2), Some(1));
    assert_eq!(pending.take("late", start + SIGN_IN_TIME_LIMIT), None);
}
