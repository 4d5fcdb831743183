//! Whether to try again, and when.

use std::time::Duration;

use crate::{Error, ErrorKind, Outage};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// Rate limits are counted by the minute, so five retries of one must span more than that.
const FIRST_RATE_WAIT: Duration = Duration::from_secs(1);
const LONGEST_RATE_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MODEL_FAULT_RETRIES: u32 = 2;

/// The wait before retry number `retry` (from 1), or the error to give up with.
pub(crate) fn wait(error: &Error, retry: u32, allowed: u32) -> Result<Duration, Error> {
    let give_up = |why: String| Error { message: format!("{error} ({why})"), ..error.clone() };
    let allowed = if error.model_fault { allowed.min(MODEL_FAULT_RETRIES) } else { allowed };
    match error.retry_after {
        // Only once, since each run of a `key_command` may ask the user for a fingerprint.
        _ if error.is_for_want_of_key() && retry == 1 && allowed > 0 => Ok(FIRST_WAIT),
        _ if error.kind != ErrorKind::Transient || allowed == 0 => Err(error.clone()),
        Some(wait) if wait > LONGEST_WAIT => {
            Err(give_up(format!("it asks for a wait of {} s; try again then", wait.as_secs())))
        }
        _ if retry > allowed => Err(give_up(format!("gave up after {retry} attempts"))),
        Some(wait) => Ok(wait),
        None => {
            // Jitter keeps agents that failed together from retrying together.
            let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            let (first, factor, longest) = if error.rate_limited && error.outage == Outage::Stated {
                (FIRST_RATE_WAIT, 3u32, LONGEST_RATE_BACKOFF)
            } else {
                (FIRST_WAIT, 2, LONGEST_BACKOFF)
            };
            let backoff = first.saturating_mul(factor.saturating_pow(retry - 1));
            Ok(backoff.min(longest).mul_f64(1.0 - jitter / 4.0))
        }
    }
}
