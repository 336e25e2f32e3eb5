CREATE TABLE IF NOT EXISTS "t_json" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "version" bytea NOT NULL,
  "state" bigint NOT NULL,
  "forms" bytea,
  "extra" bytea,
  "data" text,
  PRIMARY KEY ("row_key")
);
CREATE TABLE IF NOT EXISTS "t_json_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
);
CREATE TABLE IF NOT EXISTS "t_json_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
);
CREATE TABLE IF NOT EXISTS "t_json_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
);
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
);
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
);
INSERT INTO "t_json_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 1, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_clean (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_ledger" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "version" bytea NOT NULL,
  "state" bigint NOT NULL,
  "forms" bytea,
  "extra" bytea,
  PRIMARY KEY ("row_key")
);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
);
CREATE TABLE IF NOT EXISTS "t_clean_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
);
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
);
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
);
INSERT INTO "t_clean_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 2, 2, 0, 0, 0, 0, 0, 0);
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
);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_marks" (
  "name" bytea NOT NULL,
  "value" bytea NOT NULL,
  PRIMARY KEY ("name")
);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_parked" (
  "row_key" text COLLATE "C" NOT NULL,
  "long_key" bytea,
  "reason" text NOT NULL,
  "since" bigint NOT NULL,
  "refused" bigint NOT NULL,
  "data" bytea,
  PRIMARY KEY ("row_key")
);
CREATE TABLE IF NOT EXISTS "t_in_row_cdc_letters" (
  "letter" bytea NOT NULL,
  "row_key" text COLLATE "C",
  "message_key" bytea,
  "message_value" bytea,
  "details" text NOT NULL,
  PRIMARY KEY ("letter"),
  UNIQUE (row_key, letter)
);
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
);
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
);
INSERT INTO "t_in_row_cdc_meta" (id, format, layout, "history", turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 3, 2, 0, 0, 0, 0, 0, 0);
