PRAGMA journal_mode = WAL;
CREATE TABLE beads (id TEXT PRIMARY KEY NOT NULL, issue TEXT NOT NULL) STRICT;
INSERT INTO beads VALUES ('planck-a1b', '{"id":"planck-a1b","title":"Kept","priority":1,"issue_type":"task","status":"in_progress","created_at":"2026-01-01T00:00:00.000000Z","created_by":"person","updated_at":"2026-01-01T00:01:00.000000Z","assignee":"ann@0123456789abcdef","metadata":{"planck_check":"true","planck_work":{"session":"0123456789abcdef","agent":"ann","cost":0.5}}}');
PRAGMA user_version = 1;
