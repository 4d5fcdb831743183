//! Schedules, housekeeping and the webhook.
