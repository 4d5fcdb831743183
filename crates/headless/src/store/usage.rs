//! Spend by day, team, agent and model.
