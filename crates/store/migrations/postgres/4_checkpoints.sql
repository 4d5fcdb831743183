-- What a stretch of work on a prompt changed. The files' contents are in the state folder.
CREATE TABLE checkpoints (
    session BIGINT NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
    -- The prompt's `seq` in the log.
    prompt BIGINT NOT NULL,
    -- In nanoseconds, like the times of files.
    at BIGINT NOT NULL,
    changes TEXT NOT NULL,
    problem TEXT,
    PRIMARY KEY (session, prompt, at)
);

-- Prompts that have been taken back. The log's rows that went with one have
-- the kind 'message undone N' or 'context undone N', where N is its `prompt`.
CREATE TABLE undos (
    session BIGINT NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
    prompt BIGINT NOT NULL,
    -- Orders a session's undos: the `seq` of its latest 'team' row, of which every undo adds one.
    place BIGINT NOT NULL,
    at BIGINT NOT NULL,
    -- 'undone', or until the files have followed the messages, 'undoing' or 'redoing'.
    stage TEXT NOT NULL,
    -- The agents that had joined since the prompt.
    newcomers TEXT NOT NULL,
    -- What this stage does to the files.
    changes TEXT NOT NULL,
    PRIMARY KEY (session, prompt)
);
