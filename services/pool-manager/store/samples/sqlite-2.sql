BEGIN TRANSACTION;
CREATE TABLE payloads (seq INTEGER PRIMARY KEY, payload BLOB);
INSERT INTO "payloads" VALUES(1,'{"for":"succeeded"}');
INSERT INTO "payloads" VALUES(2,'{"for":"dead"}');
INSERT INTO "payloads" VALUES(3,'{"for":"running"}');
INSERT INTO "payloads" VALUES(4,'{"for":"cancelled"}');
INSERT INTO "payloads" VALUES(5,X'00FF');
INSERT INTO "payloads" VALUES(6,'{"for":"delayed"}');
CREATE TABLE places (pool TEXT PRIMARY KEY, url TEXT NOT NULL);
INSERT INTO "places" VALUES('q','redis://127.0.0.1:6379/0');
CREATE TABLE requests (
     seq INTEGER PRIMARY KEY,
     pool TEXT NOT NULL,
     id TEXT NOT NULL,
     created_ms INTEGER NOT NULL,
     task_ids TEXT NOT NULL,
     UNIQUE (pool, id)
   );
INSERT INTO "requests" VALUES(1,'p','r',1000000,'p.1.2auct77uup p.2.22eyk8meh2 p.3.1nctkz4vns p.4.1tchtpp1ya p.5.2be6eafilv p.6.23bee4ixxh');
CREATE TABLE tasks (
     seq INTEGER PRIMARY KEY,
     tag INTEGER NOT NULL,
     pool TEXT NOT NULL,
     state TEXT NOT NULL,
     rank INTEGER NOT NULL,
     name TEXT NOT NULL,
     priority INTEGER NOT NULL,
     key TEXT,
     payload_bytes INTEGER NOT NULL,
     created_ms INTEGER NOT NULL,
     started_ms INTEGER,
     attempts INTEGER NOT NULL DEFAULT 0,
     fence INTEGER NOT NULL DEFAULT 0,
     alone INTEGER NOT NULL DEFAULT 0,
     worker TEXT,
     failure TEXT,
     result BLOB
   );
INSERT INTO "tasks" VALUES(1,233709824365297,'p','succeeded',1000000,'succeeded',0,NULL,19,1000000,1000000,1,1,0,NULL,NULL,'"é"');
INSERT INTO "tasks" VALUES(2,209934465854150,'p','dead',1000000,'dead',0,NULL,14,1000000,1000000,1,1,0,NULL,'{"message":"no","stack":"at here"}',NULL);
INSERT INTO "tasks" VALUES(3,167450249534536,'p','running',0,'running',0,NULL,17,1000000,1000000,1,1,0,'w',NULL,NULL);
INSERT INTO "tasks" VALUES(4,184351315931938,'p','cancelled',1000000,'cancelled',0,NULL,19,1000000,NULL,0,0,0,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES(5,235263145356787,'p','queued',0,'queued',0,'k',2,1000000,NULL,0,0,0,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES(6,212476577945669,'p','delayed',1060000,'delayed',3,NULL,17,1000000,NULL,0,0,0,NULL,NULL,NULL);
CREATE INDEX tasks_in_line ON tasks (pool, state, rank);
CREATE INDEX tasks_by_age ON tasks (pool);
CREATE UNIQUE INDEX tasks_by_key ON tasks (pool, key) WHERE key IS NOT NULL;
COMMIT;
PRAGMA user_version = 2;
