package maintain_test

import (
	"bytes"
	"testing"

	"github.com/cdcapply/cdcapply/cdc/stream"
)

func TestLiftedKeyTakesNothingFromItsOldKey(t *testing.T) {
	inEachOrder(t, func(t *testing.T, order stream.Order) {
		w := newWorld(2)
		r := newRig(t, inMemory(t), w, order)
		w.put(0)
		w.move(0, 1)
		r.catchUp()
		check(t, r.Erase(r.ctx, key(1)))
		must(r.Lift(r.ctx, key(1)))(t)
		r.replayChangesNothing()
		for record, err := range r.store.Scan(r.ctx) {
			if check(t, err); bytes.Contains(record.Extra, []byte(w.rows[1].Body)) {
				t.Errorf("the record of %s holds the erased row again: %q", record.Key, record.Extra)
			}
		}
	})
}

func TestLiftedKeyGetsNoHistoryFromUnderAFloor(t *testing.T) {
	stays := func(r *rig, secret string) {
		check(r.t, r.Erase(r.ctx, key(1)))
		must(r.Lift(r.ctx, key(1)))(r.t)
		r.apply(r.world.log[0]...)
		r.holdsNothingOf(secret)
	}
	inEachOrder(t, func(t *testing.T, order stream.Order) {
		t.Run("snapshot", func(t *testing.T) {
			w := newWorld(1)
			w.put(1)
			secret := w.rows[1].Body
			w.remove(1)
			stays(loaded(t, w, order), secret)
		})
		t.Run("truncate", func(t *testing.T) {
			w := newWorld(1)
			r := newRig(t, inMemory(t), w, order)
			w.put(1)
			secret := w.rows[1].Body
			w.truncate()
			r.catchUp()
			must(r.Prune(r.ctx, aSecond))(t)
			stays(r, secret)
		})
	})
}
