package sqlstore_test

import (
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// The key's version is from another partition than its last message. Of its two
// changes in the last batch, only the first is earlier than the stored time.
func TestWritingFirstChecksTheTimeOfEachChange(t *testing.T) {
	eachTwins(t, func(w *world, newTwins func(string) *twins) {
		s := &streamed{twins: newTwins("t"), order: stream.Source}
		send := func(partition int32, changes ...cdc.Change[cdc.Row]) {
			for i := range changes {
				changes[i].Version = changes[i].Version.WithTie(uint64(s.next[partition]) + uint64(i))
			}
			s.send(partition, changes...)
		}
		send(0, timed(0, 1, 1, 100))
		send(1, timed(2, 1, 2, 100), timed(2, 1, 3, 100), timed(2, 1, 4, 100), timed(2, 1, 5, 100), timed(1, 2, 50, 10000))
		send(0, timed(1, 1, 40, 9999))
		send(0, timed(1, 3, 60, 200), timed(1, 4, 70, 10001))
	})
}
