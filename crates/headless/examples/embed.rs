// Run with a provider's key set: cargo run -p planck-headless --example embed

use planck_headless::agent::{EventKind, ToolOutput, tool};
use planck_headless::{Error, NewSession, Planck, Workspace};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Part {
    /// As printed on the label.
    number: String,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let stock = tool("stock", "Count a part in the warehouse.", async |part: Part, _| {
        ToolOutput::text(if part.number == "A-7" { "12" } else { "0" })
    });
    let planck = Planck::builder(Workspace::open(".")?)
        .config(serde_json::json!({"budget": {"session_usd": 0.5}}))
        .tool(stock)
        .instructions("Answer in one sentence.")
        .on_event(|_, event| {
            if let EventKind::ToolStart { name, args, .. } = &event.kind {
                eprintln!("{name} {args}");
            }
        })
        .build()
        .await?;
    let session = planck.create_session(NewSession::default()).await?;
    println!("{}", session.ask("How many of part A-7 are left?").await?);
    planck.shutdown().await;
    Ok(())
}
