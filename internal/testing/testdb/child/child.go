// Package child runs servers that do not outlive the process that started
// them, even if that process is killed.
package child

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a program that was started.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs cmd, appending its output to the file log. If this process ends
// first, the program is sent the signal orphaned.
func Start(cmd *exec.Cmd, log string, orphaned syscall.Signal) (*Process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close() //nolint:errcheck // only the child writes to it
	cmd.Stdout, cmd.Stderr = out, out
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release, err := atExit(`kill -"$1" "$2"`, strconv.Itoa(int(orphaned)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode reports it
		release()
		close(p.done)
	}()
	return p, nil
}

// End sends sig, unless the program has ended, and waits for it to end.
func (p *Process) End(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if it has ended
	<-p.done
}

// Signal sends sig, and does not wait.
func (p *Process) Signal(sig syscall.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the program to end. It is -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Await calls ready until it succeeds, the program ends or ctx is done.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s ended (%v); its log ends:\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, p.Tail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w (%w); its log ends:\n%s", filepath.Base(p.cmd.Path), ctx.Err(), err, p.Tail())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of the log.
func (p *Process) Tail() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// TempDir makes a folder that is removed by remove, or else soon after this
// process ends.
func TempDir(pattern string) (dir string, remove func() error, err error) {
	if dir, err = os.MkdirTemp("", pattern); err != nil {
		return "", nil, err
	}
	// The pause lets orphaned servers stop writing to it.
	release, err := atExit(`sleep 2; rm -rf -- "$1"`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() error {
		release()
		return os.RemoveAll(dir)
	}, nil
}

// FreePort returns a loopback port that nothing listens on just now.
func FreePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// atExit has a shell run script when this process ends, unless release is
// called first. The shell learns of the end because its input closes, which
// also happens after SIGKILL.
func atExit(script string, args ...string) (release func(), err error) {
	sh := exec.Command("sh", append([]string{"-c", "read -r line; " + script, "sh"}, args...)...)
	detach(sh)
	if _, err := sh.StdinPipe(); err != nil {
		return nil, err
	}
	if err := sh.Start(); err != nil {
		return nil, err
	}
	// Waiting also keeps the garbage collector from closing the shell's input,
	// should the caller drop release.
	done := make(chan struct{})
	go func() {
		_ = sh.Wait() // reports the kill
		close(done)
	}()
	return func() {
		_ = sh.Process.Kill() // fails only if it has ended
		<-done
	}, nil
}
