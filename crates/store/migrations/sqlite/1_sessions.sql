CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    team TEXT NOT NULL,
    closed INTEGER NOT NULL DEFAULT 0,
    -- Milliseconds since the Unix epoch, like every time here.
    created_at INTEGER NOT NULL,
    -- Set while a process works in it, and so still set if that process died.
    unfinished INTEGER NOT NULL DEFAULT 0,
    -- The first event id of its latest owner.
    first_event INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX unfinished_sessions ON sessions (key) WHERE unfinished;

-- Records and events share a table so that one INSERT stores a step whole.
CREATE TABLE log (
    seq INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
    at INTEGER NOT NULL,
    -- 'team', 'message' or 'context' for a record; 'events' for a run of events.
    kind TEXT NOT NULL,
    agent TEXT,
    last_event INTEGER,
    cost REAL,
    body TEXT NOT NULL
) STRICT;

CREATE INDEX log_by_kind ON log (session, kind, last_event);

-- Kept apart from the log, so that erasing a session does not give its money back.
CREATE TABLE daily_spend (
    day INTEGER PRIMARY KEY,
    usd REAL NOT NULL
) STRICT;

CREATE TRIGGER count_spend AFTER INSERT ON log WHEN new.cost > 0 BEGIN
    INSERT INTO daily_spend VALUES (new.at / 86400000, new.cost)
    ON CONFLICT (day) DO UPDATE SET usd = usd + excluded.usd;
END;

-- `weight` counts loads as of `at`, older ones for less.
CREATE TABLE skill_loads (
    team TEXT NOT NULL,
    agent TEXT NOT NULL,
    skill TEXT NOT NULL,
    weight REAL NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (team, agent, skill)
) STRICT, WITHOUT ROWID;
