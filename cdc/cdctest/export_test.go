package cdctest

import (
	"errors"
	"testing"
	"time"
)

// Verdict takes a broken law apart.
func Verdict(err error) (law string, records int, stream string) {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return "", 0, ""
	}
	return string(f.law), f.records, f.stream
}

// Play feeds a stream, written as a failure prints it, to fresh consumers.
func Play(cfg Config, stream string, fresh func(*Env) Consumer) error {
	c := checker{cfg: cfg.withDefaults(), fresh: fresh}
	p, err := parsePlan(c.cfg, stream)
	if err != nil {
		return err
	}
	f, err := c.sweep(p)
	if f != nil {
		return f
	}
	return err
}

// SetPatience shortens the wait for a stuck feed during one test.
func SetPatience(t *testing.T, d time.Duration) {
	old := patience
	patience = d
	t.Cleanup(func() { patience = old })
}
