//! The almanac as a sidecar of a real harness, with a scripted model that also plays Open-Meteo.

#![allow(clippy::unwrap_used)]

use planck_headless::{NewSession, Planck, Workspace};
use scripted_model::{ScriptedModel, calls, says};
use serde_json::json;
use tempfile::TempDir;

async fn harness(model: &ScriptedModel) -> (Planck, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("work")).unwrap();
    let workspace = Workspace::with_home(folder.path().join("work"), folder.path()).unwrap();
    let program =
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/almanac");
    assert!(program.exists(), "build it with `cargo build --example almanac`");
    let env = json!({"OPEN_METEO_URL": model.url(), "NO_PROXY": "*"});
    let config = json!({
        "default_model": "scripted",
        "providers": {"local": {"type": "anthropic", "base_url": model.url(), "has_api_key": false}},
        "models": [{"id": "scripted", "model": "scripted", "provider": "local"}],
        "sidecars": {"almanac": {"command": program, "env": env}},
    });
    (Planck::builder(workspace).config(config).build().await.unwrap(), folder)
}

async fn ask(planck: &Planck) {
    planck.create_session(NewSession::default()).await.unwrap().ask("Go.").await.unwrap();
}

#[tokio::test]
async fn eclipses_fall_on_new_and_full_moons() {
    let eclipses = [
        ("1919-05-29", "new moon, 0%"),
        ("1999-08-11", "new moon, 0%"),
        ("2018-07-27", "full moon, 100%"),
        ("2024-04-08", "new moon, 0%"),
        ("2025-03-14", "full moon, 100%"),
    ];
    let asked =
        eclipses.iter().fold(calls("moon", json!({"date": "31/12/2030"})), |reply, (date, _)| {
            reply.and_calls("moon", json!({"date": date}))
        });
    let model = ScriptedModel::sequence([asked, says("ok")]).await;
    let (planck, _folder) = harness(&model).await;
    ask(&planck).await;
    let request = model.requests().pop().unwrap();
    assert!(request.system.contains("Today is 2"), "{}", request.system);
    assert!(request.mentions("Give `date` as year-month-day"));
    for (date, phase) in eclipses {
        assert!(request.mentions(&format!("{date}: {phase}")), "{:?}", request.results());
    }
    assert!(
        request.mentions("2024-04-15: first quarter\n2024-04-23: full moon"),
        "{:?}",
        request.results()
    );
    planck.shutdown().await;
}

#[tokio::test]
async fn the_weather_reaches_the_model_and_the_widget_as_text() {
    let asked =
        calls("weather", json!({"place": "Zürich"})).and_calls("weather", json!({"place": "a&b"}));
    let model = ScriptedModel::sequence([asked, says("ok")]).await;
    let place = json!({"name": "<b>Zürich</b>", "country": "Switzerland", "latitude": 47.5, "longitude": 8.5});
    model.route("/v1/search?name=Z%C3%BCrich&count=1", json!({"results": [place]}));
    model.route("/v1/search?name=a%26b&count=1", json!({"generationtime_ms": 0.5}));
    model.route(
        "/v1/forecast?latitude=47.5&longitude=8.5&current=temperature_2m%2Cweather_code\
         &daily=weather_code%2Ctemperature_2m_min%2Ctemperature_2m_max&timezone=auto&forecast_days=3",
        json!({
            "current": {"temperature_2m": -1.5, "weather_code": 73},
            "daily": {"time": ["2030-01-01"], "weather_code": [3], "temperature_2m_min": [-4], "temperature_2m_max": [0.5]},
        }),
    );
    let (planck, _folder) = harness(&model).await;
    ask(&planck).await;
    let request = model.requests().pop().unwrap();
    assert!(
        request.mentions("Switzerland: snow, -1.5 °C now.\n2030-01-01: overcast, -4 to 0.5 °C"),
        "{:?}",
        request.results()
    );
    assert!(request.mentions("No place is called `a&b`"));
    let widget = planck.widget("almanac", "ui://widgets/almanac").await.unwrap();
    assert!(widget.html().await.unwrap().contains("&lt;b&gt;Zürich&lt;/b&gt;, Switzerland"));
    planck.shutdown().await;
}
