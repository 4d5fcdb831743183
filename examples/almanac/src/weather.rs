//! The weather, from Open-Meteo, which needs no key.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
struct Places {
    #[serde(default)]
    results: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    name: String,
    country: Option<String>,
    latitude: f64,
    longitude: f64,
}

#[derive(Deserialize)]
struct Forecast {
    current: Now,
    daily: Days,
}

#[derive(Deserialize)]
struct Now {
    temperature_2m: f64,
    weather_code: u8,
}

#[derive(Deserialize)]
struct Days {
    time: Vec<String>,
    weather_code: Vec<u8>,
    temperature_2m_min: Vec<f64>,
    temperature_2m_max: Vec<f64>,
}

pub async fn report(name: &str) -> Result<String, String> {
    let places: Places =
        get("geocoding-api", "search", &[("name", name.trim()), ("count", "1")]).await?;
    let Some(Place { name, country, latitude, longitude }) = places.results.into_iter().next()
    else {
        return Err(format!("No place is called `{name}`. Try the town's name alone."));
    };
    let (latitude, longitude) = (latitude.to_string(), longitude.to_string());
    let query = [
        ("latitude", latitude.as_str()),
        ("longitude", &longitude),
        ("current", "temperature_2m,weather_code"),
        ("daily", "weather_code,temperature_2m_min,temperature_2m_max"),
        ("timezone", "auto"),
        ("forecast_days", "3"),
    ];
    let Forecast { current, daily } = get("api", "forecast", &query).await?;
    let place = country.map_or(name.clone(), |country| format!("{name}, {country}"));
    let mut report =
        format!("{place}: {}, {} °C now.", sky(current.weather_code), current.temperature_2m);
    let ranges = daily.temperature_2m_min.iter().zip(&daily.temperature_2m_max);
    for ((day, code), (low, high)) in daily.time.iter().zip(daily.weather_code).zip(ranges) {
        report += &format!("\n{day}: {}, {low} to {high} °C", sky(code));
    }
    // Its licence, CC BY 4.0, asks for the credit.
    Ok(report + "\nWeather data by Open-Meteo.com")
}

/// `OPEN_METEO_URL` names a server to use in place of both of Open-Meteo's.
async fn get<T: DeserializeOwned>(
    host: &str,
    route: &str,
    query: &[(&str, &str)],
) -> Result<T, String> {
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let server =
        std::env::var("OPEN_METEO_URL").unwrap_or(format!("https://{host}.open-meteo.com"));
    let asking = async {
        let client = reqwest::Client::builder().timeout(Duration::from_secs(15)).build()?;
        let request = client.get(format!("{}/v1/{route}", server.trim_end_matches('/')));
        request.query(query).send().await?.error_for_status()?.json().await
    };
    asking.await.map_err(|error| format!("Open-Meteo gave no weather: {}.", error.without_url()))
}

/// WMO's weather codes.
fn sky(code: u8) -> &'static str {
    match code {
        0 | 1 => "clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 | 48 => "fog",
        51..=57 => "drizzle",
        61..=67 | 80..=82 => "rain",
        71..=77 | 85 | 86 => "snow",
        95..=99 => "thunderstorms",
        _ => "unsettled",
    }
}
