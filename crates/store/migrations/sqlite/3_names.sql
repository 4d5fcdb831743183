-- Set while the name is only the start of the first prompt, which a model's title may replace.
ALTER TABLE sessions ADD COLUMN name_is_provisional INTEGER NOT NULL DEFAULT 0;

-- From this version on, `log.kind` may be 'replaced': a record that an edited prompt has set aside.
