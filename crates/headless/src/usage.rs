//! What has been spent, by day, team, agent and model.
