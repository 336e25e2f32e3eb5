package maintain_test

import (
	"testing"

	"github.com/cdcapply/cdcapply/cdc/stream"
)

func TestRepairedRowKeepsItsValuesUnderANewKey(t *testing.T) {
	inEachOrder(t, func(t *testing.T, order stream.Order) {
		w := newWorld(2)
		r := newRig(t, inMemory(t), w, order)
		w.put(0)
		r.catchUp()
		w.losing = true
		w.put(0)
		w.losing = false
		must(r.Repair(r.ctx, verifyOptions{Source: w}))(t)
		w.move(0, 1)
		r.catchUp()
		r.replayChangesNothing()
		r.equalsSource()
	})
}
