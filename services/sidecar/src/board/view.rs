//! Turns stored issues into beads, working out what each waits for and whether it is ready.

use jiff::Timestamp;
use planck_protocol::board::{Bead, Stage, Status};

use super::graph::Graph;
use super::issue::{BLOCKS, Issue, PULL_REQUEST};

/// Beads keeps records of these types among its issues, but they are not tasks.
const NOT_WORK: [&str; 7] =
    ["agent", "gate", "merge-request", "message", "molecule", "rig", "role"];
const SESSION_ID_BYTES: usize = 16;

pub fn bead<'a>(issue: &'a Issue, graph: &Graph<'a>) -> Bead {
    let text = |name| issue.text(name).to_owned();
    let blocked_by = if issue.is_closed() { Vec::new() } else { graph.blockers(issue) };
    let assignee = Some(issue.assignee()).filter(|assignee| !assignee.is_empty());
    let depends_on = issue.edges().filter(|edge| edge.kind == BLOCKS);
    let work = issue.work();
    let bead = Bead {
        id: text("id"),
        title: text("title"),
        description: text("description"),
        notes: text("notes"),
        design: text("design"),
        acceptance_criteria: text("acceptance_criteria"),
        status: issue.status(),
        priority: issue.priority(),
        assignee: assignee.map(str::to_owned),
        holder: assignee.map(|actor| without_session(actor).to_owned()),
        check: issue.check().map(str::to_owned),
        depends_on: depends_on.map(|edge| edge.target.to_owned()).collect(),
        ready: issue.status() == Status::Open && blocked_by.is_empty() && is_due_work(issue),
        blocked_by: blocked_by.into_iter().map(str::to_owned).collect(),
        proof_in_words: work.proof.as_ref().map(Into::into),
        work,
        review: issue.review(),
        stage: None,
        pull_request: serde_json::from_value(issue.field("metadata")[PULL_REQUEST].clone()).ok(),
        awaits_approval: issue.awaits_approval().map(str::to_owned),
        comment_count: issue.comment_count(),
        close_reason: text("close_reason"),
        created_at: issue.time("created_at").unwrap_or_default(),
        updated_at: issue.time("updated_at").unwrap_or_default(),
        closed_at: issue.time("closed_at"),
        rank: 0,
    };
    Bead { stage: Stage::of(&bead), ..bead }
}

/// The whole board, in the order of rank.
pub fn ranked(issues: &[Issue]) -> Vec<Bead> {
    let graph = Graph::of(issues);
    let mut beads: Vec<_> = issues.iter().map(|issue| bead(issue, &graph)).collect();
    beads.sort_by(|a, b| (a.priority, a.created_at, &a.id).cmp(&(b.priority, b.created_at, &b.id)));
    beads.iter_mut().enumerate().for_each(|(rank, bead)| bead.rank = rank);
    beads
}

pub fn without_session(actor: &str) -> &str {
    let is_session =
        |id: &str| id.len() == SESSION_ID_BYTES && id.bytes().all(|it| it.is_ascii_hexdigit());
    actor.rsplit_once('@').filter(|(_, id)| is_session(id)).map_or(actor, |(name, _)| name)
}

/// Whether it is a task, and is not deferred to a later time.
fn is_due_work(issue: &Issue) -> bool {
    !NOT_WORK.contains(&issue.text("issue_type"))
        && ["ephemeral", "is_template", "pinned"].iter().all(|flag| issue.field(flag) != true)
        && issue.time("defer_until").is_none_or(|until| until <= Timestamp::now())
}
