-- The table of ../sqlite/6_usage.sql, which says what its columns mean.
CREATE TABLE usage (
    day BIGINT NOT NULL,
    team TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    requests BIGINT NOT NULL,
    costless BIGINT NOT NULL,
    input_tokens DOUBLE PRECISION NOT NULL,
    output_tokens DOUBLE PRECISION NOT NULL,
    cached_tokens DOUBLE PRECISION NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, team, agent, model, purpose)
);

DROP TRIGGER count_spend ON log;
DROP FUNCTION count_spend;
DROP TABLE daily_spend;

CREATE FUNCTION count_usage() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- jsonb refuses NUL, and an index a long text. A model can put either in a model's name.
    spent jsonb := replace(new.body, '\u0000', '\ufffd')::jsonb #> '{team,spent}';
BEGIN
    INSERT INTO usage VALUES (
        new.at / 86400000,
        coalesce((SELECT team FROM sessions WHERE key = new.session), ''),
        coalesce(spent ->> 'by', ''),
        left(spent ->> 'model', 200),
        coalesce(spent ->> 'purpose', 'reply'),
        1,
        (new.cost = 0)::int,
        (spent #>> '{usage,input_tokens}')::float8,
        (spent #>> '{usage,output_tokens}')::float8,
        (spent #>> '{usage,cached_tokens}')::float8,
        new.cost
    ) ON CONFLICT (day, team, agent, model, purpose) DO UPDATE SET
        requests = usage.requests + 1,
        costless = usage.costless + excluded.costless,
        input_tokens = usage.input_tokens + excluded.input_tokens,
        output_tokens = usage.output_tokens + excluded.output_tokens,
        cached_tokens = usage.cached_tokens + excluded.cached_tokens,
        cost = usage.cost + excluded.cost;
    RETURN NULL;
END $$;

CREATE TRIGGER count_usage AFTER INSERT ON log
FOR EACH ROW WHEN (new.cost IS NOT NULL) EXECUTE FUNCTION count_usage();
