//! The command line.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use planck_headless::ai::Effort;
use reqwest::Url;

/// A self-hosted harness for teams of small AI agents. With no command, it serves.
#[derive(Parser)]
#[command(name = "planck", version)]
pub struct Cli {
    /// The project's folder
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    pub workspace: PathBuf,
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub serve: Serve,
}

#[derive(Subcommand)]
pub enum Action {
    /// Serve the web page and the API
    Serve(Serve),
    /// Give a team one prompt, and print its answer
    Run(Run),
    /// Check the configuration, models, batteries and confinement, and name each fix
    Doctor(crate::doctor::Command),
    /// Show the teams, skills and commands that agents have proposed, or decide on them
    Proposals {
        #[command(subcommand)]
        decision: Option<crate::proposals::Decision>,
    },
    /// Show what autopilot has landed, or bring that into your branch
    Autopilot {
        #[command(subcommand)]
        command: Option<crate::autopilot::Command>,
    },
    /// List the work that waits for you, and accept it, reject it or send it back
    Review(crate::review::Command),
    /// Catch up with the forge, and show its pull requests and the issues that wait for you
    Forge {
        #[command(subcommand)]
        command: Option<crate::forge::Command>,
    },
    /// Print the link that logs a browser in
    LoginLink,
    /// Print a key that opens one route of the server, and nothing else
    Key { route: crate::http::Scope },
    /// Accept this project's configuration, keys and sidecars as they are now
    Trust,
    /// Give a restored or copied project the sessions, board, schedules and secrets that it had
    Adopt {
        /// Where the project was [default: where it is]
        #[arg(value_name = "OLD_PATH")]
        from: Option<PathBuf>,
        /// Succeed also if it has them already, or if there are none
        #[arg(long)]
        if_needed: bool,
    },
    #[command(flatten)]
    Secrets(crate::secrets::Command),
    /// List, add, import or export the tasks on the board
    Board(crate::board::Command),
    /// Take back a session's last prompt, with its changes to files
    Undo(crate::undo::Command),
    /// List, add, run or remove schedules
    Schedule(crate::schedules::Command),
    /// Copy the store to PostgreSQL
    Database(crate::database::Command),
    /// Serve the teams and the batteries to another agent, over MCP on standard input and output.
    /// With a command: list the MCP servers that Planck uses, or sign in to one
    Mcp(crate::mcp::Command),
    /// Serve the file and shell tools over MCP on standard input and output
    Workbench,
    /// Serve search, fetch, documents, memory and the board over MCP on standard input and output
    Sidecar(Sidecar),
    /// Do the work of one of the Compose stack's containers
    #[command(subcommand)]
    Stack(crate::stack::Command),
    /// Do the work of one of the sidecar's child processes
    #[command(hide = true)]
    SidecarHelper {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(Args)]
pub struct Sidecar {
    /// Serve over HTTP instead, to clients that send the token in PLANCK_SIDECAR_TOKEN
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
}

#[derive(Args, PartialEq)]
pub struct Serve {
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 4000)]
    pub port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub ip: IpAddr,
    /// Also accept requests for this address, from a phone or through a reverse proxy
    #[arg(long, value_name = "URL", value_parser = public_url)]
    pub public_url: Option<Url>,
    /// Ask for no key (on loopback only)
    #[arg(long, conflicts_with = "public_url")]
    pub no_auth: bool,
    /// Grant every tool approval
    #[arg(long)]
    pub yes: bool,
    #[command(flatten)]
    pub grace: crate::stop::Grace,
}

#[derive(Args)]
pub struct Run {
    /// The team's alias
    #[arg(long, conflicts_with = "session")]
    pub team: Option<String>,
    /// The model of the agents that name none
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the agents that name no effort think: off, low, medium, high or max
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<Effort>,
    /// Go on with this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Print one event a line, as JSON
    #[arg(long)]
    pub json: bool,
    /// Grant every tool approval
    #[arg(long)]
    pub yes: bool,
    /// Have the team work the board until nothing is ready, and print a report
    #[arg(long)]
    pub autopilot: bool,
    /// Stop autopilot once the run has spent this much
    #[arg(long, value_name = "DOLLARS", requires = "autopilot")]
    pub budget_usd: Option<f64>,
    /// Stop autopilot at this time, such as 07:00, 6h or 2030-01-31T07:00:00+01:00
    #[arg(long, value_name = "WHEN", requires = "autopilot")]
    pub deadline: Option<String>,
    /// What to ask. Piped input is added to it; a last word `-` waits for that however long
    #[arg(required_unless_present = "autopilot")]
    pub prompt: Vec<String>,
}

impl Cli {
    /// Whether options of `serve` come before a subcommand, where they would be silently ignored.
    pub fn has_misplaced_options(&self) -> bool {
        self.action.is_some() && self.serve != Self::parse_from(["planck"]).serve
    }
}

fn public_url(text: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
    Url::parse(text)
        .ok()
        .filter(is_origin)
        .ok_or("give an address with no path, such as https://planck.example.org")
}
