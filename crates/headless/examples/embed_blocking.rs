// Run with a provider's key set: cargo run -p planck-headless --example embed_blocking

use planck_headless::agent::blocking_tool;
use planck_headless::{Error, NewSession, Planck, Workspace};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn main() -> Result<(), Error> {
    let load = blocking_tool("load", "Read this machine's load average.", |_: Nothing, _| {
        std::fs::read_to_string("/proc/loadavg")
    });
    let planck = Planck::builder(Workspace::open(".")?).tool(load).build_blocking()?;
    let session = planck.create_session(NewSession::default())?;
    println!("{}", session.ask("Is this machine busy?")?);
    Ok(())
}
