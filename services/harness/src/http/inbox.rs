//! All that waits for a person, and the reports of runs.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::{Backend, Bead, Inbox, Progress, RunReport, Stage, Waiting};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiResult;
use super::views::Done;

#[derive(Default, Serialize, ToSchema)]
struct InboxItem {
    /// `approval`, `question`, `interrupted_run`, `blocked_card`, `review`, `merge`, `pull_request`, `issue`, `proposal`,
    /// or `problem` if the board, the forge or a session cannot be read.
    kind: &'static str,
    /// For a person, as plain text.
    text: String,
    /// The path of the page that has it.
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    bead: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
    /// The id of the approval, question, issue or proposal, for the route that answers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// A question's suggested answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<Vec<String>>,
    /// The arguments of the call to approve.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    args: Option<Value>,
}

#[derive(Serialize, ToSchema)]
struct Report {
    /// Null while the run is under way, as are `ended_at` and `complete`.
    id: Option<u64>,
    session: String,
    /// The name of that session.
    name: String,
    ended_at: Option<String>,
    complete: Option<bool>,
    /// Why it has stopped, or is stopping.
    reason: Option<String>,
    /// In dollars.
    cost: f64,
    cards: Vec<ReportedCard>,
}

#[derive(Serialize, ToSchema)]
struct ReportedCard {
    id: String,
    title: String,
    /// As it is now.
    #[schema(value_type = Option<String>)]
    stage: Option<Stage>,
    needs_person: bool,
    /// In words.
    proof: Option<String>,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(inbox))
        .routes(routes!(reports))
        .routes(routes!(dismiss_report))
}

/// List all that waits for a person, the most urgent kinds first. Work to review is riskiest first.
#[utoipa::path(get, path = "/api/inbox", responses((status = OK, body = Vec<InboxItem>)))]
async fn inbox(State(planck): State<Backend>) -> ApiResult<Vec<InboxItem>> {
    Ok(Json(items(planck.inbox().await?)))
}

/// List the runs under way, then the latest ten that have ended and are not dismissed.
#[utoipa::path(get, path = "/api/inbox/reports", responses((status = OK, body = Vec<Report>)))]
async fn reports(State(planck): State<Backend>) -> ApiResult<Vec<Report>> {
    Ok(Json(planck.inbox().await?.reports.into_iter().map(Report::from).collect()))
}

/// Take a report out of the inbox. Its session keeps it.
#[utoipa::path(
    delete,
    path = "/api/inbox/reports/{id}",
    params(("id" = u64, Path)),
    responses((status = OK, body = Done)),
)]
async fn dismiss_report(State(planck): State<Backend>, Path(id): Path<u64>) -> ApiResult<Done> {
    planck.dismiss_report(id).await?;
    Ok(Json(Done::OK))
}

fn items(inbox: Inbox) -> Vec<InboxItem> {
    let mut items = Vec::new();
    for waiting in &inbox.approvals {
        let approval = &waiting.request;
        let mut text = format!("{} wants to use `{}`", waiting.agent, approval.name);
        text.extend(waiting.card.iter().map(|card| format!(" for {} ({})", card.id, card.title)));
        items.push(InboxItem {
            bead: approval.bead.clone(),
            args: Some(approval.args.clone()),
            ..InboxItem::in_session("approval", waiting, &approval.id, text)
        });
    }
    for waiting in &inbox.questions {
        let question = &waiting.request;
        let text = format!("{} asks: {}", waiting.agent, question.question);
        let item = InboxItem::in_session("question", waiting, &question.id, text);
        items.push(InboxItem { options: Some(question.options.clone()), ..item });
    }
    for run in &inbox.interrupted {
        let text = format!("{}: its process died. Resume it, or stop it.", run.name);
        let item = InboxItem::new("interrupted_run", text, format!("/sessions/{}", run.session));
        items.push(InboxItem { session: Some(run.session.clone()), ..item });
    }
    for card in &inbox.blocked {
        let why = card.work.needs_person.as_deref().unwrap_or_default();
        items.push(InboxItem::of_card("blocked_card", card, why));
    }
    for card in &inbox.to_review {
        let proof = card.work.proof.clone().unwrap_or_default();
        items.push(InboxItem::of_card("review", card, &proof.in_words()));
    }
    for card in &inbox.to_merge {
        items.push(InboxItem::of_card("merge", card, "Accepted, and not merged yet."));
    }
    for pull in inbox.waiting_pulls() {
        let text = format!("Pull request {}: {}.", pull.number, pull.state);
        let item = InboxItem::new("pull_request", text, "/".to_owned());
        items.push(InboxItem { bead: pull.cards.first().cloned(), ..item });
    }
    for issue in &inbox.forge.issues {
        let text = format!("Issue {} by {}: {}", issue.number, issue.author, issue.title);
        let item = InboxItem::new("issue", text, "/".to_owned());
        items.push(InboxItem { id: Some(issue.number.to_string()), ..item });
    }
    items.extend(inbox.proposals.into_iter().map(|proposal| InboxItem {
        session: Some(proposal.session),
        id: Some(proposal.id),
        ..InboxItem::new(
            "proposal",
            format!("{} proposes {}", proposal.agent, proposal.path),
            "/settings/proposals".to_owned(),
        )
    }));
    items.extend(inbox.unreadable.into_iter().map(|it| InboxItem {
        session: Some(it.session.clone()),
        ..InboxItem::new("problem", it.problem, format!("/sessions/{}", it.session))
    }));
    let problem = |text| InboxItem::new("problem", text, "/settings/health".to_owned());
    items.extend(inbox.board_problem.into_iter().chain(inbox.forge.problem).map(problem));
    items
}

impl InboxItem {
    fn new(kind: &'static str, text: String, url: String) -> Self {
        Self { kind, text, url, ..Self::default() }
    }

    fn in_session<T>(kind: &'static str, waiting: &Waiting<T>, id: &str, text: String) -> Self {
        let session = &waiting.session.id;
        let item = Self::new(kind, text, format!("/sessions/{session}"));
        Self { session: Some(session.clone()), id: Some(id.to_owned()), ..item }
    }

    fn of_card(kind: &'static str, card: &Bead, detail: &str) -> Self {
        let text = format!("{}: {detail}", card.title);
        let item = Self::new(kind, text, format!("/board/{}", card.id));
        Self { bead: Some(card.id.clone()), session: card.work.session.clone(), ..item }
    }
}

impl From<RunReport> for Report {
    fn from(RunReport { session, name, summary, cards, progress, .. }: RunReport) -> Self {
        let cards = cards.into_iter().map(|card| ReportedCard {
            needs_person: card.needs_person(),
            proof: card.work.proof.as_ref().map(|proof| proof.in_words()),
            stage: card.stage,
            id: card.id,
            title: card.title,
        });
        let (id, ended_at, complete, reason) = match progress {
            Progress::UnderWay(run) => (None, None, None, run.reason),
            Progress::Ended { id, at, is_complete, .. } => {
                (Some(id), Some(at.to_string()), Some(is_complete), Some(summary.reason))
            }
        };
        let (cost, cards) = (summary.cost, cards.collect());
        Self { id, session, name, ended_at, complete, reason, cost, cards }
    }
}
