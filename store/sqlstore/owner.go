package sqlstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

const (
	// sharedTries is how often a writer may lose a race before it takes the
	// table to itself, where it cannot lose.
	sharedTries = 2
	// patience is how long a call waits out failures that may pass.
	patience = 4 * time.Second
	// schemaAge is how long a table's definition is trusted while nothing fails.
	schemaAge = time.Minute
)

// An access says how a transaction stands to others.
type access uint8

const (
	// reading sees a snapshot, and writes nothing.
	reading access = iota
	// shared reads a snapshot, and locks what it read only when it comes to write.
	shared
	// alone keeps all other writers out of each table from its first use.
	alone
)

// An owner gets a transaction committed. It alone decides to run one again.
//
// The first attempt takes shortcuts: it may write without reading first, it may
// share its table with other writers, and it trusts cached definitions. An attempt
// that fails, for whatever reason, is followed by one with a shortcut less. Only
// without any is a failure believed.
type owner struct {
	*engine // of the store that was called
	access  access
	// noParking is store.TransactOptions.NoParking.
	noParking bool
	// writesRows says that the transaction is Update's or Transact's, and so worth a pipeline.
	writesRows bool
	// marks are those that a shared transaction will read.
	marks []string

	// Definitions that were read before began are a shortcut, and those from
	// before trusted are not used.
	began, trusted time.Time
	lostRaces      int
	mustRead       bool
	// mended counts how often each table was mended.
	mended map[*cache]int
}

// run calls f in a transaction, until that commits or fails for good.
func (o *owner) run(ctx context.Context, f func(*transaction) error) error {
	if o.tx != nil && o.access == shared {
		o.access = alone // the caller's transaction cannot be begun again
	}
	o.began = time.Now()
	o.trusted = o.began.Add(-schemaAge)
	var x *transaction
	err := o.persist(ctx, func() error {
		for {
			x = &transaction{owner: o, culprit: o.engine}
			err := x.attempt(ctx, f)
			for _, t := range x.tables {
				if t.wroteFirst {
					t.engine.cache.luck.note(err == nil)
				}
			}
			if err == nil || !o.takeMoreCare(ctx, x) {
				return x.failure
			}
		}
	})
	return x.culprit.wrap(err)
}

// knownRole returns the role to begin a transaction in, as far as that is known.
func (o *owner) knownRole() sqldb.Mode {
	if sc := o.cache.schema.Load(); o.access != reading && (o.replicaRole || sc != nil && sc.role != 0) {
		return sqldb.AsReplica
	}
	return 0
}

// takeMoreCare gives up a shortcut of the attempt that failed, or else mends
// the table. It reports whether there was anything to do.
func (o *owner) takeMoreCare(ctx context.Context, x *transaction) bool {
	_, outgrew := errors.AsType[*outgrown](x.failure)
	_, callers := errors.AsType[callerError](x.failure)
	switch class := sqldb.ClassOf(x.failure); {
	case callers, ctx.Err() != nil, class == sqldb.Unavailable:
		return false
	case errors.Is(x.failure, errNeedsTx):
		o.cache.meetsOutbox.Store(true)
	case slices.ContainsFunc(x.tables, func(t *txn) bool { return t.wroteFirst }):
		o.mustRead = true
	case class == sqldb.Conflict && o.access != shared:
		return false
	case x.role != o.knownRole(): // it was saved with the table
	case outgrew:
		return o.mend(ctx, x)
	case class == sqldb.Conflict && o.lostRaces+1 < sharedTries:
		o.lostRaces++
	case o.access == shared:
		o.access = alone
	case x.trusting:
		o.trusted = o.began
	default:
		return o.mend(ctx, x)
	}
	return true
}

// mostMends is enough for a batch's schemas, its keys, its values and its untyped columns.
const mostMends = 6

// mend changes the table as the attempt that failed has asked, if it may.
func (o *owner) mend(ctx context.Context, x *transaction) bool {
	if o.mended == nil {
		o.mended = map[*cache]int{}
	}
	e := x.culprit
	need, outgrew := errors.AsType[*outgrown](x.failure)
	unknown, lacks := errors.AsType[*unknownColumns](x.failure)
	var err error
	switch {
	case o.mended[e.cache] == mostMends:
		return false
	case outgrew:
		err = e.adapt(ctx, need.sightings)
	case lacks && e.addColumns:
		if err = e.guessColumns(ctx, unknown); sqldb.ClassOf(err) < sqldb.Conflict && err != nil {
			err = errors.Join(x.failure, err)
		}
	default:
		return false
	}
	if err != nil {
		x.failure = err
		return false
	}
	o.mended[e.cache]++
	return true
}

// persist calls f again, after a pause, while it fails for a reason that may pass.
func (e *engine) persist(ctx context.Context, f func() error) error {
	began := time.Now()
	return retry.Policy{First: 10 * time.Millisecond, Longest: time.Second, Judge: func(err error, _ time.Duration) error {
		switch class := sqldb.ClassOf(err); {
		case class != sqldb.Conflict && class != sqldb.Unavailable:
			return err
		case e.tx != nil || time.Since(began) > patience:
			return transientError{err}
		}
		return nil
	}}.Do(ctx, f)
}
