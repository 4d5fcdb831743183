//! Background jobs: commands that outlive their call, and whose end is waited for by id.

use std::sync::Mutex;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Arguments;
use super::log::Log;
use super::running::{End, Running, STILL_RUNNING};
use crate::call::{Call, Failure, Outcome, Reply};
use crate::scratch::Scratch;
use crate::{lock, text};

const MAX_RUNNING: usize = 16;
/// A client that never waits must not make the list grow for ever.
const MAX_ENDED: usize = 256;
const COMMAND_BYTES: usize = 200;
const TAIL_BYTES: usize = 2000;

#[derive(Default)]
pub struct Jobs(Mutex<State>);

#[derive(Default)]
struct State {
    /// Jobs that have not been waited for, oldest first.
    jobs: Vec<Job>,
    ids_made: u64,
}

struct Job {
    id: String,
    /// Not the starting call's token, which is cancelled as soon as that call is answered.
    stop: CancellationToken,
    notice: watch::Receiver<Option<Notice>>,
}

#[derive(Clone)]
struct Notice {
    text: String,
    stopped: bool,
}

impl Jobs {
    pub fn start(
        &self,
        arguments: &Arguments,
        call: &Call,
        scratch: &Scratch,
        spawn: impl FnOnce() -> Result<Running, Failure>,
    ) -> Outcome {
        // Held until the job is listed, so that neither the limit nor an interrupt is missed.
        let mut state = lock(&self.0);
        let id = state.admit(call)?;
        let mut log = Log::new(scratch).map_err(|error| {
            format!("The command was not started: its output file cannot be made: {error}.")
        })?;
        let running = spawn()?;
        let text = format!(
            "Started in the background.\n\
             Output so far (use read or tail): {}\nTo stop it: kill -- -{}",
            log.path().display(),
            running.group.id().as_raw_nonzero()
        );
        let stop = CancellationToken::new();
        if call.stop.is_cancelled() {
            stop.cancel();
        }
        let (sender, notice) = watch::channel(None);
        state.jobs.push(Job { id: id.clone(), stop: stop.clone(), notice });
        let command = text::clip(arguments.command.trim().to_owned(), COMMAND_BYTES);
        let timeout = arguments.timeout;
        let max_bytes = call.max_bytes;
        tokio::spawn(async move {
            let (end, still_running) = running.finish(timeout, &stop, &mut log).await;
            let text = describe(&command, &end, still_running, &log, max_bytes);
            drop(log);
            sender.send_replace(Some(Notice { text, stopped: end.was_requested() }));
        });
        Ok(Reply::JobStarted { text, id })
    }

    /// Waits for the job to end, then forgets it. A wait that is stopped leaves the job alone.
    pub async fn wait(&self, id: &str, call: &Call) -> Outcome {
        let found = lock(&self.0).find(id).map(|job| job.notice.clone());
        let mut receiver = found.ok_or_else(|| {
            format!("There is no job `{id}`. It never started, or was already waited for.")
        })?;
        let notice = tokio::select! {
            biased;
            () = call.stop.cancelled() => {
                return Err("The wait was interrupted, which does not stop the job.".into());
            }
            notice = receiver.wait_for(Option::is_some) => notice.ok().and_then(|it| it.clone()),
        };
        lock(&self.0).jobs.retain(|job| !job.notice.same_channel(&receiver));
        let Notice { text, stopped } = notice.ok_or_else(Failure::crashed)?;
        Ok(Reply::JobEnded { text, stopped })
    }

    pub fn interrupt(&self, id: &str) {
        if let Some(job) = lock(&self.0).find(id) {
            job.stop.cancel();
        }
    }
}

impl State {
    fn find(&self, id: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.id == id)
    }

    /// Makes room for one more job, and names it.
    fn admit(&mut self, call: &Call) -> Result<String, Failure> {
        let running = self.jobs.iter().filter(|job| job.is_running()).count();
        if running >= MAX_RUNNING {
            return Err(format!(
                "The command was not started: {MAX_RUNNING} background commands are running, \
                 which is the limit. Stop one, wait for one to end, or leave out `background`."
            )
            .into());
        }
        let excess = (self.jobs.len() - running).saturating_sub(MAX_ENDED);
        self.jobs.extract_if(.., |job| !job.is_running()).take(excess).for_each(drop);
        let id = call.id.clone().unwrap_or_else(|| {
            self.ids_made += 1;
            format!("planck-job-{}", self.ids_made)
        });
        match self.find(&id) {
            Some(_) => Err(format!("The command was not started: job `{id}` exists.").into()),
            None => Ok(id),
        }
    }
}

impl Job {
    /// The channel closes when the job's task ends, even by a panic.
    fn is_running(&self) -> bool {
        self.notice.has_changed().is_ok()
    }
}

/// The notice of a job's end. Only the output is shortened to fit `max_bytes`.
fn describe(command: &str, end: &End, still_running: bool, log: &Log, max_bytes: usize) -> String {
    const LEAD: &str = "\nThe output ends:\n";
    let status = match end {
        End::Interrupted => "The command was interrupted and may have had effects.".into(),
        _ => end.problem().unwrap_or_else(|| "The command succeeded with exit code 0.".into()),
    };
    let mut notice = format!("A background command ended: {command}\n{status}\n");
    if still_running {
        notice.extend([STILL_RUNNING, "\n"]);
    }
    notice.push_str(&log.describe());
    let tail = log.tail(max_bytes.saturating_sub(notice.len() + LEAD.len()).min(TAIL_BYTES));
    if !tail.trim().is_empty() {
        notice.extend([LEAD, &tail]);
    }
    notice
}
