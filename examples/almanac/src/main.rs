//! An example sidecar: two tools, a prompt hook, and a widget with an action.

mod moon;
mod weather;

use std::convert::Infallible;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use planck_sidecar_kit::{Output, Sidecar, Tool, Widget, escape};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

/// What the widget shows. Every open copy shows the same.
struct Leaf {
    date: Date,
    weather: String,
}

#[derive(Deserialize, JsonSchema)]
struct Day {
    /// As 2030-12-31; today if left out
    date: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// The name of a town
    place: String,
}

#[derive(Deserialize, JsonSchema)]
struct Step {
    days: i16,
}

#[derive(Clone)]
struct Almanac {
    leaf: Arc<Mutex<Leaf>>,
    widget: Widget,
}

impl Almanac {
    async fn moon(self, Day { date }: Day) -> Result<Output, String> {
        let date = date.map_or(Ok(today()), |text| text.trim().parse());
        let date = date.map_err(|_| "Give `date` as year-month-day, such as 2030-12-31.")?;
        self.show(date).await.map(|calendar| Output::text(calendar).with_widget(&self.widget))
    }

    async fn weather(self, Place { place }: Place) -> Result<Output, String> {
        let report = weather::report(&place).await?;
        self.leaf.lock().await.weather = report.clone();
        self.widget.changed();
        Ok(Output::text(report).with_widget(&self.widget))
    }

    async fn turn_leaf(self, Step { days }: Step) -> Result<String, String> {
        let date = self.leaf.lock().await.date.saturating_add(days.days());
        self.show(date).await
    }

    async fn show(&self, date: Date) -> Result<String, String> {
        let calendar = moon::calendar(date)?;
        self.leaf.lock().await.date = date;
        self.widget.changed();
        Ok(calendar)
    }
}

async fn render(leaf: Arc<Mutex<Leaf>>) -> String {
    let Leaf { date, weather } = &*leaf.lock().await;
    format!(
        r#"<p style="font-size: 4rem; margin: 0" aria-hidden="true">{}</p>
        <p id="moon" style="white-space: pre-line">{}</p>
        <button id="earlier" data-action="turn_leaf" data-arguments='{{"days": -1}}'>Day before</button>
        <button id="later" data-action="turn_leaf" data-arguments='{{"days": 1}}'>Day after</button>
        <p id="weather" style="white-space: pre-line">{}</p>"#,
        moon::phase(*date).1,
        escape(&moon::calendar(*date).unwrap_or_default()),
        escape(weather),
    )
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let leaf = Arc::new(Mutex::new(Leaf { date: today(), weather: String::new() }));
    let shown = leaf.clone();
    let widget = Widget::new("almanac", "Almanac", move || render(shown.clone()));
    let [moon, weather, turn] = std::array::repeat(Almanac { leaf, widget: widget.clone() });
    let moon =
        Tool::new("moon", "The moon's phase on a day, and its next quarters.", move |day, _| {
            moon.clone().moon(day)
        });
    let weather = Tool::new("weather", "The weather now and for three days.", move |place, _| {
        weather.clone().weather(place)
    });
    let turn =
        Tool::new("turn_leaf", "Show another day.", move |step, _| turn.clone().turn_leaf(step));
    let date = Tool::prompt_hook("today", async |_, _| {
        Ok::<_, Infallible>(format!(
            "Today is {} (UTC). The moon: {}.",
            today(),
            moon::phase(today()).0
        ))
    });
    let sidecar = Sidecar::new("almanac").widget(widget).tool(turn.action());
    sidecar
        .tool(moon.read_only())
        .tool(weather.read_only())
        .tool(date.automatic(true))
        .serve_stdio()
        .await
}
