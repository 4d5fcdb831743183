//! `/api/usage`: tokens and money, as JSON or CSV.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use planck_headless::unstable::Backend;
use planck_headless::{Days, Error, UsageAxis, UsageRow};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiError, ApiResult};

const MAX_ROWS: u32 = 200_000;
const SUMS: &str = "requests,unpriced_requests,input_tokens,output_tokens,cached_tokens,cost";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct UsageQuery {
    /// The first day in UTC, such as 2026-03-01. Otherwise there are 30 days.
    from: Option<String>,
    /// The last day; today if absent.
    to: Option<String>,
    /// Some of `day`, `team`, `agent`, `model` and `purpose`, with commas between; all if absent.
    by: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct UsageReport {
    from: String,
    to: String,
    total: UsageSums,
    /// By day, and then the dearest first.
    rows: Vec<UsageSums>,
}

/// It has the axes that were asked for. An empty one is not known.
#[derive(Serialize, ToSchema)]
struct UsageSums {
    #[serde(skip_serializing_if = "Option::is_none")]
    day: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    team: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    purpose: Option<String>,
    requests: u64,
    /// Those that `cost` leaves out.
    unpriced_requests: u64,
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    /// In US dollars. Null if it is known for none of the requests.
    cost: Option<f64>,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(usage)).routes(routes!(usage_csv))
}

/// Add up tokens and money over some days.
#[utoipa::path(get, path = "/api/usage", params(UsageQuery), responses((status = OK, description = "The sums", body = UsageReport)))]
async fn usage(
    State(planck): State<Backend>,
    Query(query): Query<UsageQuery>,
) -> ApiResult<UsageReport> {
    let (days, _, rows) = query.read(&planck).await?;
    let total = UsageSums::of(planck.usage(days, &[], 1).await?.pop().unwrap_or_default(), &[]);
    Ok(Json(UsageReport { from: days.from(), to: days.to(), total, rows }))
}

/// The same rows, as CSV.
#[utoipa::path(get, path = "/api/usage.csv", params(UsageQuery), responses((status = OK, description = "The rows", content_type = "text/csv", body = String)))]
async fn usage_csv(
    State(planck): State<Backend>,
    Query(query): Query<UsageQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let (days, by, rows) = query.read(&planck).await?;
    let names: Vec<_> = by.iter().map(|axis| axis.name()).chain([SUMS]).collect();
    let lines = [names.join(",")].into_iter().chain(rows.into_iter().map(UsageSums::into_line));
    let file = format!("attachment; filename=\"usage-{}-{}.csv\"", days.from(), days.to());
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, file),
    ];
    Ok((headers, lines.map(|line| line + "\r\n").collect::<String>()))
}

impl UsageQuery {
    async fn read(
        &self,
        planck: &Backend,
    ) -> Result<(Days, Vec<UsageAxis>, Vec<UsageSums>), Error> {
        let days = Days::between(self.from.as_deref(), self.to.as_deref())?;
        let by = self.axes()?;
        let rows = planck.usage(days, &by, MAX_ROWS + 1).await?;
        if rows.len() > MAX_ROWS as usize {
            let why = "that is over 200,000 rows: choose fewer days, or fewer axes in `by`";
            return Err(Error::TooLarge(why.to_owned()));
        }
        let rows = rows.into_iter().map(|row| UsageSums::of(row, &by)).collect();
        Ok((days, by, rows))
    }

    fn axes(&self) -> Result<Vec<UsageAxis>, Error> {
        let Some(list) = &self.by else { return Ok(UsageAxis::ALL.into()) };
        let names: Vec<_> = list.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let known = UsageAxis::ALL.map(UsageAxis::name);
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(Error::Invalid(format!(
                "`by` has no `{unknown}`; it takes {}",
                known.join(", ")
            )));
        }
        Ok(UsageAxis::ALL.into_iter().filter(|axis| names.contains(&axis.name())).collect())
    }
}

impl UsageSums {
    fn of(row: UsageRow, by: &[UsageAxis]) -> Self {
        let along = |axis, value| by.contains(&axis).then_some(value);
        Self {
            day: along(UsageAxis::Day, row.day),
            team: along(UsageAxis::Team, row.team),
            agent: along(UsageAxis::Agent, row.agent),
            model: along(UsageAxis::Model, row.model),
            purpose: along(UsageAxis::Purpose, row.purpose),
            requests: row.requests,
            unpriced_requests: row.unpriced_requests,
            input_tokens: row.input_tokens,
            output_tokens: row.output_tokens,
            cached_tokens: row.cached_tokens,
            cost: (row.cost > 0.0 || row.unpriced_requests < row.requests.max(1))
                .then_some(row.cost),
        }
    }

    fn into_line(self) -> String {
        let texts = [self.day, self.team, self.agent, self.model, self.purpose];
        let counts = [
            self.requests,
            self.unpriced_requests,
            self.input_tokens,
            self.output_tokens,
            self.cached_tokens,
        ];
        let cost = self.cost.map(|cost| format!("{cost:.8}")).unwrap_or_default();
        let cells = texts.into_iter().flatten().map(cell).chain(counts.map(|it| it.to_string()));
        cells.chain([cost]).collect::<Vec<_>>().join(",")
    }
}

/// Escapes a CSV cell. Models choose the names of their workers, and a spreadsheet would evaluate a
/// name such as `=1+1`.
fn cell(mut text: String) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"', '\t', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
