CREATE TABLE deliveries (
    hook TEXT PRIMARY KEY,
    seq BIGINT NOT NULL
);

INSERT INTO sessions (key, id, team, closed, created_at) VALUES (0, '', '', TRUE, 0);

-- A row can be committed after one with a higher `seq`, and a reader that had gone past it would
-- never see it. So writers share a lock from before they draw a number until they commit.
CREATE FUNCTION begin_append() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(tg_relid::integer, 0);
    RETURN NULL;
END $$;

CREATE TRIGGER begin_append BEFORE INSERT ON log EXECUTE FUNCTION begin_append();

-- No row will yet appear at or below this `seq`. New writers wait behind it, hence the time limit.
CREATE FUNCTION settled_seq() RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('log'::regclass::oid::integer, 0);
    RETURN (SELECT coalesce(max(seq), 0) FROM log);
END $$;
