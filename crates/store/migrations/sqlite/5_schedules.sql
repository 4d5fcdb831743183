-- A row for each schedule that is saved, paused or due, wherever it is declared.
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    -- The JSON of one that a person saved. Those of config.json have none.
    spec TEXT,
    paused INTEGER NOT NULL DEFAULT 0,
    -- The expression and the zone that gave `due_at`.
    rhythm TEXT,
    due_at INTEGER
) STRICT;

CREATE TABLE schedule_runs (
    id TEXT PRIMARY KEY,
    schedule TEXT NOT NULL,
    -- Null for a run that a person started.
    due_at INTEGER,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    session TEXT UNIQUE REFERENCES sessions (id) ON DELETE CASCADE,
    prompt TEXT,
    autopilot INTEGER NOT NULL DEFAULT 0,
    -- Cleared when a person carries on in the session of a run that has ended.
    budget REAL,
    status TEXT NOT NULL,
    summary TEXT NOT NULL DEFAULT '',
    cost REAL NOT NULL DEFAULT 0,
    waiting_since INTEGER,
    -- The times that came while it was under way.
    skipped INTEGER NOT NULL DEFAULT 0,
    UNIQUE (schedule, due_at)
) STRICT;

CREATE UNIQUE INDEX one_run_at_a_time ON schedule_runs (schedule) WHERE ended_at IS NULL;

CREATE TABLE webhook_messages (
    id TEXT PRIMARY KEY,
    run TEXT REFERENCES schedule_runs (id) ON DELETE CASCADE,
    at INTEGER NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    -- Null once it has been delivered or given up.
    try_at INTEGER,
    error TEXT
) STRICT;
