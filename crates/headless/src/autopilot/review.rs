//! The reviewer: an agent that sees only the bead, the diff and the receipt, in a sandbox of its
//! own. Its word alone sends no work back. That takes a command which the harness sees fail.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use planck_agent::{AgentSpec, ModelChoice, Tool, ToolContext, tool};
use planck_config::{Reviewer, lock};
use planck_protocol::board::{ConcernKind, Proof, RunKind};
use planck_protocol::git::Snapshot;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Autopilot;
use super::checkout::CheckoutError;
use super::proof::{Candidate, Receipt};
use super::trials::{Check, Trial, Trials};
use crate::board::{self, Bead};
use crate::text::truncate;

const REVIEWER: &str = "reviewer";
const INSTRUCTIONS: &str = include_str!("../../teams/autopilot-review.md");
/// For a reviewer that is only a model's name.
const SYSTEM_PROMPT: &str = "You review changes to software, and change nothing yourself.";
const TOOLS: [&str; 4] = ["read", "bash", "grep", "glob"];
const MAX_ROUNDS: u32 = 2;
const MAX_DIFF_CHARS: usize = 60_000;
const MAX_FINDINGS_CHARS: usize = 4_000;

/// What has come of a round of review.
pub(super) enum Review {
    /// There is no reviewer, or nothing to review.
    None,
    /// Its rounds are used up.
    NoRoundLeft,
    /// It could not finish, for this reason.
    Unfinished(String),
    Given {
        findings: String,
        objects: bool,
        /// Its command, which has failed on the work.
        failure: Option<Box<(Check, Trial)>>,
    },
}

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    /// Each fault or remark, with its file and line
    #[serde(default)]
    findings: String,
    /// True if the work should not be merged as it is
    #[serde(default)]
    objects: bool,
    /// Shell command that fails because of the fault
    command: Option<String>,
}

impl Autopilot {
    pub(super) async fn review(
        &self,
        context: &ToolContext,
        trials: &Trials,
        bead: &Bead,
        work: &Candidate,
        proof: &Proof,
    ) -> Review {
        let Some(reviewer) = self.reviewer(context).await.filter(|_| !work.is_empty()) else {
            return Review::None;
        };
        if proof.review_rounds >= MAX_ROUNDS {
            return Review::NoRoundLeft;
        }
        let repository = &trials.repository;
        let round = async {
            let diff = repository.diff(&work.change.base, &work.change.commit).await;
            let brief = brief(bead, proof, &diff.map_err(|why| why.to_string())?);
            let checkout = repository.checkout(&work.after.commit, &bead.id).await;
            let checkout = checkout
                .map_err(|(CheckoutError::Setup(why) | CheckoutError::Unavailable(why))| why)?;
            let verdict = Arc::new(Mutex::new(None));
            let asked = async {
                let submit = submit_tool(verdict.clone());
                let agent = context.consult(&reviewer, checkout.root(), vec![submit]).await?;
                let said = agent.ask(&brief).await?;
                if lock(&verdict).is_none() {
                    agent.ask("Give your review by calling submit_review.").await?;
                }
                Ok::<_, String>(said)
            };
            let said = asked.await;
            let made = checkout.run("git ls-files --others --exclude-standard").await;
            let made = made.map(|listing| listing.output).unwrap_or_default();
            checkout.close().await;
            let verdict = lock(&verdict).take();
            match verdict {
                Some(verdict) => self.confirm(verdict, &made, trials, &bead.id, &work.after).await,
                None => said.map(|said| Review::Given {
                    findings: format!("It gave no verdict, and said: {}", self.project.mask(&said)),
                    objects: true,
                    failure: None,
                }),
            }
        };
        round.await.unwrap_or_else(Review::Unfinished)
    }

    pub(super) async fn reviewer(&self, context: &ToolContext) -> Option<AgentSpec> {
        let members = context.members().await;
        let of_the_team = members.iter().find(|member| member.role == REVIEWER).cloned();
        let mut reviewer = match &self.project.config().autopilot.reviewer {
            Reviewer::OfTheTeam(is_wanted) => of_the_team.filter(|_| *is_wanted)?,
            Reviewer::Named(name) => {
                let member = members.iter().find(|member| member.name.eq_ignore_ascii_case(name));
                member.cloned().unwrap_or_else(|| {
                    let mut reviewer = of_the_team.unwrap_or_else(|| plain_reviewer(&members));
                    reviewer.model = ModelChoice::named(name).with_effort(reviewer.model.effort);
                    reviewer
                })
            }
        };
        reviewer.tools.retain(|tool| board::role_of(tool).is_none() || tool == "bd_get");
        Some(reviewer)
    }

    /// Runs the reviewer's command. It is only an objection unless it fails in a way that the
    /// worker can mend. `made` lists the files that the reviewer has left in its own copy.
    async fn confirm(
        &self,
        Verdict { mut findings, objects, command }: Verdict,
        made: &str,
        trials: &Trials,
        bead: &str,
        at: &Snapshot,
    ) -> Result<Review, String> {
        findings = self.project.mask(&findings).into_owned();
        let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
            return Ok(Review::Given { findings, objects, failure: None });
        };
        let check = Check { kind: RunKind::Reviewer, bead: bead.to_owned(), command };
        let is_missing = |trial: &Trial| {
            let mut words =
                check.command.split(|c: char| c.is_whitespace() || "\"';&|()<>".contains(c));
            words.any(|word| {
                let is_reviewers = made.lines().any(|file| file == word.trim_start_matches("./"));
                (is_reviewers || word.contains("/tmp/")) && trial.output.contains(word)
            })
        };
        let mut passes = false;
        let why_not = match self.may_run_unasked().await || self.runner.permissions.approves_all {
            false => "needs an approval",
            true => match trials.run(at, &check).await? {
                trial if !trial.has_failed() => {
                    passes = true;
                    "passes"
                }
                trial if trial.is_broken() || is_missing(&trial) => "cannot run in a fresh copy",
                trial => {
                    let failure = Some(Box::new((check, trial)));
                    return Ok(Review::Given { findings, objects, failure });
                }
            },
        };
        let _ = write!(findings, "\nIts command {why_not}: {}", check.command);
        // A reviewer that approves may name the tests that it ran, or fill in a word such as `none`.
        let is_approval = passes || !check.command.contains([' ', '/']);
        Ok(Review::Given { findings, objects: objects || !is_approval, failure: None })
    }
}

/// It has those of the usual tools that some member has.
fn plain_reviewer(members: &[AgentSpec]) -> AgentSpec {
    let mut reviewer = AgentSpec::new(REVIEWER, SYSTEM_PROMPT);
    let held = members.iter().flat_map(|it| it.tools.iter().chain(it.may_grant.iter().flatten()));
    reviewer.tools = held.filter(|tool| TOOLS.contains(&tool.as_str())).cloned().collect();
    reviewer
}

fn submit_tool(verdict: Arc<Mutex<Option<Verdict>>>) -> Arc<dyn Tool> {
    tool("submit_review", "Give your review, and finish.", move |given: Verdict, _| {
        *lock(&verdict) = Some(given);
        async { Ok::<_, String>("Recorded. End your turn.") }
    })
}

fn brief(bead: &Bead, proof: &Proof, diff: &str) -> String {
    let mut text = format!("{INSTRUCTIONS}\n# The task, {}: {}\n", bead.id, bead.title);
    for part in [&bead.description, &bead.design, &bead.acceptance_criteria, &bead.notes] {
        text.extend((!part.trim().is_empty()).then(|| format!("\n{}\n", part.trim())));
    }
    let _ = writeln!(text, "\n# The receipt\n\n{} {}", proof.in_words(), proof.notes.join(" "));
    for run in &proof.runs {
        let _ = writeln!(text, "\n{}:\n$ {}\n{}", run.in_words(), run.command, run.output);
    }
    let diff = truncate(diff, MAX_DIFF_CHARS);
    format!("{text}\n# The diff (`git show` has all of it)\n\n{diff}")
}

impl Review {
    /// Adds the review to the receipt. Returns what to tell the worker if the work goes back.
    pub fn apply(&self, receipt: &mut Receipt) -> Option<String> {
        if !matches!(self, Self::None | Self::NoRoundLeft) {
            receipt.proof.review_rounds += 1;
        }
        match self {
            Self::None => {}
            Self::NoRoundLeft => receipt
                .note("The reviewer had had its two rounds, and has not seen the last changes."),
            Self::Unfinished(why) if receipt.proof.review_rounds < MAX_ROUNDS => {
                return Some(format!("The reviewer could not finish: {why}. Call bd_done again."));
            }
            Self::Unfinished(why) => {
                receipt.note(format!(
                    "It is not reviewed, since the reviewer could not finish: {why}"
                ));
                receipt.proof.is_disputed = true;
            }
            Self::Given { findings, objects, failure } => {
                let findings = truncate(findings.trim(), MAX_FINDINGS_CHARS);
                receipt.note(match &*findings {
                    "" => "The reviewer has no remarks.".to_owned(),
                    _ => format!("The reviewer: {findings}"),
                });
                receipt.proof.is_disputed = *objects && failure.is_none();
                if let Some((check, trial)) = failure.as_deref() {
                    receipt.proof.reviewer_checks.push(check.command.clone());
                    receipt.add(check, trial);
                    return Some(format!(
                        "The reviewer has sent it back: {findings}\nThis must now pass too:\n$ {}\n{}\n\
                         Fix the cause, then call bd_done again.",
                        check.command,
                        trial.output.trim_end()
                    ));
                }
            }
        }
        if receipt.proof.is_disputed {
            receipt.raise(ConcernKind::ReviewerObjects, []);
        }
        None
    }
}
