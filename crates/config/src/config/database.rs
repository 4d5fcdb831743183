//! `database_url`. No error here quotes any of it, since it may hold a password.

use std::str::FromStr;

use reqwest::Url;
use sqlx::postgres::PgConnectOptions;

use super::values::expand;
use super::variables::Environment;
use super::{Config, Layer};

const VARIABLE: &str = "PLANCK_DATABASE_URL";
const FORM: &str = "write it as postgres://user:password@host:5432/database, with any of \
    @ : / ? # % in the password percent-encoded";
/// The driver ignores unknown parameters, so a misspelt `sslmode` would go unnoticed.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

#[derive(Clone, PartialEq)]
pub struct DatabaseUrl(Url);

impl DatabaseUrl {
    fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|_| FORM)?;
        // An unencoded character has ended the password early, and the rest of it would be
        // displayed.
        let is_cut = url.path().contains('@') || url.fragment().is_some();
        if !matches!(url.scheme(), "postgres" | "postgresql") || !url.has_authority() || is_cut {
            return Err(FORM.to_owned());
        }
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            return Err(format!("after the `?` it takes only {}", PARAMETERS.join(", ")));
        }
        Ok(Self(url))
    }

    pub fn options(&self) -> Result<PgConnectOptions, String> {
        PgConnectOptions::from_str(self.0.as_str()).map_err(|_| {
            "database_url: check its `port`, and that `sslmode` is disable, allow, prefer, \
             require, verify-ca or verify-full"
                .to_owned()
        })
    }

    /// The values to mask: the whole URL, and its password both encoded and decoded.
    pub(super) fn secrets(&self) -> Vec<(String, String)> {
        let written = self.0.password().unwrap_or_default();
        // Decode the password as a query value, after escaping `+` and `&`, which are special
        // there.
        let mut form = self.0.clone();
        form.set_query(Some(&format!(
            "{}&password={}",
            self.0.query().unwrap_or_default(),
            written.replace('+', "%2B").replace('&', "%26")
        )));
        let meant = form.query_pairs().filter(|(name, _)| name == "password");
        let passwords = meant.map(|(_, password)| password.into_owned()).chain([written.into()]);
        let mut secrets: Vec<_> = passwords
            .filter(|password| !password.is_empty())
            .map(|password| ("DATABASE_PASSWORD".to_owned(), password))
            .collect();
        if !secrets.is_empty() {
            secrets.push((VARIABLE.to_owned(), self.0.to_string()));
        }
        secrets
    }
}

impl Config {
    /// A bad URL is an error: falling back to SQLite would split the workspace's sessions in two.
    pub(super) fn apply_database(
        &mut self,
        layers: &[Layer<'_>; 3],
        environment: &Environment,
    ) -> Result<(), String> {
        let [global, project, host] = layers;
        if !project.trusted && project.file.database_url.is_some() {
            self.withheld.push("database_url".to_owned());
        }
        let variable = |name: &str| environment.for_setting(name);
        let of_layer = |layer: &Layer<'_>| {
            let text = layer.file.database_url.as_deref().filter(|_| layer.trusted)?.trim();
            let url = (!text.is_empty()).then(|| DatabaseUrl::parse(&expand(text, variable)?));
            let error_at =
                |problem| layer.error_at("database_url", &format!("database_url: {problem}"));
            Some(url.transpose().map_err(error_at))
        };
        let of_environment = || {
            let url = DatabaseUrl::parse(&variable(VARIABLE)?);
            Some(url.map(Some).map_err(|problem| format!("{VARIABLE}: {problem}")))
        };
        let chosen = of_layer(host).or_else(of_environment);
        let chosen = chosen.or_else(|| of_layer(project)).or_else(|| of_layer(global));
        self.database_url = chosen.transpose()?.flatten();
        Ok(())
    }
}
