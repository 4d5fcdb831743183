//! The store on PostgreSQL. Each test starts a server of its own.

mod cluster;
mod contract;
mod copy;
mod failures;
mod setup;
mod sharing;

pub use cluster::Cluster;
use cluster::PASSWORD;

use crate::support::*;

const VARIABLE: &str = "PLANCK_DATABASE_URL";

async fn project_on_postgres(model: &ScriptedModel) -> (Project, Cluster) {
    let cluster = Cluster::start().await;
    (Project::new(model).with_env(VARIABLE, &cluster.url()), cluster)
}

async fn serve_with(project: &Project, url: &str) -> Server {
    let mut command = project.command(&["serve", "--port", "0"]);
    command.env(VARIABLE, url);
    Server::start(command).await
}

/// Answers each prompt with its text.
async fn echo() -> ScriptedModel {
    ScriptedModel::serve(|request| says(&format!("Re: {}", request.last_user()))).await
}
