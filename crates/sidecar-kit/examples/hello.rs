use planck_sidecar_kit::{Sidecar, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greeting {
    /// Whom to greet
    name: String,
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let greet = Tool::new("greet", "Greet someone.", async |Greeting { name }, call| {
        format!("Hello {name}, says {}.", call.agent)
    });
    Sidecar::new("hello").tool(greet).serve_stdio().await
}
