//! Gateways and clouds: a provider's headers, its key's command, its addresses and its certificate.

mod certificates;
mod clouds;
mod fake;
mod keys;

use crate::support::*;

/// A project whose only model is `model`, at the provider `p`.
fn with_provider(provider: Value, model: &str) -> Project {
    let project = Project::bare();
    project.configure(|config| {
        *config = json!({
            "embeddings": "off",
            "reflector": false,
            "titles": false,
            "permissions": {"bash": "allow"},
            "providers": {"p": provider},
            "models": [{"id": "m", "model": model, "provider": "p", "context_window": 200_000}],
        })
    });
    project
}

/// What `planck doctor` finds of the provider `p`.
async fn finding(project: &Project) -> Value {
    let checks: Vec<Value> =
        serde_json::from_str(&project.planck(&["doctor", "--json"]).await.stdout).unwrap();
    checks
        .iter()
        .find(|check| check["name"] == "p")
        .unwrap_or_else(|| panic!("{checks:#?}"))
        .clone()
}
