// Package dburl opens the database that a person names on a command line, and
// keeps its password out of every message.
package dburl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/cdcapply/cdcapply/internal/retry"

	_ "github.com/cdcapply/cdcapply/store/sqlstore/pgxtx" // for fewer round trips
)

// Kind is a family of databases. The zero value is none.
type Kind int

// The kinds. MySQL includes MariaDB.
const (
	SQLite Kind = iota + 1
	Postgres
	MySQL
)

// String returns "sqlite", "postgres" or "mysql".
func (k Kind) String() string {
	switch k {
	case SQLite:
		return "sqlite"
	case Postgres:
		return "postgres"
	case MySQL:
		return "mysql"
	}
	return fmt.Sprintf("Kind(%d)", int(k))
}

const (
	forms       = "use postgres://user:password@host:port/database, mysql://user:password@host:port/database, or the path of a SQLite file"
	busyTimeout = time.Minute
)

// A driver's own connection string, or a URL with a slash missing, would
// otherwise become a SQLite file with the password in its name.
var notAFile = regexp.MustCompile(`(?i)@(tcp|unix)\(|^[^/\\]*:[^/\\]*@|(^|\s)(host|dbname|password)\s*=|^(postgres|postgresql|mysql|mariadb)(:|//)|^:memory:$`)

// Open opens a postgres://, postgresql://, mysql:// or mariadb:// URL, or else
// a SQLite file, which it creates if need be. It does not connect to a server.
// A URL's query holds the driver's own parameters.
func Open(fileOrURL string) (*sql.DB, Kind, error) { return open(fileOrURL, openSQLite) }

// OpenSource is [Open] for somebody else's database. A SQLite file is only read,
// and keeps its journal mode.
func OpenSource(fileOrURL string) (*sql.DB, Kind, error) {
	return open(fileOrURL, func(path string) (*sql.DB, error) { return openFile(path, url.Values{"mode": {"ro"}}) })
}

func open(fileOrURL string, file func(path string) (*sql.DB, error)) (*sql.DB, Kind, error) {
	db, kind, err := openByScheme(fileOrURL, file)
	if err != nil {
		return nil, 0, fmt.Errorf("database %q: %w", Redact(fileOrURL), err)
	}
	return db, kind, nil
}

func openByScheme(name string, file func(path string) (*sql.DB, error)) (*sql.DB, Kind, error) {
	scheme, rest, isURL := strings.Cut(name, "://")
	if !isURL {
		if name == "" || notAFile.MatchString(name) {
			return nil, 0, errors.New("neither a URL nor a file name; " + forms)
		}
		db, err := file(name)
		return db, SQLite, err
	}
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		db, err := openPostgres(rest)
		return db, Postgres, err
	case "mysql", "mariadb":
		db, err := openMySQL(rest)
		return db, MySQL, err
	}
	return nil, 0, errors.New("unknown URL scheme; " + forms)
}

var errMalformed = errors.New("malformed URL; check the port, and percent-encode any of @ / ? # % and blanks in the password and parameters")

// misplacesPassword reports whether a parser would read part of the password
// as a host or database name, which later errors would then print.
func misplacesPassword(afterScheme string) bool {
	end := strings.IndexAny(afterScheme, "/?#")
	return strings.Count(afterScheme, "@") > 1 || end >= 0 && strings.ContainsAny(afterScheme[end:], "@#")
}

func openPostgres(afterScheme string) (*sql.DB, error) {
	if misplacesPassword(afterScheme) {
		return nil, errMalformed
	}
	cfg, err := pgx.ParseConfig("postgres://" + afterScheme)
	if err == nil {
		cfg.RuntimeParams["client_encoding"] = "UTF8" // not the server's, which may be another
		return stdlib.OpenDB(*cfg), nil
	}
	// The driver's error may quote the URL, so ask again without the password.
	if _, err := pgx.ParseConfig(Redact("postgres://" + afterScheme)); err != nil {
		return nil, err
	}
	return nil, errMalformed
}

func openMySQL(afterScheme string) (*sql.DB, error) {
	cfg, err := mysqlConfig(afterScheme)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func mysqlConfig(afterScheme string) (*mysql.Config, error) {
	u, err := url.Parse("mysql://" + afterScheme)
	if err != nil || misplacesPassword(afterScheme) {
		return nil, errMalformed
	}
	params, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformed
	}
	user := u.User.Username()
	password, _ := u.User.Password()
	for name := range params {
		// The driver would send these two to the server as variables.
		switch strings.ToLower(name) {
		case "user":
			user = params.Get(name)
			params.Del(name)
		case "password":
			password = params.Get(name)
			params.Del(name)
		}
	}
	host, port := u.Hostname(), u.Port()
	if host == "" {
		host = "127.0.0.1"
	}
	if port == "" {
		port = "3306"
	}
	// The driver splits lists at commas before it decodes them.
	query := strings.ReplaceAll(params.Encode(), "%2C", ",")
	cfg, err := mysql.ParseDSN("tcp(" + net.JoinHostPort(host, port) + ")/?" + query)
	if err != nil {
		return nil, err
	}
	cfg.User, cfg.Passwd, cfg.DBName = user, password, strings.TrimPrefix(u.Path, "/")
	return cfg, nil
}

func openFile(path string, params url.Values) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	params["_pragma"] = slices.Insert(params["_pragma"], 0, fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()))
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: params.Encode()}
	return sql.Open("sqlite", dsn.String())
}

func openSQLite(path string) (*sql.DB, error) {
	db, err := openFile(path, url.Values{"_pragma": {
		"synchronous(FULL)",
		"foreign_keys(ON)",
		"cache_size(-32768)", // KiB; with less, a large batch reads its pages twice
	}})
	if err != nil {
		return nil, err
	}
	// The switch to WAL ignores the busy timeout, so of several processes that
	// open a new file at once, some have to try again.
	patiently := retry.Policy{First: 10 * time.Millisecond, Longest: 100 * time.Millisecond, Judge: func(err error, failingFor time.Duration) error {
		if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == sqlitelib.SQLITE_BUSY && failingFor < busyTimeout {
			return nil
		}
		return fmt.Errorf("%w; it must be a SQLite file, or a new file in a folder that exists and is writable", err)
	}}
	if err := patiently.Do(context.Background(), func() error { _, err := db.Exec("PRAGMA journal_mode=WAL"); return err }); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}
