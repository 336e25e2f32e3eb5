package testdb

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

type mysql struct {
	server  string
	mariadb bool
}

func findMySQL(bin string) (engine, error) {
	server, ok := findProgram(bin, "CDCAPPLY_MYSQL_BIN", []string{"mariadbd", "mysqld"},
		[]string{"/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin"})
	if !ok {
		return nil, fmt.Errorf("MariaDB or MySQL is %w: run `apt-get install mariadb-server`, or set CDCAPPLY_MYSQL_BIN to the folder that holds mariadbd or mysqld", ErrNotInstalled)
	}
	version, err := exec.Command(server, "--no-defaults", "--version").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w: %s", server, err, version)
	}
	return mysql{server, bytes.Contains(version, []byte("MariaDB"))}, nil
}

// common are the settings that the data folder is both made and served with.
func (m mysql) common(s *Server) []string {
	args := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.dir, "--innodb-use-native-aio=0"}
	if !s.opts.Durable {
		args = append(args, "--innodb-doublewrite=0", "--innodb-flush-method=nosync")
		if m.mariadb {
			args = append(args, "--debug-no-sync", "--innodb-log-file-size=32M")
		}
	}
	return args
}

func (m mysql) install(s *Server) (*exec.Cmd, error) {
	err := s.write("init.sql", fmt.Sprintf("CREATE USER IF NOT EXISTS '%s'@'127.0.0.1' IDENTIFIED BY '%s';\n"+
		"GRANT ALL ON *.* TO '%[1]s'@'127.0.0.1' WITH GRANT OPTION;\n", adminUser, s.password))
	if err != nil {
		return nil, err
	}
	if !m.mariadb {
		return exec.Command(m.server, append(m.common(s), "--initialize")...), nil
	}
	base := filepath.Dir(filepath.Dir(m.server))
	for _, dir := range []string{"bin", "scripts"} {
		if script, err := exec.LookPath(filepath.Join(base, dir, "mariadb-install-db")); err == nil {
			return exec.Command(script, append(m.common(s), "--basedir="+base, "--skip-test-db", "--skip-name-resolve")...), nil
		}
	}
	return nil, fmt.Errorf("mariadb-install-db is %w under %s: run `apt-get install mariadb-server`", ErrNotInstalled, base)
}

func (m mysql) serve(s *Server) *exec.Cmd {
	args := append(m.common(s), "--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.Port),
		// Relative to the data folder, since a socket's path must be short.
		"--socket=socket", "--init-file="+s.path("init.sql"), "--skip-name-resolve",
		"--character-set-server=utf8mb4", "--default-time-zone=+00:00", "--max-connections=300")
	if !m.mariadb {
		args = append(args, "--mysqlx=OFF")
	}
	if !s.opts.Durable {
		// Commits are still written to the kernel, so they survive Kill.
		args = append(args, "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0")
	}
	if s.opts.ChangeLog {
		args = append(args, "--log-bin=binlog", "--server-id=1", "--loose-binlog-format=ROW")
	} else {
		args = append(args, "--skip-log-bin")
	}
	return exec.Command(m.server, append(args, s.opts.Args...)...)
}

func (mysql) quit() syscall.Signal { return syscall.SIGKILL }

func (mysql) systemDatabase() string { return "mysql" }

func (mysql) create(name, password string) []string {
	return []string{
		fmt.Sprintf("CREATE DATABASE `%s`", name),
		fmt.Sprintf("CREATE USER '%s'@'127.0.0.1' IDENTIFIED BY '%s'", name, password),
		fmt.Sprintf("GRANT ALL ON `%s`.* TO '%[1]s'@'127.0.0.1'", name),
	}
}

// drop gives up on a database that a test has left locked. The others must go,
// since MariaDB opens every table of the server to find one's foreign keys.
func (m mysql) drop(name string) []string {
	statements := []string{fmt.Sprintf("DROP USER '%s'@'127.0.0.1'", name)}
	if m.mariadb {
		statements = append(statements, fmt.Sprintf("BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; "+
			"SET STATEMENT lock_wait_timeout = 0, innodb_lock_wait_timeout = 0 FOR DROP DATABASE `%s`; END", name))
	}
	return statements
}
