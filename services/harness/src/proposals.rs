//! `planck proposals`.

use clap::Subcommand;
use planck_headless::Workspace;
use planck_headless::unstable::Proposal;

use crate::terminal::println;

#[derive(Subcommand)]
pub enum Decision {
    /// Write the files of these proposals
    Accept {
        #[arg(required = true)]
        id: Vec<String>,
    },
    /// Drop these proposals
    Reject {
        #[arg(required = true)]
        id: Vec<String>,
    },
}

pub fn run(workspace: &Workspace, decision: Option<Decision>) -> anyhow::Result<()> {
    match decision {
        None => list(&workspace.proposals()),
        Some(Decision::Accept { id }) => id.iter().try_for_each(|id| {
            workspace.accept_proposal(id)?;
            println(&format!("Accepted {id}."))
        }),
        Some(Decision::Reject { id }) => id.iter().try_for_each(|id| {
            workspace.reject_proposal(id)?;
            println(&format!("Rejected {id}."))
        }),
    }
}

fn list(proposals: &[Proposal]) -> anyhow::Result<()> {
    for Proposal { id, agent, created_at, diff, .. } in proposals {
        println(&format!("Proposal {id}, from {agent} at {created_at}\n{diff}"))?;
    }
    println(match proposals {
        [] => "No proposal is waiting.",
        _ => "Decide with `planck proposals accept ID` or `planck proposals reject ID`.",
    })
}
