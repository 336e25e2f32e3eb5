package cdctest

import (
	"fmt"
	"math"
	"slices"
)

// A mistake is an entry of docs/review.md. The zero value is none of them.
type mistake struct {
	entry int
	text  string
}

func (m mistake) String() string {
	if m.entry == 0 {
		return "This is none of the mistakes in cdcapply's docs/review.md. Look at how the last record is handled."
	}
	return fmt.Sprintf("Likely mistake: %s. See entry %d of cdcapply's docs/review.md.", m.text, m.entry)
}

// diagnose guesses the mistake behind f from the shrunk script s. Whatever is
// left in s is needed for the failure, so the rarest thing in it is the clue.
func (c *checker) diagnose(s script, f *failure) (mistake, error) {
	needsPartitions := false
	if c.cfg.Faults.has(Partitions) {
		single := c.cfg
		single.Faults &^= Partitions
		g, err := c.sweep(newPlan(single, s))
		if err != nil {
			return mistake{}, err
		}
		needsPartitions = g == nil
	}

	did := func(test func(action) bool) bool { return slices.ContainsFunc(s, test) }
	had := func(t trait) bool { return did(func(a action) bool { return a.traits.has(t) }) }
	fed := func(test func(line) bool) bool {
		return slices.ContainsFunc(f.trace, func(l line) bool { return l.entry != nil && test(l) })
	}
	broke := func(laws ...law) bool { return slices.Contains(laws, f.law) }
	var (
		late      = fed(func(l line) bool { return l.cause != "" })
		tombstone = fed(func(l line) bool { return l.kind == kindTombstone })
		zeroKey   = fed(func(l line) bool { return l.row.ID == 0 && l.kind != kindTruncate })
		bigKey    = fed(func(l line) bool { return l.row.ID > math.MaxInt32 })
		oddText   = did(func(a action) bool { return a.text != 0 })
		emptyText = did(func(a action) bool { return a.text != 0 && oddTexts[a.text-1]("a") == "" })
		pause     = did(func(a action) bool { return a.gap != 0 })
		unfit     = broke(lawAccepts, lawNoPanic)
	)
	for _, clue := range []struct {
		found bool
		mistake
	}{
		{broke(lawAborted), mistake{15, "applies records of aborted transactions"}},
		{s.has(doCrowd), mistake{18, "remembers or writes only so many keys"}},
		{s.has(doJump), mistake{19, "compares positions as text, or in too small a type"}},
		{emptyText || zeroKey, mistake{20, "takes an empty or zero value for none"}},
		{oddText, mistake{21, "alters text, or compares only part of it"}},
		{had(respelt), mistake{22, "compares keys by their bytes"}},
		{bigKey, mistake{14, "reads keys through float64, or another type that is too small"}},
		{s.has(doTruncate), mistake{25, "ignores a truncate, or applies it whatever its version"}},
		{needsPartitions, mistake{24, "keeps one position for all partitions"}},
		{s.has(doStall), mistake{13, "checks the version and writes in two steps"}},
		{s.has(doCrash) && broke(lawCrash) && !s.has(doRepeat, doReplay, doResend, doHoldBack), mistake{12, "commits the offset before the write"}},
		{s.has(doBatch), mistake{23, "loses the order or a part of a batch"}},
		{s.has(doBadRecord), mistake{4, "takes empty bytes, null or a parse error for a delete, or cannot go on after one"}},
		{s.has(doSnapshot), mistake{17, "reads the log from before its snapshot, or forgets the snapshot's position"}},
		{broke(lawUnchanged) || had(sameBio), mistake{7, "writes the unavailable-value placeholder, or loses the column that it stands for"}},
		{broke(lawNull) || had(nullEmail), mistake{5, `takes a null field for a delete, or for "unchanged"`}},
		{had(lowLSN), mistake{9, "orders by PostgreSQL's change LSN"}},
		{had(sameTx | clockBack), mistake{8, "orders by timestamp, or by transaction"}},
		{pause && late, mistake{16, "forgets delete markers inside the replay window"}},
		{late && broke(lawStaysDead, lawDeletes, lawKeyChange), mistake{2, "forgets the version on delete, or keeps none"}},
		{late && !unfit, mistake{3, "lets the last arrival win"}},
		{s.has(doChangeKey), mistake{10, "keeps the old row after a key change, or loses the new one"}},
		{broke(lawCreateAgain), mistake{11, "never lets a deleted key be created again"}},
		{tombstone && (unfit || broke(lawDeletes) && (c.cfg.Format == Compacted || s.has(doCompact))), mistake{6, "ignores tombstones, or cannot read them"}},
		{broke(lawDeletes), mistake{1, "skips a message that has no after"}},
	} {
		if clue.found {
			return clue.mistake, nil
		}
	}
	return mistake{}, nil
}
