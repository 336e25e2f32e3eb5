package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type postgres struct{}

func (postgres) Quote(name string) string { return quoteWith(`"`, name) }

var postgresOwnTypes = [...]string{"text", "bytea", "text", "bytea", "bigint", "boolean"}

func (postgres) OwnType(t OwnType) string {
	if t == OwnName {
		return `text COLLATE "C"`
	}
	return postgresOwnTypes[t]
}

func (postgres) TypeFor(value []byte) string {
	return typeFor(value, "text", "boolean", "numeric", "numeric")
}

func (postgres) TableOptions() string { return "" }

func (postgres) BytesLiteral(text string) string { return "'" + text + "'" }

// The planner's settings keep a table that was analysed while tiny from being
// scanned. They make any scan that remains look costly enough to compile. No plan
// depends on the values, and for a small batch planning costs more than running.
var postgresSettings = [][2]string{
	{"client_encoding", "UTF8"}, {"TimeZone", "UTC"}, {"DateStyle", "ISO, YMD"}, {"IntervalStyle", "iso_8601"},
	{"bytea_output", "hex"}, {"extra_float_digits", "3"},
	{"enable_seqscan", "off"}, {"enable_bitmapscan", "off"}, {"jit", "off"}, {"plan_cache_mode", "force_generic_plan"},
}

var postgresEnter, postgresUndo = func() (enter, undo string) {
	enter, undo = "SELECT current_setting('transaction_isolation')", "SELECT 1"
	for i, s := range postgresSettings {
		enter += fmt.Sprintf(", current_setting('%[1]s'), set_config('%[1]s', '%[2]s', true)", s[0], s[1])
		undo += fmt.Sprintf(", set_config('%s', $%d, true)", s[0], i+1)
	}
	return enter, undo
}()

// The second setting ends a client that has stopped reading an answer. Systems
// that lack it would log that for each transaction.
const postgresPatience = ", set_config('idle_in_transaction_session_timeout', '%[1]d', true), CASE WHEN version() LIKE '%%linux%%' THEN set_config('tcp_user_timeout', '%[1]d', true) END"

func (postgres) beforeBegin(context.Context, *Conn) error { return nil }

func (postgres) linger() string { return "SET LOCAL idle_in_transaction_session_timeout TO DEFAULT" }

func (postgres) enter(ctx context.Context, c *Conn) error {
	query, undo, settings := postgresEnter, postgresUndo, len(postgresSettings)
	if c.replica {
		settings++
		query += ", current_setting('session_replication_role'), set_config('session_replication_role', 'replica', true)"
		undo += fmt.Sprintf(", set_config('session_replication_role', $%d, true)", settings)
	}
	if c.mode == Snapshot { // see lockTable: a wait for a row need never end
		query += ", set_config('lock_timeout', '2s', true)"
	}
	if c.patience > 0 {
		query += fmt.Sprintf(postgresPatience, c.patience.Milliseconds())
	}
	if c.Tx == nil {
		return c.beginPrivate(ctx, query)
	}
	return c.Query(ctx, query, nil, func(row []Value) error {
		if level := row[0].Str(); c.joined && level != "read committed" {
			return fmt.Errorf("the transaction is %s, so it cannot see what other writers have committed; begin it as READ COMMITTED", strings.ToUpper(level))
		}
		var old []any
		for i := range settings {
			old = append(old, row[1+2*i].Str())
		}
		c.undo = func(ctx context.Context) error { return c.Exec(ctx, undo, old...) }
		return nil
	})
}

func (postgres) txOptions(mode Mode) *sql.TxOptions {
	if mode == Snapshot {
		return &sql.TxOptions{Isolation: sql.LevelRepeatableRead}
	}
	return &sql.TxOptions{Isolation: sql.LevelReadCommitted}
}

// A row's shared lockers can overtake one who waits for it, and so for ever.
// This mode stops them, and lets plain reads through.
func (postgres) lockTable(t *Table) string { return "LOCK TABLE " + t.SQL + " IN EXCLUSIVE MODE" }

func (postgres) lockClause(lock Lock) string {
	return [...]string{"", "", " FOR SHARE", " FOR NO KEY UPDATE", " FOR UPDATE"}[lock]
}

func (postgres) checkNow(ctx context.Context, c *Conn, t *Table) error {
	if !t.deferred {
		return nil
	}
	return t.blame(c.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"))
}

func (postgres) Guards() Guards { return GuardsWrites }

func (postgres) classify(err error) (*Error, bool) {
	server, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	if !ok || len(server.SQLState()) != 5 {
		return nil, false
	}
	state := server.SQLState()
	code, class := "SQLSTATE "+state, state[:2]
	cause := map[string]string{"23505": byUnique, "23P01": byUnique, "23503": byForeign, "23001": byForeign, "23502": byNotNull, "23514": byCheck, "P0001": byTrigger}[state]
	says := func(words string) bool { return strings.Contains(server.Error(), words) }
	switch {
	case state == "23514" && says("no partition of"):
		return refusal(byPartition, code, ""), true
	case cause != "":
		return refusal(cause, code, server.Error()), true
	case class == "22" || class == "23" || state == "54000": // the last is an index entry that is too large
		return refusal(byType, code, ""), true
	case state == "42601": // a syntax error, which ltree, tsquery and others give for a value, and quote it
		return refusal(byType, code, ""), true
	case class == "40" || state == "55P03":
		return verbatim(Conflict, err), true
	case state == "25006":
		return readOnly(err), true
	case state == "57014" || state == "25P04":
		return timedOut(err, "statement_timeout or transaction_timeout"), true
	case state == "42P05" || state == "26000":
		return curable(Permanent, "pooler", err, "a pooler such as PgBouncer shares sessions without their prepared statements; add default_query_exec_mode=exec to the database's URL, or set max_prepared_statements in PgBouncer 1.21 or later"), true
	case state == "08P01" && says("statement pooling"):
		return curable(Permanent, "pooler", err, "set PgBouncer's pool_mode to transaction or session"), true
	case state == "08P01" && says("unsupported startup parameter"):
		return curable(Permanent, "pooler", err, "take it out of the database's URL, or add it to PgBouncer's ignore_startup_parameters"), true
	case state == "08P01" && (says("authentication failed") || says("no such database") || says("no such user")): // PgBouncer has one code for all
		return curable(Permanent, "pooler", err, "check the database's URL against PgBouncer's [databases] and auth_file"), true
	case state == "42501" && says("session_replication_role"):
		return curable(Permanent, "replica-role-denied", err, "run GRANT SET ON PARAMETER session_replication_role for this user (before PostgreSQL 15, connect as a superuser)"), true
	case class == "08" || state == "53300" || state == "25P03" || strings.HasPrefix(state, "57P0") && state != "57P04":
		return verbatim(Unavailable, err), true
	case slices.Contains([]string{"0A", "25", "28", "3B", "3D", "3F", "42", "53", "55", "57", "58"}, class):
		return verbatim(Permanent, err), true
	}
	e := withheld(code)
	e.internal = state == "XX000"
	return e, true
}

func (postgres) read(col *Column) string {
	name := "t." + col.sql
	switch col.Kind {
	case Bytes, Int, Bool:
		return name + "::" + col.cast
	case Decimal:
		return name + "::numeric::text"
	case Array:
		if col.cast == "numeric[]" {
			return name + "::numeric[]::text"
		}
	case Other: // a cast to text can differ from the type's own output
		return "CASE WHEN " + name + "::text IS NOT NULL THEN concat(" + name + ") END"
	}
	return name + "::text"
}

func (postgres) param(col *Column, n int) string { return fmt.Sprintf("$%d::text::%s", n, col.cast) }

func (postgres) arg(col *Column, v Value) any {
	if v.IsNull() {
		return nil
	}
	return string(postgresText(col, v.Text))
}

func (postgres) after(cols []*Column, bind func(int) string) (condition, order string) {
	return afterTuple(cols, bind)
}

// postgresChunk bounds the memory that one statement takes, here and in the server.
const postgresChunk = 16 << 20

// joinsByIndex matches t with u. Unlike =, this form can be neither hashed nor
// merged, so the only plan left looks each key up, whatever the statistics say.
func joinsByIndex(t *Table) string {
	return joinEach(t.Key, " AND ", func(i int, col *Column) string { return "t." + col.sql + " = ANY(ARRAY[" + unnested(i, col) + "])" })
}

func (d postgres) selectRows(ctx context.Context, c *Conn, t *Table, cols []*Column, keys [][]Value, lock Lock, each func(int, []Value) error) error {
	match := joinEach(t.Key, " AND ", func(i int, col *Column) string { return "t." + col.sql + " = " + unnested(i, col) })
	query := "SELECT u.n - 1, x.* FROM " + unnest(t.Key, 0) + " u, LATERAL (SELECT " + strings.TrimPrefix(reads(d, cols), ", ") +
		" FROM " + t.SQL + " t WHERE " + match + " OFFSET 0" + d.lockClause(lock) + ") x"
	for start, chunk := range chunks(keys, len(keys), postgresChunk) {
		if err := c.Query(ctx, query, c.arrays(t.Key, chunk), numbered(start, each)); err != nil {
			return err
		}
	}
	return nil
}

// postgresSQL spells s, whose parameters are an array for each of cols and follow
// some others. Mode Snapshot sees by itself whether a row to hold has changed.
func postgresSQL(s Statement, others int) (text string, cols []*Column) {
	t := s.Table
	cols = slices.Concat(t.Key, s.Set)
	from, where := unnest(cols, others)+" u", joinsByIndex(t)
	switch s.Verb {
	case Insert:
		return "INSERT INTO " + t.SQL + " (" + list(cols, quotedName) + ") OVERRIDING SYSTEM VALUE SELECT " + list(cols, unnested) + " FROM " + from, cols
	case Delete:
		return "DELETE FROM " + t.SQL + " t USING " + unnest(t.Key, others) + " u WHERE " + where, t.Key
	case Hold:
		return "SELECT FROM " + t.SQL + " t, " + unnest(t.Key, others) + " u WHERE " + where + postgres{}.lockClause(s.Lock) + " OF t", t.Key
	}
	sets, where := postgresSets(s)
	if len(sets) == 0 {
		return "SELECT FROM " + t.SQL + " t, " + from + " WHERE " + where, cols
	}
	return "UPDATE " + t.SQL + " t SET " + strings.Join(sets, ", ") + " FROM " + from + " WHERE " + where, cols
}

// postgresSets spells what an update of t from u assigns, and to which rows.
func postgresSets(s Statement) (sets []string, where string) {
	where = joinsByIndex(s.Table)
	for i, col := range s.Set {
		if value := unnested(len(s.Table.Key)+i, col); col.Fixed {
			where += " AND t." + col.sql + " IS NOT DISTINCT FROM " + value
		} else {
			sets = append(sets, col.sql+" = "+value)
		}
	}
	for _, col := range s.Reset {
		sets = append(sets, col.sql+" = DEFAULT")
	}
	return sets, where
}

func (postgres) insertRows(ctx context.Context, c *Conn, t *Table, cols []*Column, rows [][]Value) error {
	n, err := execArrays(ctx, c, Statement{Verb: Insert, Table: t, Write: Write{Set: cols[len(t.Key):]}, Rows: rows})
	if err != nil || n == len(rows) {
		return err
	}
	return c.confirm(ctx, t, rows, len(rows))
}

func (postgres) updateRows(ctx context.Context, c *Conn, t *Table, w Write, rows [][]Value) (bool, error) {
	n, err := execArrays(ctx, c, Statement{Verb: Update, Table: t, Write: w, Rows: rows})
	return n == len(rows), err
}

func (postgres) deleteRows(ctx context.Context, c *Conn, t *Table, keys [][]Value) error {
	n, err := execArrays(ctx, c, Statement{Verb: Delete, Table: t, Rows: keys})
	if err != nil || n == len(keys) {
		return err
	}
	return c.confirm(ctx, t, keys, 0)
}

func execArrays(ctx context.Context, c *Conn, s Statement) (count int, err error) {
	text, cols := postgresSQL(s, 0)
	for _, chunk := range chunks(s.Rows, len(s.Rows), postgresChunk) {
		n, err := c.exec(ctx, text, false, c.arrays(cols, chunk))
		if err != nil {
			return 0, err
		}
		count += n
	}
	return count, nil
}
