CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    spec TEXT,
    paused BOOLEAN NOT NULL DEFAULT FALSE,
    rhythm TEXT,
    due_at BIGINT
);

CREATE TABLE schedule_runs (
    id TEXT PRIMARY KEY,
    schedule TEXT NOT NULL,
    due_at BIGINT,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    session TEXT UNIQUE REFERENCES sessions (id) ON DELETE CASCADE,
    prompt TEXT,
    autopilot BOOLEAN NOT NULL DEFAULT FALSE,
    budget DOUBLE PRECISION,
    status TEXT NOT NULL,
    summary TEXT NOT NULL DEFAULT '',
    cost DOUBLE PRECISION NOT NULL DEFAULT 0,
    waiting_since BIGINT,
    skipped BIGINT NOT NULL DEFAULT 0,
    UNIQUE (schedule, due_at)
);

CREATE UNIQUE INDEX one_run_at_a_time ON schedule_runs (schedule) WHERE ended_at IS NULL;

CREATE TABLE webhook_messages (
    id TEXT PRIMARY KEY,
    run TEXT REFERENCES schedule_runs (id) ON DELETE CASCADE,
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    tries BIGINT NOT NULL DEFAULT 0,
    try_at BIGINT,
    error TEXT
);
