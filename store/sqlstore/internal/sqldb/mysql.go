package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// mysql is MySQL or MariaDB.
type mysql struct{ mariaDB bool }

func (mysql) Quote(name string) string { return quoteWith("`", name) }

const mysqlText = "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"

func (mysql) OwnType(t OwnType) string {
	short := fmt.Sprintf("VARBINARY(%d)", MaxName)
	return [...]string{short, short, mysqlText, "LONGBLOB", "BIGINT", "BOOLEAN"}[t]
}

func (mysql) TypeFor(value []byte) string {
	return typeFor(value, mysqlText, "BOOLEAN", "BIGINT", "DOUBLE")
}

func (mysql) TableOptions() string { return " ENGINE=InnoDB" }

// Strict mode makes an error of what would be cut. Each sql_mode that is left
// out changes values or syntax, or refuses dates that a source can hold.
const (
	mysqlEnter = "SET @cdc_session = CONCAT_WS(' ', @@time_zone, @@character_set_client, @@collation_connection, COALESCE(@@character_set_results, 'binary'), @@sql_mode), " +
		"time_zone = '+00:00', character_set_client = 'utf8mb4', collation_connection = 'utf8mb4_general_ci', character_set_results = 'utf8mb4', " +
		"sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
	mysqlUndo = "SET time_zone = SUBSTRING_INDEX(@cdc_session, ' ', 1), " +
		"character_set_client = SUBSTRING_INDEX(SUBSTRING_INDEX(@cdc_session, ' ', 2), ' ', -1), " +
		"collation_connection = SUBSTRING_INDEX(SUBSTRING_INDEX(@cdc_session, ' ', 3), ' ', -1), " +
		"character_set_results = SUBSTRING_INDEX(SUBSTRING_INDEX(@cdc_session, ' ', 4), ' ', -1), " +
		"sql_mode = SUBSTRING_INDEX(@cdc_session, ' ', -1)"
)

func (mysql) beforeBegin(context.Context, *Conn) error { return nil }

func (mysql) linger() string { return "SET wait_timeout = @cdc_wait" }

func (mysql) enter(ctx context.Context, c *Conn) error {
	enter, undo := mysqlEnter, mysqlUndo
	if c.replica {
		enter += ", @cdc_checks = @@foreign_key_checks, foreign_key_checks = 0"
		undo += ", foreign_key_checks = @cdc_checks"
	}
	if c.patience > 0 && c.reset == "" { // Leave does not undo this one
		enter += fmt.Sprintf(", @cdc_wait = @@wait_timeout, wait_timeout = %.0f", math.Ceil(c.patience.Seconds()))
	}
	if err := c.Exec(ctx, enter); err != nil {
		c.spoiled = true // a cancelled statement may have run
		return err
	}
	c.undo = func(ctx context.Context) error { return c.Exec(ctx, undo) }
	c.reset = undo + ", wait_timeout = @cdc_wait"
	return nil
}

// Mode Latest needs no other level, because locking reads see what is committed.
// Under MariaDB's innodb_snapshot_isolation they fail instead, with a Conflict.
func (mysql) txOptions(Mode) *sql.TxOptions {
	return &sql.TxOptions{Isolation: sql.LevelRepeatableRead}
}

func (mysql) lockTable(*Table) string { return "" }

func (mysql) lockClause(lock Lock) string {
	return [...]string{"", " LOCK IN SHARE MODE", " LOCK IN SHARE MODE", " FOR UPDATE", " FOR UPDATE"}[lock]
}

func (mysql) checkNow(context.Context, *Conn, *Table) error { return nil }

func (mysql) BytesLiteral(text string) string { return "'" + text + "'" }

func (mysql) Guards() Guards { return GuardsNothing }

func (mysql) classify(err error) (*Error, bool) {
	f, ok := field(err, "Number")
	if !ok || !f.CanUint() {
		return nil, false
	}
	code := fmt.Sprint("error ", f.Uint())
	switch f.Uint() {
	case 1062, 1586:
		_, index, _ := strings.Cut(err.Error(), " for key ")
		return refusal(byUnique, code, index), true
	case 1216, 1217, 1451, 1452, 1761, 1762:
		return refusal(byForeign, code, err.Error()), true
	case 1048, 1263, 1364:
		return refusal(byNotNull, code, err.Error()), true
	case 3819, 4025:
		return refusal(byCheck, code, err.Error()), true
	case 1118, 1264, 1265, 1292, 1365, 1366, 1367, 1406, 1411, 1416, 1525, 1690, 3140, 3157, 3854, 3988:
		return refusal(byType, code, err.Error()), true
	case 1526:
		return refusal(byPartition, code, ""), true
	case 1290, 1792, 1836:
		return readOnly(err), true
	case 1969, 3024:
		return timedOut(err, "max_statement_time or max_execution_time"), true
	case 1644:
		return refusal(byTrigger, code, ""), true
	case 1020, 1205, 1213, 1412, 1615:
		return verbatim(Conflict, err), true
	case 1040, 1053, 1152, 1158, 1159, 1160, 1161, 1180, 1203, 1226, 1317, 1461, 1927, 3169, 4031:
		return verbatim(Unavailable, err), true
	case 1021, 1044, 1045, 1046, 1049, 1050, 1054, 1059, 1060, 1071, 1103, 1114, 1130, 1142, 1143, 1146, 1153, 1166, 1305:
		return verbatim(Permanent, err), true
	case 1105: // stands for many causes, of which this one quotes no value
		if strings.Contains(err.Error(), "max_allowed_packet") {
			return verbatim(Permanent, err), true
		}
	}
	return withheld(code), true
}

func (mysql) read(col *Column) string {
	name := "t." + col.sql
	switch col.Kind {
	case Text, Bytes, Int, Bool, Set, Geometry:
		return name
	case Float32, Float64: // as text, a FLOAT has six digits
		return name + " + 0e0"
	case Bits:
		return fmt.Sprintf("LPAD(BIN(%s + 0), %d, '0')", name, col.length)
	}
	return "CAST(" + name + " AS CHAR)" // and so not parsed by the driver, in its own zone
}

func (mysql) param(col *Column, _ int) string {
	if col.Kind == Decimal { // a string would be compared as a float
		return fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", col.scale)
	}
	return "?"
}

func (mysql) arg(col *Column, v Value) any {
	if v.IsNull() {
		return nil
	}
	switch text := v.Str(); col.Kind {
	case Bytes, Geometry:
		return v.Text
	case Int, Bool:
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n
		}
		return v.Int()
	case Bits:
		n, _ := strconv.ParseUint(text, 2, 64)
		return n
	case Float32, Float64:
		bits, _ := col.floatSize()
		f, _ := strconv.ParseFloat(text, bits)
		return f
	case Timestamp, Zoned:
		return strings.Replace(text, "T", " ", 1)
	default:
		return text
	}
}

// after spells the comparison out, since one of rows would not use the index.
func (mysql) after(cols []*Column, bind func(int) string) (condition, order string) {
	term := func(_ int, col *Column) string {
		if col.labels != nil { // an ENUM sorts by number, but compares as text
			return "CONCAT(t." + col.sql + ")"
		}
		return "t." + col.sql
	}
	for i, col := range cols {
		if condition += "(" + term(i, col) + " > " + bind(i); i < len(cols)-1 {
			condition += " OR " + term(i, col) + " = " + bind(i) + " AND "
		}
	}
	return condition + strings.Repeat(")", len(cols)), list(cols, term)
}

// selectRows joins one SELECT for each key. With IN, the optimizer may scan a
// small table, and so lock all of it.
func (d mysql) selectRows(ctx context.Context, c *Conn, t *Table, cols []*Column, keys [][]Value, lock Lock, each func(int, []Value) error) error {
	const n = 64
	rest := reads(d, cols) + " FROM " + t.SQL + " t WHERE " + keyMatches(d, t) + d.lockClause(lock) + ")"
	selects := make([]string, min(n, len(keys)))
	for i := range selects {
		selects[i] = "(SELECT " + strconv.Itoa(i) + rest
	}
	for start, chunk := range chunks(keys, n, chunkSize) {
		query := strings.Join(selects[:len(chunk)], " UNION ALL ")
		if err := c.query(ctx, query, true, appendArgs(nil, d, t.Key, chunk...), numbered(start, each)); err != nil {
			return err
		}
	}
	return nil
}

// mysqlParams is small, since each last statement of another length is parsed anew.
const mysqlParams = 800

func (mysql) insertRows(ctx context.Context, c *Conn, t *Table, cols []*Column, rows [][]Value) error {
	return insertValues(ctx, c, t, "INSERT INTO "+t.SQL, "", cols, rows, mysqlParams)
}

// updateRows uses ON DUPLICATE KEY only on the library's own tables. On the
// user's it could hit another row through a second unique index.
func (mysql) updateRows(ctx context.Context, c *Conn, t *Table, w Write, rows [][]Value) (bool, error) {
	cols := slices.Concat(t.Key, w.Set)
	if t.own && !slices.ContainsFunc(t.Columns, func(col *Column) bool { return col.NotNull && !slices.Contains(cols, col) }) {
		sets := list(w.Set, func(_ int, col *Column) string { return col.sql + " = VALUES(" + col.sql + ")" })
		return true, insertValues(ctx, c, t, "INSERT INTO "+t.SQL, " ON DUPLICATE KEY UPDATE "+sets, cols, rows, mysqlParams)
	}
	n, err := updateEach(ctx, c, "UPDATE "+t.SQL, t, w, rows)
	if err != nil || n == len(rows) {
		return true, err
	}
	return c.holdsAll(ctx, t, rows) // rows that stay the same are not counted
}

func (mysql) deleteRows(ctx context.Context, c *Conn, t *Table, keys [][]Value) error {
	if c.mode == Snapshot {
		// Deleting a row that is not there would lock the gap against other writers.
		var held [][]Value
		err := c.Select(ctx, t, nil, keys, NoLock, func(i int, _ []Value) error { held = append(held, keys[i]); return nil })
		if err != nil {
			return err
		}
		keys = held
	}
	return deleteEach(ctx, c, t, keys)
}
