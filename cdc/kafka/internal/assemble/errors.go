package assemble

import (
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
)

// detour ends the cure of most stops. A gate takes over from tables in any state.
const detour = "run without Transactions until that is passed"

func stop(code, table string, err error) error {
	return &cdc.Error{Code: code, Table: table, Options: []string{"Transactions"}, Err: err}
}

var (
	errNoMetadata = stop("no-transactions", "", errors.New("the change does not name its transaction; have the connector send envelopes, without "+
		"ExtractNewRecordState, and set provide.transaction.metadata=true; for changes that were sent before, "+detour))
	errNoOrder = stop("no-commit-order", "", errors.New("the change has neither a sequence of PostgreSQL nor a GTID; "+
		"on MySQL set gtid_mode=ON and enforce_gtid_consistency=ON; for changes that were sent before, "+detour))
	errLaterSnapshot = stop("later-snapshot", "", errors.New("a snapshot has been taken among the transactions, and nothing says where it belongs; "+detour))
)

const repairCure = detour + ", repair the table from the source (`sink repair`), and go on with Transactions"

func missingRows(end *Boundary, table string, n int) error {
	cause := "if the connector is running, remove any transform or errors.tolerance that drops messages"
	if end.Origin != "" {
		cause += ", set binlog_transaction_compression=OFF" // with it, different rows share a number
	}
	return stop("missing-rows", table, fmt.Errorf("transaction %s, committed at %s, lacks %d of its %d rows of table %q, and they have had time to come; "+
		"%s, then %s", end.ID, end.Position, n, end.Rows[table], table, cause, repairCure))
}

func halfKeyChange(end *Boundary, table string) error {
	return stop("key-change-half-done", table, fmt.Errorf("transaction %s, committed at %s, changes a key of table %q, and the connector lost one half of that change; %s",
		end.ID, end.Position, table, repairCure))
}

func otherOrigin(id, last string) error {
	return stop("other-origin", "", fmt.Errorf("transaction %s follows %s, and the GTIDs of two servers have no order; after a failover, %s", id, last, detour))
}

func wentBack(r *Record) error {
	return stop("commit-order-restarted", r.Table, fmt.Errorf("transaction %q of table %q is newer than those applied, but has a lower position, as after a failover; %s",
		r.ID, r.Table, detour))
}
