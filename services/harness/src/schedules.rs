//! `planck schedule`.

use anyhow::ensure;
use clap::{Args, Subcommand};
use planck_headless::ai::Effort;
use planck_headless::unstable::{Backend, RunStatus, Schedule, ScheduleRun, ScheduleSpec};
use planck_headless::{Error, Workspace};

use crate::terminal;

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the schedules, with their next times and last runs (the default)
    List,
    /// Add a schedule, which runs while `planck serve` does
    Add(Add),
    /// List a schedule's runs, newest first, each with its session
    Runs { name: String },
    /// Run a schedule now, to the end, and print the start of its answer
    Run {
        name: String,
        /// Grant every tool approval
        #[arg(long)]
        yes: bool,
    },
    /// Keep the clock from starting a schedule's runs
    Pause { name: String },
    /// Let it again
    Resume { name: String },
    /// Remove a schedule. The sessions of its runs stay
    Remove { name: String },
    /// Send the webhook a test message
    TestWebhook,
}

#[derive(Args)]
struct Add {
    name: String,
    /// Minute, hour, day, month and weekday, in quotes: "30 9 * * MON-FRI"
    cron: String,
    /// What to ask; `-` reads it from standard input
    #[arg(required_unless_present = "autopilot")]
    prompt: Vec<String>,
    /// Have the team work the board
    #[arg(long)]
    autopilot: bool,
    /// An IANA name, such as Europe/Paris [default: the server's zone]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The team's alias
    #[arg(long)]
    team: Option<String>,
    /// The model of the agents that name none
    #[arg(long)]
    model: Option<String>,
    /// How hard the agents that name no effort think: off, low, medium, high or max
    #[arg(long, value_name = "LEVEL")]
    effort: Option<Effort>,
    /// What one run may spend
    #[arg(long, value_name = "DOLLARS", visible_alias = "budget")]
    budget_usd: Option<f64>,
    /// How long a run may wait for a person before the next one replaces it [default: 60]
    #[arg(long, value_name = "MINUTES")]
    wait_minutes: Option<u32>,
    /// Make up for a time that passed while no server ran, however late
    #[arg(long)]
    catch_up: bool,
    /// Replace any schedule of this name
    #[arg(long)]
    replace: bool,
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let action = self.action.unwrap_or(Action::List);
        let approves = matches!(action, Action::Run { yes: true, .. });
        let planck = Backend::open(crate::builder(workspace, false)?.approve_all(approves)).await?;
        let outcome = action.run(&planck).await;
        planck.shutdown().await;
        outcome
    }
}

impl Action {
    async fn run(self, planck: &Backend) -> anyhow::Result<()> {
        match self {
            Self::List => list(planck).await,
            Self::Add(add) => show(&add.save(planck).await?),
            Self::Runs { name } => planck
                .schedules()
                .runs(&name)
                .await?
                .iter()
                .try_for_each(|run| terminal::println(&row(run))),
            Self::Run { name, .. } => run_now(planck, &name).await,
            Self::Pause { name } => show(&planck.schedules().pause(&name, true).await?),
            Self::Resume { name } => show(&planck.schedules().pause(&name, false).await?),
            Self::Remove { name } => {
                planck.schedules().remove(&name).await?;
                terminal::println(&format!("Removed {name}."))
            }
            Self::TestWebhook => {
                planck.notifications().test_webhook().await?;
                terminal::println("The webhook took the message.")
            }
        }
    }
}

impl Add {
    async fn save(self, planck: &Backend) -> anyhow::Result<Schedule> {
        let mut spec = ScheduleSpec::new(self.cron);
        let words = Some(&self.prompt).filter(|words| !words.is_empty());
        spec.prompt = words.map(|words| crate::run::read_prompt(words)).transpose()?;
        spec.timezone = self.timezone;
        spec.team = self.team;
        spec.model = self.model;
        spec.effort = self.effort;
        spec.budget_usd = self.budget_usd;
        spec.wait_minutes = self.wait_minutes;
        spec.autopilot = self.autopilot;
        spec.catch_up = self.catch_up;
        Ok(match self.replace {
            true => planck.schedules().save(&self.name, spec).await?,
            false => planck.schedules().add(&self.name, spec).await?,
        })
    }
}

async fn list(planck: &Backend) -> anyhow::Result<()> {
    let schedules = planck.schedules().list().await?;
    if schedules.is_empty() {
        terminal::eprintln(
            "There are no schedules. `planck schedule add --help` says how to add one.",
        );
    }
    // Problems with the configuration's schedules have been logged already.
    let logged = planck.notices().await;
    let problems = planck.schedules().problems().await?;
    for problem in problems.iter().filter(|problem| !logged.contains(problem)) {
        terminal::eprintln(&format!("planck: {problem}"));
    }
    if let Some(error) =
        planck.notifications().webhook().await?.messages.first().and_then(|it| it.error.as_ref())
    {
        terminal::eprintln(&format!("planck: the last message was not delivered: {error}"));
    }
    schedules.iter().try_for_each(show)
}

fn show(schedule: &Schedule) -> anyhow::Result<()> {
    let Schedule { name, description, next_runs, .. } = schedule;
    let mut lines = vec![format!("{name}: {description}")];
    lines.push(format!("  next  {}", next_runs.first().map_or("paused", String::as_str)));
    lines.extend(schedule.last_run.iter().map(|run| format!("  last  {}", row(run))));
    lines.extend(schedule.file.iter().map(|file| format!("  from  {file}")));
    terminal::println(&lines.join("\n"))?;
    for warning in &schedule.warnings {
        terminal::eprintln(&format!("planck: {name}: {warning}"));
    }
    Ok(())
}

fn row(run: &ScheduleRun) -> String {
    let status = run.status.id();
    let session = run.session.as_deref().unwrap_or("-");
    let time = run.due_at.as_ref().unwrap_or(&run.started_at);
    let gist = run.summary.lines().next();
    let skipped =
        if run.skipped > 0 { format!("({} skipped)  ", run.skipped) } else { String::new() };
    let cost = run.cost;
    let gist = gist.unwrap_or_default();
    format!("{time:.19}Z  {status:11}  {session:16}  ${cost:.4}  {skipped}{gist:.60}")
        .trim_end()
        .to_owned()
}

async fn run_now(planck: &Backend, name: &str) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(crate::stop_signal()?);
    let earlier = planck.schedules().get(name).await?.last_run.filter(|run| run.ended_at.is_none());
    let is_own = earlier.is_none();
    let run = match earlier {
        Some(run) => run,
        None => planck.schedules().run_now(name).await?,
    };
    let session = run.session.unwrap_or_default();
    let doing = if is_own { "Running" } else { "Waiting for the run that is under way," };
    terminal::eprintln(&format!("{doing} in session {session}."));
    let run = tokio::select! {
        ended = planck.schedules().finish_run(&run.id) => ended?,
        () = &mut stop => {
            if is_own {
                interrupt(planck, &session, &run.id).await?;
            }
            return Err(Error::Interrupted.into());
        }
    };
    terminal::println(&run.summary)?;
    // The answer is out, so a signal now only cuts short what follows the turn.
    tokio::select! {
        () = planck.settle() => {}
        () = stop => {}
    }
    ensure!(
        run.status == RunStatus::Done,
        Error::Failed(format!("the run {}", run.status.in_words()))
    );
    Ok(())
}

async fn interrupt(planck: &Backend, session: &str, run: &str) -> Result<(), Error> {
    let session = planck.session(session).await?;
    tokio::select! {
        ended = planck.schedules().finish_run(run) => ended.map(drop),
        () = crate::run::keep_aborting(&session) => Ok(()),
    }
}
