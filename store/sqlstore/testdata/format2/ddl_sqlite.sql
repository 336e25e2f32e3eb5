CREATE TABLE IF NOT EXISTS `t_json` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `version` BLOB NOT NULL,
  `state` INTEGER NOT NULL,
  `forms` BLOB,
  `extra` BLOB,
  `data` TEXT,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_json_cdc_marks` (
  `name` BLOB NOT NULL,
  `value` BLOB NOT NULL,
  PRIMARY KEY (`name`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_json_cdc_parked` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `reason` TEXT NOT NULL,
  `since` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_json_cdc_letters` (
  `letter` BLOB NOT NULL,
  `row_key` TEXT,
  `message_key` BLOB,
  `message_value` BLOB,
  `details` TEXT NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_json_cdc_meta` (
  `id` INTEGER NOT NULL,
  `format` INTEGER NOT NULL,
  `layout` INTEGER NOT NULL,
  `history` INTEGER NOT NULL,
  `turn` INTEGER NOT NULL,
  `parked` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `spilled` INTEGER NOT NULL,
  `key_columns` TEXT,
  `source_columns` TEXT,
  `keep_deleted` INTEGER NOT NULL,
  `allow_cascade` INTEGER NOT NULL,
  PRIMARY KEY (`id`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_json_cdc_history` (
  `row_key` TEXT NOT NULL,
  `entry` BLOB NOT NULL,
  `version` BLOB NOT NULL,
  `saved` INTEGER NOT NULL,
  `long_key` BLOB,
  `op` TEXT NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) WITHOUT ROWID;
INSERT INTO `t_json_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 1, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_clean (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
CREATE TABLE IF NOT EXISTS `t_clean_cdc_ledger` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `version` BLOB NOT NULL,
  `state` INTEGER NOT NULL,
  `forms` BLOB,
  `extra` BLOB,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_marks` (
  `name` BLOB NOT NULL,
  `value` BLOB NOT NULL,
  PRIMARY KEY (`name`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_parked` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `reason` TEXT NOT NULL,
  `since` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_letters` (
  `letter` BLOB NOT NULL,
  `row_key` TEXT,
  `message_key` BLOB,
  `message_value` BLOB,
  `details` TEXT NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_meta` (
  `id` INTEGER NOT NULL,
  `format` INTEGER NOT NULL,
  `layout` INTEGER NOT NULL,
  `history` INTEGER NOT NULL,
  `turn` INTEGER NOT NULL,
  `parked` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `spilled` INTEGER NOT NULL,
  `key_columns` TEXT,
  `source_columns` TEXT,
  `keep_deleted` INTEGER NOT NULL,
  `allow_cascade` INTEGER NOT NULL,
  PRIMARY KEY (`id`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_history` (
  `row_key` TEXT NOT NULL,
  `entry` BLOB NOT NULL,
  `version` BLOB NOT NULL,
  `saved` INTEGER NOT NULL,
  `long_key` BLOB,
  `op` TEXT NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) WITHOUT ROWID;
INSERT INTO `t_clean_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 2, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_in_row (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
ALTER TABLE `t_in_row` ADD COLUMN `cdc_version` BLOB;
ALTER TABLE `t_in_row` ADD COLUMN `is_deleted` BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE `t_in_row` ADD COLUMN `cdc_forms` BLOB;
ALTER TABLE `t_in_row` ADD COLUMN `cdc_extra` BLOB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_ledger` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `version` BLOB NOT NULL,
  `state` INTEGER NOT NULL,
  `forms` BLOB,
  `extra` BLOB,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_marks` (
  `name` BLOB NOT NULL,
  `value` BLOB NOT NULL,
  PRIMARY KEY (`name`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_parked` (
  `row_key` TEXT NOT NULL,
  `long_key` BLOB,
  `reason` TEXT NOT NULL,
  `since` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_letters` (
  `letter` BLOB NOT NULL,
  `row_key` TEXT,
  `message_key` BLOB,
  `message_value` BLOB,
  `details` TEXT NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_meta` (
  `id` INTEGER NOT NULL,
  `format` INTEGER NOT NULL,
  `layout` INTEGER NOT NULL,
  `history` INTEGER NOT NULL,
  `turn` INTEGER NOT NULL,
  `parked` INTEGER NOT NULL,
  `refused` INTEGER NOT NULL,
  `spilled` INTEGER NOT NULL,
  `key_columns` TEXT,
  `source_columns` TEXT,
  `keep_deleted` INTEGER NOT NULL,
  `allow_cascade` INTEGER NOT NULL,
  PRIMARY KEY (`id`)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_history` (
  `row_key` TEXT NOT NULL,
  `entry` BLOB NOT NULL,
  `version` BLOB NOT NULL,
  `saved` INTEGER NOT NULL,
  `long_key` BLOB,
  `op` TEXT NOT NULL,
  `data` BLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) WITHOUT ROWID;
INSERT INTO `t_in_row_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 3, 2, 0, 0, 0, 0, 0, 0);
