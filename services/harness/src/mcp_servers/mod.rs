//! `planck mcp list`, `login` and `logout`: the MCP servers that Planck uses.

mod login;

use planck_headless::Workspace;
use planck_headless::unstable::{Backend, McpServer, McpServerState, McpServers};

use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the MCP servers that you have added, and show how each stands
    List,
    /// Sign in to one of them
    Login {
        /// Its name in the configuration
        name: String,
        /// Only print the link
        #[arg(long)]
        no_browser: bool,
    },
    /// Sign out of one of them
    Logout {
        /// Its name in the configuration
        name: String,
    },
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let planck = Backend::open(crate::builder(workspace, false)?).await?;
        let servers = planck.mcp_servers();
        let done = match self {
            Self::List => list(&servers).await,
            Self::Login { name, no_browser } => {
                match login::login(&planck, &name, !no_browser).await {
                    Ok(()) => print(&servers.start(Some(&name)).await),
                    failed => failed,
                }
            }
            Self::Logout { name } => logout(&servers, &name).await,
        };
        planck.shutdown().await;
        done
    }
}

async fn list(servers: &McpServers) -> anyhow::Result<()> {
    match &*servers.start(None).await {
        [] => terminal::println("No MCP servers. Add one under `mcpServers` in config.json."),
        all => print(all),
    }
}

async fn logout(servers: &McpServers, name: &str) -> anyhow::Result<()> {
    servers.sign_out(name).await?.iter().for_each(|warning| terminal::eprintln(warning));
    terminal::println(&format!("Signed out of {name}."))
}

fn print(servers: &[McpServer]) -> anyhow::Result<()> {
    servers.iter().try_for_each(|server| {
        let problems: String = server.problems.iter().map(|it| format!("\n  {it}")).collect();
        let (name, summary) = (&server.name, server.summary());
        terminal::println(&format!("{name}: {summary} ({}){problems}", details(server)))
    })
}

/// Where it runs, and how many tools it has.
pub fn details(server: &McpServer) -> String {
    let place = server.origin.as_deref().unwrap_or("a program");
    match (server.state, server.tools) {
        (McpServerState::Ready, 1) => format!("{place}, 1 tool"),
        (McpServerState::Ready, count) => format!("{place}, {count} tools"),
        _ => place.to_owned(),
    }
}
