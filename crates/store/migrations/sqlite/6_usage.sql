-- Takes the place of `daily_spend`: the budget and the usage page read the same rows, and a reply
-- still costs one write. It is apart from the log, so that erasing a session gives no money back.
CREATE TABLE usage (
    -- Since the Unix epoch, in UTC.
    day INTEGER NOT NULL,
    -- The texts are empty where they are not known.
    team TEXT NOT NULL,
    agent TEXT NOT NULL,
    -- As `protocol:provider/name`, cut to 200 characters.
    model TEXT NOT NULL,
    -- 'reply' for an agent's own.
    purpose TEXT NOT NULL,
    requests INTEGER NOT NULL,
    -- The requests whose cost was zero.
    costless INTEGER NOT NULL,
    -- Providers report these, and a sum of integers could overflow and fail the write.
    input_tokens REAL NOT NULL,
    output_tokens REAL NOT NULL,
    cached_tokens REAL NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (day, team, agent, model, purpose)
) STRICT, WITHOUT ROWID;

-- Earlier records do not name their agent.
CREATE TEMP TABLE agent_names (id TEXT PRIMARY KEY, name TEXT);

INSERT OR REPLACE INTO agent_names
SELECT agent, iif(body ->> '$.team.joined.kind' = 'subagent', 'subagent', body ->> '$.team.joined.name')
FROM log WHERE kind = 'team' AND instr(body, '"team":{"joined":');

INSERT INTO usage
SELECT at / 86400000, team, coalesce(agent_names.name, ''),
    substr(body ->> '$.team.spent.model', 1, 200),
    coalesce(body ->> '$.team.spent.purpose', 'reply'), count(*), sum(cost IS NULL),
    total(body ->> '$.team.spent.usage.input_tokens'),
    total(body ->> '$.team.spent.usage.output_tokens'),
    total(body ->> '$.team.spent.usage.cached_tokens'), total(cost)
FROM log JOIN sessions ON key = session LEFT JOIN agent_names ON agent_names.id = agent
WHERE kind = 'team' AND instr(body, '"team":{"spent":')
GROUP BY 1, 2, 3, 4, 5;

-- Of sessions that were erased, only the day's money is left.
INSERT INTO usage
SELECT day, '', '', '', '', 0, 0, 0, 0, 0, rest
FROM (SELECT day, usd - (SELECT total(cost) FROM usage WHERE day = old.day) AS rest FROM daily_spend AS old)
WHERE rest > 1e-9;

DROP TABLE agent_names;
DROP TRIGGER count_spend;
DROP TABLE daily_spend;

-- From this version on, `log.cost` is set, if only to zero, in each record of a model's use, and is
-- null in a copy of one.
CREATE TRIGGER count_usage AFTER INSERT ON log WHEN new.cost IS NOT NULL BEGIN
    INSERT INTO usage VALUES (
        new.at / 86400000,
        coalesce((SELECT team FROM sessions WHERE key = new.session), ''),
        coalesce(new.body ->> '$.team.spent.by', ''),
        substr(new.body ->> '$.team.spent.model', 1, 200),
        coalesce(new.body ->> '$.team.spent.purpose', 'reply'),
        1,
        new.cost = 0,
        new.body ->> '$.team.spent.usage.input_tokens',
        new.body ->> '$.team.spent.usage.output_tokens',
        new.body ->> '$.team.spent.usage.cached_tokens',
        new.cost
    ) ON CONFLICT DO UPDATE SET
        requests = requests + 1,
        costless = costless + excluded.costless,
        input_tokens = input_tokens + excluded.input_tokens,
        output_tokens = output_tokens + excluded.output_tokens,
        cached_tokens = cached_tokens + excluded.cached_tokens,
        cost = cost + excluded.cost;
END;
