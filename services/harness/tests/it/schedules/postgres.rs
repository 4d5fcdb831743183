//! The same on PostgreSQL.

use super::{clock, managing, runs, webhook};
use crate::postgres::Cluster;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_second_harness_takes_over() {
    let cluster = Cluster::start().await;
    clock::take_over(&cluster.url()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_budget_holds() {
    let cluster = Cluster::start().await;
    runs::spend_the_budget(&cluster.url()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_api_keeps_schedules() {
    let cluster = Cluster::start().await;
    managing::use_the_api(&cluster.url()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_webhook_is_told() {
    let cluster = Cluster::start().await;
    webhook::hear_of_everything(&cluster.url()).await;
}
