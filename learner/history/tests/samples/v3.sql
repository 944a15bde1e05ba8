-- What version 3 has beyond v2.sql.
PRAGMA user_version = 3;
ALTER TABLE series RENAME TO earlier;
CREATE TABLE series (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, memo TEXT NOT NULL DEFAULT '{}');
INSERT INTO series SELECT * FROM earlier;
DROP TABLE earlier;
CREATE INDEX journal_steps ON journal (id) WHERE entry ->> '$.step' NOTNULL;
