-- A store as written at schema version 2. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE daily_spend (
    day INTEGER PRIMARY KEY,
    usd REAL NOT NULL
) STRICT;
CREATE TABLE deliveries (
    hook TEXT PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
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
INSERT INTO "log" VALUES(1,1,1798218943908,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"joined":{"type":"orchestrator","name":"orchestrator","description":"","system_prompt":"You are a careful, capable assistant at work in the user''s project. Look before you change anything, make the smallest change that does the job, and check it. Make independent tool calls together. Answer briefly, and say what you did not do or could not verify.\n","tools":["read","write","edit","bash","grep","glob","subagent","todo","compress","ask_user"],"may_grant":null,"skills":[],"model":{"provider":null,"model_id":null,"params":{}},"plan_approval":false,"kind":"member"}}}');
INSERT INTO "log" VALUES(2,1,1798218943919,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"queued":{"id":1,"source":"person","words":{"from":null,"heading":null,"text":"How do we rotate the passwords?","is_task":true},"quiet":false}}}');
INSERT INTO "log" VALUES(3,1,1798218943919,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"turn_started":{"duty":null,"command":null}}}');
INSERT INTO "log" VALUES(4,1,1798218943919,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"dequeued":[1]}}');
INSERT INTO "log" VALUES(5,1,1798218943919,'message','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"input":{"from":null,"heading":null,"text":"How do we rotate the passwords?","is_task":true}}}');
INSERT INTO "log" VALUES(6,1,1798218943919,'events',NULL,1,NULL,'{"event":"turn_start","agent_id":"18dd66bb7f04"}');
INSERT INTO "log" VALUES(7,1,1798218943983,'context','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"prefix":{"origin":"openai:o/chat","system":"You are a careful, capable assistant at work in the user''s project. Look before you change anything, make the smallest change that does the job, and check it. Make independent tool calls together. Answer briefly, and say what you did not do or could not verify.\n\nThe workspace, where relative paths start, is /work\n\nSkills for load_skill:\n- planck_setup: How to configure Planck.","tools":[{"name":"read","description":"Read a text, PDF or office file, in pages if long, or an image.","parameters":{"type":"object","properties":{"path":{"type":"string"},"offset":{"type":"integer","description":"First line, from 1"},"limit":{"type":"integer","description":"Number of lines"},"column":{"type":"integer","description":"Only to continue a cut line"}},"required":["path"]}},{"name":"write","description":"Create or overwrite a file, making its folders. For a part, use edit.","parameters":{"type":"object","properties":{"path":{"type":"string"},"content":{"type":"string"}},"required":["path","content"]}},{"name":"edit","description":"Replace exact text in a file.","parameters":{"type":"object","properties":{"path":{"type":"string"},"old_string":{"type":"string","description":"Must be unique, unless replace_all"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"}},"required":["path","old_string","new_string"]}},{"name":"bash","description":"Run a command in a fresh shell with no input. Returns stdout+stderr.","parameters":{"type":"object","properties":{"command":{"type":"string"},"cwd":{"type":"string","description":"Default: the workspace"},"timeout":{"type":"integer","description":"Milliseconds. Default: 120000"},"background":{"type":"boolean","description":"Return now; get a notice when it ends"}},"required":["command"]}},{"name":"grep","description":"Search file contents, skipping git-ignored files. Returns path:line:text.","parameters":{"type":"object","properties":{"pattern":{"type":"string","description":"Regex for one line; (?i) ignores case"},"path":{"type":"string","description":"File or folder. Default: the workspace"}},"required":["pattern"]}},{"name":"glob","description":"Find files by path, skipping git-ignored ones.","parameters":{"type":"object","properties":{"pattern":{"type":"string","description":"Such as src/**/*.{js,ts}"}},"required":["pattern"]}},{"name":"subagent","description":"Have a task done in a fresh context, and get only its result. explore (the default) only reads; general can change things.","parameters":{"type":"object","properties":{"prompt":{"type":"string"},"agent_type":{"type":"string","enum":["explore","general"]}},"required":["prompt"]}},{"name":"todo","description":"Replace your checklist for work of several steps. Keep one item in progress.","parameters":{"type":"object","properties":{"items":{"type":"array","items":{"type":"object","properties":{"content":{"type":"string"},"status":{"type":"string","enum":["pending","in_progress","completed"]}},"required":["content"]}}},"required":["items"]}},{"name":"compress","description":"Replace your older messages with a summary, when you no longer need their detail.","parameters":{"type":"object","properties":{}}},{"name":"ask_user","description":"Ask the user something that only they can decide, and wait for the answer.","parameters":{"type":"object","properties":{"question":{"type":"string"},"options":{"type":"array","items":{"type":"string"}}},"required":["question"]}},{"name":"search_workspace","description":"Search the workspace''s files and documents by keyword and meaning. Gives passages with line numbers.","parameters":{"type":"object","properties":{"query":{"type":"string","description":"Words, names or a question"}},"required":["query"]}},{"name":"session_search","description":"Search past conversations, and what compaction removed from this one, by keyword and meaning.","parameters":{"type":"object","properties":{"query":{"type":"string","description":"Words, names or a question"}},"required":["query"]}},{"name":"web_fetch","description":"Read a web page as Markdown, or a PDF, document, JSON or text at a URL.","parameters":{"type":"object","properties":{"url":{"type":"string"},"refresh":{"type":"boolean","description":"Skip the cache"},"offset":{"type":"integer","description":"First line, from 1"},"limit":{"type":"integer","description":"Number of lines"},"column":{"type":"integer","description":"Only to continue a cut line"}},"required":["url"]}},{"name":"update_memory","description":"Keep facts that you will need in later sessions (2,200 characters in all). Appends by default.","parameters":{"type":"object","properties":{"content":{"type":"string","description":"Leave out to read it"},"action":{"type":"string","enum":["append","overwrite"]}}}},{"name":"load_skill","description":"Read a skill before work that it covers.","parameters":{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}},{"name":"list_skills","description":"List all skills.","parameters":{"type":"object","properties":{}}},{"name":"call_agent","description":"Ask a teammate and wait. It sees only what you send.","parameters":{"type":"object","properties":{"agent_id":{"type":"string","description":"Id or name"},"question":{"type":"string"},"reset_previous_context":{"type":"boolean"},"approve_plan":{"type":"boolean"}},"required":["agent_id","question"]}},{"name":"send_agent","description":"Give a teammate a task. Its reply will wake you.","parameters":{"type":"object","properties":{"agent_id":{"type":"string"},"task":{"type":"string"},"reset_previous_context":{"type":"boolean"},"approve_plan":{"type":"boolean"}},"required":["agent_id","task"]}},{"name":"respond_agent","description":"Report on a task that you were sent.","parameters":{"type":"object","properties":{"response":{"type":"string"}},"required":["response"]}},{"name":"list_team","description":"List the agents.","parameters":{"type":"object","properties":{"verbose":{"type":"boolean"}}}},{"name":"spawn_agent","description":"Add an idle worker, with only the tools listed.","parameters":{"type":"object","properties":{"type":{"type":"string"},"name":{"type":"string"},"system_prompt":{"type":"string"},"description":{"type":"string"},"provider":{"type":"string"},"model_id":{"type":"string"},"tools":{"type":"array","items":{"type":"string"}},"skills":{"type":"array","items":{"type":"string"}},"plan_approval":{"type":"boolean"}},"required":["type","name","system_prompt"]}},{"name":"destroy_agent","description":"Remove a worker; if graceful, once it is done.","parameters":{"type":"object","properties":{"agent_id":{"type":"string"},"graceful":{"type":"boolean"}},"required":["agent_id"]}},{"name":"interrupt_agent","description":"Stop a worker''s turn.","parameters":{"type":"object","properties":{"agent_id":{"type":"string"}},"required":["agent_id"]}},{"name":"list_models","description":"List the models.","parameters":{"type":"object","properties":{}}}]}}}');
INSERT INTO "log" VALUES(8,1,1798218943983,'context','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"known":{"skills":{"planck_setup":"ef7b1e0d"}}}}');
INSERT INTO "log" VALUES(9,1,1798218943994,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"spent":{"model":"openai:o/chat","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"purpose":null}}}');
INSERT INTO "log" VALUES(10,1,1798218943994,'message','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"reply":{"origin":"openai:o/chat","blocks":[{"tool_call":{"call":{"id":"call_1","name":"bash","arguments":{"command":"echo vault rotate"}}}}],"stop":"end","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0}}}}');
INSERT INTO "log" VALUES(11,1,1798218943994,'events',NULL,3,NULL,'{"event":"usage_delta","delta":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"total":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"agent_id":"18dd66bb7f04"}
{"event":"tool_start","id":"call_1","name":"bash","args":{"command":"echo vault rotate"},"agent_id":"18dd66bb7f04"}');
INSERT INTO "log" VALUES(12,1,1798218944011,'message','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"result":{"name":"bash","result":{"call_id":"call_1","content":[{"text":"vault rotate\n"}],"is_error":false}}}}');
INSERT INTO "log" VALUES(13,1,1798218944011,'events',NULL,4,NULL,'{"event":"tool_end","id":"call_1","name":"bash","result":"vault rotate\n","error":false,"agent_id":"18dd66bb7f04"}');
INSERT INTO "log" VALUES(14,1,1798218944021,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":{"spent":{"model":"openai:o/chat","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"purpose":null}}}');
INSERT INTO "log" VALUES(15,1,1798218944021,'message','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","entry":{"reply":{"origin":"openai:o/chat","blocks":[{"text":{"text":"It said: vault rotate"}}],"stop":"end","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0}}}}');
INSERT INTO "log" VALUES(16,1,1798218944021,'events',NULL,6,NULL,'{"event":"text_delta","text":"It said: vault rotate","agent_id":"18dd66bb7f04"}
{"event":"usage_delta","delta":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"total":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"cache_write_tokens":0,"cost":0.0},"agent_id":"18dd66bb7f04"}');
INSERT INTO "log" VALUES(17,1,1798218944022,'team','18dd66bb7f04',NULL,NULL,'{"agent":"18dd66bb7f04","team":"turn_ended"}');
INSERT INTO "log" VALUES(18,1,1798218944022,'events',NULL,8,NULL,'{"event":"turn_end","outcome":"done","text":"It said: vault rotate","agent_id":"18dd66bb7f04"}
{"event":"idle","agent_id":"18dd66bb7f04"}');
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
INSERT INTO "sessions" VALUES(0,'',NULL,'',1,0,0,0);
INSERT INTO "sessions" VALUES(1,'d1b2660e5aebb952','How do we rotate the passwords?','default',0,1798218943908,1,1);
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
PRAGMA user_version = 2;
