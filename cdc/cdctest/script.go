package cdctest

import (
	"time"

	"pgregory.net/rapid"
)

// A script is a history and its faults, in order of time. Every script is
// valid, since an action that makes no sense where it stands does nothing.
// That lets the shrinker drop or simplify any part.
type script []action

// An action is one thing that happens. In each field, zero is the simplest.
type action struct {
	verb    verb
	key, to int // indexes into the keys
	back    int // how far back a fault reaches, or which bad value it sends
	gap     int // index into gaps: the time since the action before
	traits  trait
}

type verb int

const (
	doWrite verb = iota // create or update
	doDelete
	doChangeKey
	doResend
	doBadRecord
	doCompact
	doSnapshot
	doRepeat
	doReplay
	doHoldBack
	doCrash
	doStall
)

// A trait is a peculiarity of one change in the source.
type trait int

const (
	nullEmail   trait = 1 << iota
	oldValues         // the values of the first write again
	sameBio           // the large column is left out
	sameTx            // in the transaction of the change before
	clockBack         // stamped earlier than the change before
	lowLSN            // see source.position
	initialRead       // part of Debezium's initial snapshot
	aborted
	endOfTraits
)

func (t trait) has(other trait) bool { return t&other != 0 }

var (
	gaps = []time.Duration{time.Second, 10 * time.Minute, 24 * time.Hour, 365 * 24 * time.Hour}
	// The last two keys are the same float64.
	keys = []int64{1, 2, 3, 1<<53 + 1, 1 << 53}
)

const smallKeys = 3

var faultVerbs = []struct {
	fault Faults
	verb  verb
}{
	{Resend, doResend}, {BadRecords, doBadRecord}, {Compaction, doCompact}, {SnapshotStart, doSnapshot},
	{Repeats, doRepeat}, {Replay, doReplay}, {Reordering, doHoldBack}, {Crashes, doCrash}, {TwoWriters, doStall},
}

// scripts generates the scripts that cfg allows. Each uses only some of the
// faults and keys, so that the few it has meet each other often.
func scripts(cfg Config) *rapid.Generator[script] {
	traits := endOfTraits - 1
	if !cfg.Faults.has(UnchangedColumns) {
		traits &^= sameBio
	}
	if !cfg.Faults.has(Aborts) {
		traits &^= aborted
	}
	keyCount := len(keys)
	if cfg.SmallIDs {
		keyCount = smallKeys
	}
	return rapid.Custom(func(t *rapid.T) script {
		d := dice{t}
		var faults []verb
		for _, fv := range faultVerbs {
			if cfg.Faults.has(fv.fault) && d.oneIn(2) {
				faults = append(faults, fv.verb)
			}
		}
		first, spread := d.below(keyCount), 1+d.below(3)
		live := make([]bool, keyCount)
		s := make(script, 2+d.below(14))
		for i := range s {
			a := action{key: (first + d.below(spread)) % keyCount, to: (first + d.below(spread)) % keyCount}
			if d.oneIn(4) {
				a.gap = d.below(len(gaps))
			}
			switch {
			case i > 0 && len(faults) > 0 && d.below(5) < 2:
				a.verb, a.back = faults[d.below(len(faults))], d.below(6)
				s[i] = a
				continue
			case live[a.key] && !live[a.to] && d.oneIn(2):
				a.verb = doChangeKey
			case live[a.key] && d.below(5) < 2:
				a.verb = doDelete
			}
			for one := trait(1); one < endOfTraits; one <<= 1 {
				if traits.has(one) && d.oneIn(4) {
					a.traits |= one
				}
			}
			if !a.traits.has(aborted) || cfg.Format.debezium() {
				live[a.key] = a.verb == doWrite
				live[a.to] = live[a.to] || a.verb == doChangeKey
			}
			s[i] = a
		}
		return s
	})
}

// dice makes even choices. rapid's ranges favour their ends, which suits sizes
// but would starve most verbs and traits.
type dice struct{ t *rapid.T }

var coin = rapid.Bool()

func (d dice) below(n int) int {
	for {
		v := 0
		for size := 1; size < n; size *= 2 {
			if coin.Draw(d.t, "") {
				v += size
			}
		}
		if v < n {
			return v
		}
	}
}

func (d dice) oneIn(n int) bool { return d.below(n) == 0 }
