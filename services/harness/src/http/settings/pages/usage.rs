//! Tokens and money by day, team, agent, model and purpose.

use askama::Template;
use axum::extract::{Query, State};
use planck_headless::unstable::{Backend, Budget};
use planck_headless::{Days, UsageAxis, UsageRow};
use serde::Deserialize;

use super::{Page, PageResult};
use crate::http::pages::format;

const RANGES: [(&str, u16); 4] = [("Today", 1), ("7 days", 7), ("30 days", 30), ("Year", 365)];
const MAX_DAYS: usize = 366;
const MAX_ROWS: usize = 20;
/// The chart's height, in units of one day's width.
const HEIGHT: f64 = 100.0;

#[derive(Deserialize)]
pub struct Range {
    from: Option<String>,
    to: Option<String>,
}

#[derive(Template)]
#[template(path = "settings/usage.html")]
pub struct Usage {
    days: Days,
    total: UsageRow,
    budget: Budget,
    /// The latest days of the range, oldest first, those with no use included.
    daily: Vec<UsageRow>,
    tables: Vec<Table>,
}

struct Table {
    name: &'static str,
    /// Each row with its label.
    rows: Vec<(String, UsageRow)>,
    is_cut: bool,
}

pub async fn usage(State(planck): State<Backend>, Query(range): Query<Range>) -> PageResult<Usage> {
    let days = Days::between(range.from.as_deref(), range.to.as_deref())?;
    let mut tables = Vec::new();
    for (name, by) in [
        ("Model", &[UsageAxis::Model][..]),
        ("Team", &[UsageAxis::Team]),
        ("Agent", &[UsageAxis::Team, UsageAxis::Agent]),
        ("Purpose", &[UsageAxis::Purpose]),
    ] {
        let rows = planck.usage(days, by, MAX_ROWS as u32 + 1).await?;
        tables.push(Table::of(name, rows, MAX_ROWS));
    }
    let used = planck.usage(days, &[UsageAxis::Day], u32::MAX).await?;
    let daily = days.dates().rev().take(MAX_DAYS).rev().map(|day| {
        let mut row = used.iter().rfind(|row| row.day == day).cloned().unwrap_or_default();
        row.day = day;
        row
    });
    let daily = daily.collect();
    tables.push(Table::of("Day", used.into_iter().rev().collect(), MAX_DAYS));
    let total = planck.usage(days, &[], 1).await?.pop().unwrap_or_default();
    Ok(Page(Usage { days, total, budget: planck.budget().await?, daily, tables }))
}

impl Table {
    fn of(name: &'static str, rows: Vec<UsageRow>, limit: usize) -> Self {
        let label = |row: &UsageRow| {
            let parts = [&row.day, &row.team, &row.agent, &row.model, &row.purpose];
            let known: Vec<_> = parts
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(|it| format::one_line(it))
                .collect();
            if known.is_empty() { "Erased sessions".to_owned() } else { known.join(" / ") }
        };
        let is_cut = rows.len() > limit;
        Self {
            name,
            rows: rows.into_iter().take(limit).map(|it| (label(&it), it)).collect(),
            is_cut,
        }
    }
}

impl Usage {
    fn cost(row: &UsageRow) -> String {
        format::cost(row.cost, row.unpriced_requests > 0)
    }

    /// The chart shows money, or tokens where there is none.
    fn size(&self, row: &UsageRow) -> f64 {
        if self.total.cost > 0.0 {
            row.cost
        } else {
            row.input_tokens as f64 + row.output_tokens as f64
        }
    }

    fn describe(&self, row: &UsageRow) -> String {
        match self.total.cost > 0.0 {
            true => Self::cost(row),
            false => format!("{} tokens", format::tokens(self.size(row) as u64)),
        }
    }

    fn peak(&self) -> Option<&UsageRow> {
        let peak =
            self.daily.iter().max_by(|one, other| self.size(one).total_cmp(&self.size(other)));
        peak.filter(|peak| self.size(peak) > 0.0 && self.daily.len() > 1)
    }

    /// The index and the bar's height for each day with any usage.
    fn bars(&self, peak: &UsageRow) -> Vec<(usize, f64, &UsageRow)> {
        let used = self.daily.iter().enumerate().filter(|(_, row)| self.size(row) > 0.0);
        let height = |row| (self.size(row) / self.size(peak) * HEIGHT).ceil();
        used.map(|(at, row)| (at, height(row), row)).collect()
    }
}
