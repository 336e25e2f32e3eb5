CREATE TABLE IF NOT EXISTS `t_json` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `version` VARBINARY(512) NOT NULL,
  `state` BIGINT NOT NULL,
  `forms` LONGBLOB,
  `extra` LONGBLOB,
  `data` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_json_cdc_marks` (
  `name` VARBINARY(512) NOT NULL,
  `value` LONGBLOB NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_json_cdc_parked` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `reason` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `since` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_json_cdc_letters` (
  `letter` VARBINARY(512) NOT NULL,
  `row_key` VARBINARY(512),
  `message_key` LONGBLOB,
  `message_value` LONGBLOB,
  `details` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_json_cdc_meta` (
  `id` BIGINT NOT NULL,
  `format` BIGINT NOT NULL,
  `layout` BIGINT NOT NULL,
  `history` BIGINT NOT NULL,
  `turn` BIGINT NOT NULL,
  `parked` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `spilled` BIGINT NOT NULL,
  `key_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `source_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `keep_deleted` BIGINT NOT NULL,
  `allow_cascade` BIGINT NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_json_cdc_history` (
  `row_key` VARBINARY(512) NOT NULL,
  `entry` VARBINARY(512) NOT NULL,
  `version` VARBINARY(512) NOT NULL,
  `saved` BIGINT NOT NULL,
  `long_key` LONGBLOB,
  `op` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) ENGINE=InnoDB;
INSERT INTO `t_json_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 1, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_clean (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
CREATE TABLE IF NOT EXISTS `t_clean_cdc_ledger` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `version` VARBINARY(512) NOT NULL,
  `state` BIGINT NOT NULL,
  `forms` LONGBLOB,
  `extra` LONGBLOB,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_marks` (
  `name` VARBINARY(512) NOT NULL,
  `value` LONGBLOB NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_parked` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `reason` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `since` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_letters` (
  `letter` VARBINARY(512) NOT NULL,
  `row_key` VARBINARY(512),
  `message_key` LONGBLOB,
  `message_value` LONGBLOB,
  `details` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_meta` (
  `id` BIGINT NOT NULL,
  `format` BIGINT NOT NULL,
  `layout` BIGINT NOT NULL,
  `history` BIGINT NOT NULL,
  `turn` BIGINT NOT NULL,
  `parked` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `spilled` BIGINT NOT NULL,
  `key_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `source_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `keep_deleted` BIGINT NOT NULL,
  `allow_cascade` BIGINT NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_clean_cdc_history` (
  `row_key` VARBINARY(512) NOT NULL,
  `entry` VARBINARY(512) NOT NULL,
  `version` VARBINARY(512) NOT NULL,
  `saved` BIGINT NOT NULL,
  `long_key` LONGBLOB,
  `op` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) ENGINE=InnoDB;
INSERT INTO `t_clean_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 2, 2, 0, 0, 0, 0, 0, 0);
CREATE TABLE t_in_row (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT);
ALTER TABLE `t_in_row` ADD COLUMN `cdc_version` VARBINARY(512);
ALTER TABLE `t_in_row` ADD COLUMN `is_deleted` BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE `t_in_row` ADD COLUMN `cdc_forms` LONGBLOB;
ALTER TABLE `t_in_row` ADD COLUMN `cdc_extra` LONGBLOB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_ledger` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `version` VARBINARY(512) NOT NULL,
  `state` BIGINT NOT NULL,
  `forms` LONGBLOB,
  `extra` LONGBLOB,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_marks` (
  `name` VARBINARY(512) NOT NULL,
  `value` LONGBLOB NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_parked` (
  `row_key` VARBINARY(512) NOT NULL,
  `long_key` LONGBLOB,
  `reason` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `since` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_letters` (
  `letter` VARBINARY(512) NOT NULL,
  `row_key` VARBINARY(512),
  `message_key` LONGBLOB,
  `message_value` LONGBLOB,
  `details` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`letter`),
  UNIQUE (row_key, letter)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_meta` (
  `id` BIGINT NOT NULL,
  `format` BIGINT NOT NULL,
  `layout` BIGINT NOT NULL,
  `history` BIGINT NOT NULL,
  `turn` BIGINT NOT NULL,
  `parked` BIGINT NOT NULL,
  `refused` BIGINT NOT NULL,
  `spilled` BIGINT NOT NULL,
  `key_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `source_columns` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  `keep_deleted` BIGINT NOT NULL,
  `allow_cascade` BIGINT NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB;
CREATE TABLE IF NOT EXISTS `t_in_row_cdc_history` (
  `row_key` VARBINARY(512) NOT NULL,
  `entry` VARBINARY(512) NOT NULL,
  `version` VARBINARY(512) NOT NULL,
  `saved` BIGINT NOT NULL,
  `long_key` LONGBLOB,
  `op` LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `data` LONGBLOB,
  PRIMARY KEY (`row_key`, `entry`),
  UNIQUE (row_key, version, saved, entry)
) ENGINE=InnoDB;
INSERT INTO `t_in_row_cdc_meta` (id, format, layout, `history`, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, 2, 3, 2, 0, 0, 0, 0, 0, 0);
