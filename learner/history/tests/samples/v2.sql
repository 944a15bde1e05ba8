-- What version 2 has beyond v1.sql. Its row in `models` is the sample of a placement model.
PRAGMA user_version = 2;
CREATE TABLE placements (id INTEGER PRIMARY KEY, placed TEXT NOT NULL);
INSERT INTO placements VALUES (1, '{"at":80,"workload":{"namespace":"shop","kind":"DaemonSet","name":"a"},"pod":"a-1","node":"pi","site":"s","latency":{"secs":0,"nanos":6000000},"asked":{"demand":{"cpu":1,"memory":2,"bandwidth":3},"intent":{"soft":{"secs":0,"nanos":4000000},"hard":{"secs":0,"nanos":5000000}}}}');
CREATE TABLE rhythms (workload TEXT PRIMARY KEY, rhythm TEXT NOT NULL);
INSERT INTO rhythms VALUES ('{"namespace":"shop","kind":"DaemonSet","name":"a"}', '{"replicas":[0,3],"requests":{"cpu":4,"memory":5}}');
INSERT INTO nodes VALUES ('quiet', '{"version":null,"board":null,"silent_since":null,"switch":{"wake_on_lan":{"mac":[1,1,1,1,1,1],"to":"192.0.2.255:9"}}}');
CREATE TABLE trends (
    at INTEGER NOT NULL, series INTEGER NOT NULL, cpu REAL, memory REAL, cpu_forecast REAL, memory_forecast REAL,
    cpu_request REAL, memory_request REAL, cpu_limit REAL, memory_limit REAL, latency REAL, PRIMARY KEY (at, series)
) WITHOUT ROWID;
INSERT INTO trends SELECT 900, id, 1, 2, 3, 4, 5, 6, 7, 8, 9 FROM series;
CREATE INDEX journal_by_name ON journal (lower(entry ->> '$.workload.name'), lower(entry ->> '$.workload.namespace'));
