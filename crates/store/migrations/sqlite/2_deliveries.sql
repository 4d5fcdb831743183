-- How far each persistence hook has been given the log.
CREATE TABLE deliveries (
    hook TEXT PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- No real session. It owns the log's rows of kind 'purged', whose body is an erased session's id.
-- Such a row is added before the others are deleted, so that no `seq` is ever used twice.
INSERT INTO sessions (key, id, team, closed, created_at) VALUES (0, '', '', 1, 0);
