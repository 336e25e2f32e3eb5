CREATE TABLE IF NOT EXISTS "t_json" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "version" bytea NOT NULL,
  "state" bigint NOT NULL,
  "forms" bytea,
  "extra" bytea,
  "data" text,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_json_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_json_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_json_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_json_cdc_meta" (
  "id" bigint NOT NULL,
  "format" bigint NOT NULL,
  "layout" bigint NOT NULL,
  "history" bigint NOT NULL,
  "turn" bigint NOT NULL,
  "parked" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "spilled" bigint NOT NULL,
  "key_columns" text,
  "source_columns" text,
  "keep_deleted" bigint NOT NULL,
  "allow_cascade" bigint NOT NULL,
  PRIMARY KEY ("id")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_json_cdc_history" (
  "row_key" text COLLATE "C" NOT NULL,
  "entry" bytea NOT NULL,
  "version" bytea NOT NULL,
  "saved" bigint NOT NULL,
  "long_key" bytea,
  "op" text NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key", "entry"),
  UNIQUE (row_key, version, saved, entry)
) WITH (fillfactor = 70);
INSERT INTO "t_json_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 1, 1, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_clean (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_ledger" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "version" bytea NOT NULL,
  "state" bigint NOT NULL,
  "forms" bytea,
  "extra" bytea,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_meta" (
  "id" bigint NOT NULL,
  "format" bigint NOT NULL,
  "layout" bigint NOT NULL,
  "history" bigint NOT NULL,
  "turn" bigint NOT NULL,
  "parked" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "spilled" bigint NOT NULL,
  "key_columns" text,
  "source_columns" text,
  "keep_deleted" bigint NOT NULL,
  "allow_cascade" bigint NOT NULL,
  PRIMARY KEY ("id")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_history" (
  "row_key" text COLLATE "C" NOT NULL,
  "entry" bytea NOT NULL,
  "version" bytea NOT NULL,
  "saved" bigint NOT NULL,
  "long_key" bytea,
  "op" text NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key", "entry"),
  UNIQUE (row_key, version, saved, entry)
) WITH (fillfactor = 70);
INSERT INTO "t_clean_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 1, 2, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_in_row (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
ALTER TABLE "t_in_row" ADD COLUMN "cdc_version" bytea;
ALTER TABLE "t_in_row" ADD COLUMN "is_deleted" boolean NOT NULL DEFAULT FALSE;
ALTER TABLE "t_in_row" ADD COLUMN "cdc_forms" bytea;
ALTER TABLE "t_in_row" ADD COLUMN "cdc_extra" bytea;
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_ledger" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "version" bytea NOT NULL,
  "state" bigint NOT NULL,
  "forms" bytea,
  "extra" bytea,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_meta" (
  "id" bigint NOT NULL,
  "format" bigint NOT NULL,
  "layout" bigint NOT NULL,
  "history" bigint NOT NULL,
  "turn" bigint NOT NULL,
  "parked" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "spilled" bigint NOT NULL,
  "key_columns" text,
  "source_columns" text,
  "keep_deleted" bigint NOT NULL,
  "allow_cascade" bigint NOT NULL,
  PRIMARY KEY ("id")
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_history" (
  "row_key" text COLLATE "C" NOT NULL,
  "entry" bytea NOT NULL,
  "version" bytea NOT NULL,
  "saved" bigint NOT NULL,
  "long_key" bytea,
  "op" text NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key", "entry"),
  UNIQUE (row_key, version, saved, entry)
) WITH (fillfactor = 70);
INSERT INTO "t_in_row_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 1, 3, 2, 0, 0, 0, 0, 0, 0);
DELETE FROM t_json;
INSERT INTO t_json VALUES ('{"id":1}', NULL, '\x007067000114010101140101', '1', NULL, '\x010500000180d095ffbc3189017b2262617365223a7b2276657273696f6e223a2270673a31302e312e3130227d2c227368617065223a7b2276657273696f6e223a2270673a32302e312e32302b31222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a2270673a31302e312e3130227d7d', '{"body":"large","email":"b","id":1,"price":"12.30"}');
INSERT INTO t_json VALUES ('{"id":2}', NULL, '\x007067000128010101280103', '2', NULL, '\x010300000380d095ffbc31', NULL);
INSERT INTO t_json VALUES ('{"id":3}', NULL, '\x007067000132010101320104', '1', NULL, '\x010100000480d095ffbc31', '{"body":"refused","email":"b","id":3,"price":"12.30"}');
INSERT INTO t_json VALUES ('{"id":4}', NULL, '\x007067000146010101460105', '3', NULL, '\x010500000580d095ffbc318e017b227368617065223a7b2276657273696f6e223a2270673a37302e312e37302b35222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a226e6f6e65227d2c22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d7d', NULL);
INSERT INTO t_json VALUES ('{"id":5}', NULL, '\x007067000150010101500106', '4', NULL, '\x010100000680d095ffbc31', NULL);
DELETE FROM t_json_cdc_marks;
INSERT INTO t_json_cdc_marks VALUES ('\x6b65792d636f6c756d6e73', '\x317b2265706f6368223a302c226e616d6573223a225b5c2269645c225d227d');
INSERT INTO t_json_cdc_marks VALUES ('\x706f736974696f6e2f73686f702f30', '\x317b22746f706963223a2273686f70222c22706172746974696f6e223a302c226e657874223a382c2273747265616d6564223a747275652c2268696768657374223a2270673a38302e312e38302b36222c2274696d65223a313730303030303030303030307d');
INSERT INTO t_json_cdc_marks VALUES ('\x73747265616d', '\x317b2265706f636873223a5b7b226f72646572223a22736f75726365222c22736368656d65223a227067222c22706172746974696f6e73223a5b7b22746f706963223a2273686f70222c22706172746974696f6e223a307d5d7d5d7d');
DELETE FROM t_json_cdc_parked;
INSERT INTO t_json_cdc_parked VALUES ('{"id":4}', NULL, 'the row is incomplete: no value has arrived for the columns ["body"]', '1798185592757', '0', NULL);
DELETE FROM t_json_cdc_history;
INSERT INTO t_json_cdc_history VALUES ('{"id":1}', '\x7e2ea4e10443d33769702baa66a47e07', '\x00706700010a0101010a00', '1798185592742279570', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a226c61726765222c22656d61696c223a2261222c226964223a312c227072696365223a2231322e3330227d7d');
INSERT INTO t_json_cdc_history VALUES ('{"id":1}', '\xb138a5e9a5ea095de64d512a2b36916c', '\x007067000114010101140101', '1798185592742279571', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2262222c226964223a312c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
INSERT INTO t_json_cdc_history VALUES ('{"id":2}', '\x25ba12d09074bfc7b3bba574cf160b83', '\x00706700011e0101011e0102', '1798185592742279572', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2278222c22656d61696c223a2263222c226964223a322c227072696365223a2231322e3330227d7d');
INSERT INTO t_json_cdc_history VALUES ('{"id":2}', '\x69abd4bf990ba9bd47e5b7b14733d635', '\x007067000128010101280103', '1798185592742279573', NULL, 'delete', NULL);
INSERT INTO t_json_cdc_history VALUES ('{"id":3}', '\x0ddd439d71560a34a464342c4e13627d', '\x007067000132010101320104', '1798185592753686952', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2272656675736564222c22656d61696c223a2262222c226964223a332c227072696365223a2231322e3330227d7d');
INSERT INTO t_json_cdc_history VALUES ('{"id":4}', '\xe361127d13dc9793db7cedeb13481a4d', '\x007067000146010101460105', '1798185592753686953', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
DELETE FROM t_json_cdc_letters;
INSERT INTO t_json_cdc_letters VALUES ('\x73686f70008000000080000000000000071b27ca059bd207bc1da9fad59d68fef6', '{"id":6}', '\x7b226964223a367d', '\x7b', '{"topic":"shop","partition":0,"offset":7,"reason":"invalid event: the value is malformed JSON at byte 1: it ends too soon; correct the record or its producer","key":"eyJpZCI6Nn0="}');
DELETE FROM t_json_cdc_meta;
INSERT INTO t_json_cdc_meta VALUES ('1', '1', '1', '2', '4', '1', '0', '0', NULL, NULL, '0', '0');
DELETE FROM t_clean;
INSERT INTO t_clean VALUES ('1', 'b', '12.30', 'large');
DELETE FROM t_clean_cdc_ledger;
INSERT INTO t_clean_cdc_ledger VALUES ('{"id":1}', NULL, '\x007067000114010101140101', '1', '\x6500', '\x010500000180d095ffbc3189017b2262617365223a7b2276657273696f6e223a2270673a31302e312e3130227d2c227368617065223a7b2276657273696f6e223a2270673a32302e312e32302b31222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a2270673a31302e312e3130227d7d');
INSERT INTO t_clean_cdc_ledger VALUES ('{"id":2}', NULL, '\x007067000128010101280103', '2', NULL, '\x010300000380d095ffbc31');
INSERT INTO t_clean_cdc_ledger VALUES ('{"id":3}', NULL, '\x007067000132010101320104', '1', NULL, '\x010100000480d095ffbc31');
INSERT INTO t_clean_cdc_ledger VALUES ('{"id":4}', NULL, '\x007067000146010101460105', '3', NULL, '\x010500000580d095ffbc318e017b227368617065223a7b2276657273696f6e223a2270673a37302e312e37302b35222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a226e6f6e65227d2c22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d7d');
INSERT INTO t_clean_cdc_ledger VALUES ('{"id":5}', NULL, '\x007067000150010101500106', '4', NULL, '\x010100000680d095ffbc31');
DELETE FROM t_clean_cdc_marks;
INSERT INTO t_clean_cdc_marks VALUES ('\x6b65792d636f6c756d6e73', '\x317b2265706f6368223a302c226e616d6573223a225b5c2269645c225d227d');
INSERT INTO t_clean_cdc_marks VALUES ('\x706f736974696f6e2f73686f702f30', '\x317b22746f706963223a2273686f70222c22706172746974696f6e223a302c226e657874223a382c2273747265616d6564223a747275652c2268696768657374223a2270673a38302e312e38302b36222c2274696d65223a313730303030303030303030307d');
INSERT INTO t_clean_cdc_marks VALUES ('\x73747265616d', '\x317b2265706f636873223a5b7b226f72646572223a22736f75726365222c22736368656d65223a227067222c22706172746974696f6e73223a5b7b22746f706963223a2273686f70222c22706172746974696f6e223a307d5d7d5d7d');
DELETE FROM t_clean_cdc_parked;
INSERT INTO t_clean_cdc_parked VALUES ('{"id":3}', NULL, 'constraint "t_clean_email_key": another row has the same value in a unique index (SQLSTATE 23505)', '1798185592852', '1', '\x7b22626f6479223a2272656675736564222c22656d61696c223a2262222c226964223a332c227072696365223a2231322e3330227d');
INSERT INTO t_clean_cdc_parked VALUES ('{"id":4}', NULL, 'the row is incomplete: no value has arrived for the columns ["body"]', '1798185592852', '0', NULL);
DELETE FROM t_clean_cdc_history;
INSERT INTO t_clean_cdc_history VALUES ('{"id":1}', '\x7e2ea4e10443d33769702baa66a47e07', '\x00706700010a0101010a00', '1798185592819436832', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a226c61726765222c22656d61696c223a2261222c226964223a312c227072696365223a2231322e3330227d7d');
INSERT INTO t_clean_cdc_history VALUES ('{"id":1}', '\xb138a5e9a5ea095de64d512a2b36916c', '\x007067000114010101140101', '1798185592819436833', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2262222c226964223a312c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
INSERT INTO t_clean_cdc_history VALUES ('{"id":2}', '\x25ba12d09074bfc7b3bba574cf160b83', '\x00706700011e0101011e0102', '1798185592819436834', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2278222c22656d61696c223a2263222c226964223a322c227072696365223a2231322e3330227d7d');
INSERT INTO t_clean_cdc_history VALUES ('{"id":2}', '\x69abd4bf990ba9bd47e5b7b14733d635', '\x007067000128010101280103', '1798185592819436835', NULL, 'delete', NULL);
INSERT INTO t_clean_cdc_history VALUES ('{"id":3}', '\x0ddd439d71560a34a464342c4e13627d', '\x007067000132010101320104', '1798185592844783449', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2272656675736564222c22656d61696c223a2262222c226964223a332c227072696365223a2231322e3330227d7d');
INSERT INTO t_clean_cdc_history VALUES ('{"id":4}', '\xe361127d13dc9793db7cedeb13481a4d', '\x007067000146010101460105', '1798185592844783450', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
DELETE FROM t_clean_cdc_letters;
INSERT INTO t_clean_cdc_letters VALUES ('\x73686f70008000000080000000000000071b27ca059bd207bc1da9fad59d68fef6', '{"id":6}', '\x7b226964223a367d', '\x7b', '{"topic":"shop","partition":0,"offset":7,"reason":"invalid event: the value is malformed JSON at byte 1: it ends too soon; correct the record or its producer","key":"eyJpZCI6Nn0="}');
DELETE FROM t_clean_cdc_meta;
INSERT INTO t_clean_cdc_meta VALUES ('1', '1', '2', '2', '4', '2', '1', '0', '"id" integer', '["body","email","id","price"]', '0', '0');
DELETE FROM t_in_row;
INSERT INTO t_in_row VALUES ('1', 'b', '12.30', 'large', '\x007067000114010101140101', 'false', '\x6500', '\x010500000180d095ffbc3189017b2262617365223a7b2276657273696f6e223a2270673a31302e312e3130227d2c227368617065223a7b2276657273696f6e223a2270673a32302e312e32302b31222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a2270673a31302e312e3130227d7d');
INSERT INTO t_in_row VALUES ('2', NULL, NULL, NULL, '\x007067000128010101280103', 'true', NULL, '\x010300000380d095ffbc31');
INSERT INTO t_in_row VALUES ('4', NULL, NULL, NULL, '\x007067000146010101460105', 'true', NULL, '\x010500000580d095ffbc318e017b227368617065223a7b2276657273696f6e223a2270673a37302e312e37302b35222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a226e6f6e65227d2c22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d7d');
INSERT INTO t_in_row VALUES ('5', NULL, NULL, NULL, '\x007067000150010101500106', 'true', NULL, '\x010100000680d095ffbc31');
DELETE FROM t_in_row_cdc_ledger;
INSERT INTO t_in_row_cdc_ledger VALUES ('{"id":3}', NULL, '\x007067000132010101320104', '1', NULL, '\x010100000480d095ffbc31');
INSERT INTO t_in_row_cdc_ledger VALUES ('{"id":4}', NULL, '\x007067000146010101460105', '3', NULL, '\x010500000580d095ffbc318e017b227368617065223a7b2276657273696f6e223a2270673a37302e312e37302b35222c226b6e6f776e223a747275652c22756e617661696c61626c65223a5b22626f6479225d7d2c2276657273696f6e73223a7b22626f6479223a226e6f6e65227d2c22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d7d');
INSERT INTO t_in_row_cdc_ledger VALUES ('{"id":5}', NULL, '\x007067000150010101500106', '4', NULL, '\x010100000680d095ffbc31');
DELETE FROM t_in_row_cdc_marks;
INSERT INTO t_in_row_cdc_marks VALUES ('\x6b65792d636f6c756d6e73', '\x317b2265706f6368223a302c226e616d6573223a225b5c2269645c225d227d');
INSERT INTO t_in_row_cdc_marks VALUES ('\x706f736974696f6e2f73686f702f30', '\x317b22746f706963223a2273686f70222c22706172746974696f6e223a302c226e657874223a382c2273747265616d6564223a747275652c2268696768657374223a2270673a38302e312e38302b36222c2274696d65223a313730303030303030303030307d');
INSERT INTO t_in_row_cdc_marks VALUES ('\x73747265616d', '\x317b2265706f636873223a5b7b226f72646572223a22736f75726365222c22736368656d65223a227067222c22706172746974696f6e73223a5b7b22746f706963223a2273686f70222c22706172746974696f6e223a307d5d7d5d7d');
DELETE FROM t_in_row_cdc_parked;
INSERT INTO t_in_row_cdc_parked VALUES ('{"id":3}', NULL, 'constraint "t_in_row_email_key": another row has the same value in a unique index (SQLSTATE 23505)', '1798185592934', '1', '\x7b22626f6479223a2272656675736564222c22656d61696c223a2262222c226964223a332c227072696365223a2231322e3330227d');
INSERT INTO t_in_row_cdc_parked VALUES ('{"id":4}', NULL, 'the row is incomplete: no value has arrived for the columns ["body"]', '1798185592934', '0', NULL);
DELETE FROM t_in_row_cdc_history;
INSERT INTO t_in_row_cdc_history VALUES ('{"id":1}', '\x7e2ea4e10443d33769702baa66a47e07', '\x00706700010a0101010a00', '1798185592912389006', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a226c61726765222c22656d61696c223a2261222c226964223a312c227072696365223a2231322e3330227d7d');
INSERT INTO t_in_row_cdc_history VALUES ('{"id":1}', '\xb138a5e9a5ea095de64d512a2b36916c', '\x007067000114010101140101', '1798185592912389007', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2262222c226964223a312c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
INSERT INTO t_in_row_cdc_history VALUES ('{"id":2}', '\x25ba12d09074bfc7b3bba574cf160b83', '\x00706700011e0101011e0102', '1798185592912389008', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2278222c22656d61696c223a2263222c226964223a322c227072696365223a2231322e3330227d7d');
INSERT INTO t_in_row_cdc_history VALUES ('{"id":2}', '\x69abd4bf990ba9bd47e5b7b14733d635', '\x007067000128010101280103', '1798185592912389009', NULL, 'delete', NULL);
INSERT INTO t_in_row_cdc_history VALUES ('{"id":3}', '\x0ddd439d71560a34a464342c4e13627d', '\x007067000132010101320104', '1798185592930384960', NULL, 'upsert', '\x7b22726f77223a7b22626f6479223a2272656675736564222c22656d61696c223a2262222c226964223a332c227072696365223a2231322e3330227d7d');
INSERT INTO t_in_row_cdc_history VALUES ('{"id":4}', '\xe361127d13dc9793db7cedeb13481a4d', '\x007067000146010101460105', '1798185592930384961', NULL, 'patch', '\x7b22726f77223a7b22656d61696c223a2264222c226964223a342c227072696365223a2231322e3330227d2c22756e617661696c61626c65223a5b22626f6479225d2c2265786861757374697665223a747275657d');
DELETE FROM t_in_row_cdc_letters;
INSERT INTO t_in_row_cdc_letters VALUES ('\x73686f70008000000080000000000000071b27ca059bd207bc1da9fad59d68fef6', '{"id":6}', '\x7b226964223a367d', '\x7b', '{"topic":"shop","partition":0,"offset":7,"reason":"invalid event: the value is malformed JSON at byte 1: it ends too soon; correct the record or its producer","key":"eyJpZCI6Nn0="}');
DELETE FROM t_in_row_cdc_meta;
INSERT INTO t_in_row_cdc_meta VALUES ('1', '1', '3', '2', '4', '2', '1', '1', '"id" integer', '["body","email","id","price"]', '0', '0');
