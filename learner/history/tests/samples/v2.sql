-- What version 2 has beyond v1.sql. Its row in `models` is the sample of a placement model.
PRAGMA user_version = 2;
CREATE TABLE placements (id INTEGER PRIMARY KEY, placed TEXT NOT NULL);
INSERT INTO placements VALUES (1, '{"at":80,"workload":{"namespace":"shop","kind":"DaemonSet","name":"a"},"pod":"a-1","node":"pi","site":"s","latency":{"secs":0,"nanos":6000000},"asked":{"demand":{"cpu":1,"memory":2,"bandwidth":3},"intent":{"soft":{"secs":0,"nanos":4000000},"hard":{"secs":0,"nanos":5000000}}}}');
