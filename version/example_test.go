package version_test

import (
	"fmt"
	"log"

	"github.com/cdcapply/cdcapply/version"
)

func Example() {
	before := version.Binlog(412, 73400320, version.Streamed)
	afterFailover := version.Binlog(7, 1520, version.Streamed).WithEpoch(1)
	fmt.Println(before, afterFailover, before.Less(afterFailover))
	// Output: binlog:412.73400320.1 binlog:7.1520.1@1 true
}

func ExampleNewScheme() {
	clock, err := version.NewScheme("hlc")
	if err != nil {
		log.Fatal(err)
	}
	_, err = clock.New(1700, 2, 0).Compare(version.Int(3))
	fmt.Println(err)
	// Output: versions have no order: hlc:1700.2 and int:3 have different schemes; start a new epoch to change scheme
}
