-- A store as written at schema version 1. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE daily_spend (
    day INTEGER PRIMARY KEY,
    usd REAL NOT NULL
) STRICT;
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
INSERT INTO "log" VALUES(1,1,1798208271464,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"joined":{"type":"orchestrator","name":"orchestrator","description":"","system_prompt":"You are a careful, capable assistant at work in the user''s project. Look before you change anything, make the smallest change that does the job, and check it. Make independent tool calls together. Answer briefly, and say what you did not do or could not verify.\n","tools":["read","write","edit","bash","grep","glob","subagent","todo","compress","ask_user"],"may_grant":null,"skills":[],"model":{"provider":null,"model_id":null,"params":{}},"plan_approval":false,"kind":"member"}}}');
INSERT INTO "log" VALUES(2,1,1798208271512,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"queued":{"id":1,"source":"person","words":{"from":null,"heading":null,"text":"How do we rotate the passwords?","is_task":true},"quiet":false}}}');
INSERT INTO "log" VALUES(3,1,1798208271512,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"turn_started":{"duty":null,"command":null}}}');
INSERT INTO "log" VALUES(4,1,1798208271512,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"dequeued":[1]}}');
INSERT INTO "log" VALUES(5,1,1798208271512,'message','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"input":{"from":null,"heading":null,"text":"How do we rotate the passwords?","is_task":true}}}');
INSERT INTO "log" VALUES(6,1,1798208271512,'events',NULL,1,NULL,'{"event":"turn_start","agent_id":"1f37d035ad68"}');
INSERT INTO "log" VALUES(7,1,1798208271596,'context','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"prefix":{"origin":"openai:openai/chat","system":"You are a careful, capable assistant at work in the user''s project. Look before you change anything, make the smallest change that does the job, and check it. Make independent tool calls together. Answer briefly, and say what you did not do or could not verify.\n\nThe workspace, where relative paths start, is /project","tools":[{"name":"bash","description":"Run a command in a fresh shell with no input. Returns stdout+stderr.","parameters":{"type":"object","properties":{"command":{"type":"string"},"cwd":{"type":"string","description":"Default: the workspace"},"timeout":{"type":"integer","description":"Milliseconds. Default: 120000"},"background":{"type":"boolean","description":"Return now; get a notice when it ends"}},"required":["command"]}}]}}}');
INSERT INTO "log" VALUES(8,1,1798208271596,'context','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"known":null}}');
INSERT INTO "log" VALUES(9,1,1798208272059,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"spent":{"model":"openai:openai/chat","usage":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"purpose":null}}}');
INSERT INTO "log" VALUES(10,1,1798208272059,'message','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"reply":{"origin":"openai:openai/chat","blocks":[{"tool_call":{"call":{"id":"c2","name":"bash","arguments":{"command":"echo vault rotate"}}}}],"stop":"end","usage":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0}}}}');
INSERT INTO "log" VALUES(11,1,1798208272059,'events',NULL,4,NULL,'{"event":"retry","attempt":1,"wait_ms":434,"reason":"openai: cannot reach http://127.0.0.1:18080/v1: Connection refused (os error 111)","agent_id":"1f37d035ad68"}
{"event":"usage_delta","delta":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"total":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"agent_id":"1f37d035ad68"}
{"event":"tool_start","id":"c2","name":"bash","args":{"command":"echo vault rotate"},"agent_id":"1f37d035ad68"}');
INSERT INTO "log" VALUES(12,1,1798208272090,'message','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"result":{"name":"bash","result":{"call_id":"c2","content":[{"text":"vault rotate\n"}],"is_error":false}}}}');
INSERT INTO "log" VALUES(13,1,1798208272090,'events',NULL,5,NULL,'{"event":"tool_end","id":"c2","name":"bash","result":"vault rotate\n","error":false,"agent_id":"1f37d035ad68"}');
INSERT INTO "log" VALUES(14,1,1798208272122,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":{"spent":{"model":"openai:openai/chat","usage":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"purpose":null}}}');
INSERT INTO "log" VALUES(15,1,1798208272122,'message','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","entry":{"reply":{"origin":"openai:openai/chat","blocks":[{"text":{"text":"It said: vault rotate\n"}}],"stop":"end","usage":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0}}}}');
INSERT INTO "log" VALUES(16,1,1798208272122,'events',NULL,7,NULL,'{"event":"text_delta","text":"It said: vault rotate\n","agent_id":"1f37d035ad68"}
{"event":"usage_delta","delta":{"input_tokens":1500,"output_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"total":{"input_tokens":3000,"output_tokens":20,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"agent_id":"1f37d035ad68"}');
INSERT INTO "log" VALUES(17,1,1798208272127,'team','1f37d035ad68',NULL,NULL,'{"agent":"1f37d035ad68","team":"turn_ended"}');
INSERT INTO "log" VALUES(18,1,1798208272127,'events',NULL,9,NULL,'{"event":"turn_end","outcome":"done","text":"It said: vault rotate\n","agent_id":"1f37d035ad68"}
{"event":"idle","agent_id":"1f37d035ad68"}');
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
INSERT INTO "sessions" VALUES(1,'851d61307a09d210','How do we rotate the passwords?','default',0,1798208271463,1,1);
CREATE TABLE skill_loads (
    team TEXT NOT NULL,
    agent TEXT NOT NULL,
    skill TEXT NOT NULL,
    weight REAL NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (team, agent, skill)
) STRICT, WITHOUT ROWID;
CREATE INDEX unfinished_sessions ON sessions (key) WHERE unfinished;
CREATE INDEX log_by_kind ON log (session, kind, last_event);
CREATE TRIGGER count_spend AFTER INSERT ON log WHEN new.cost > 0 BEGIN
    INSERT INTO daily_spend VALUES (new.at / 86400000, new.cost)
    ON CONFLICT (day) DO UPDATE SET usd = usd + excluded.usd;
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sessions',1);
COMMIT;
PRAGMA user_version = 1;
