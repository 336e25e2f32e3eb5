package version

// A Phase says how a source came to send a row. At one position, the rows of
// an initial snapshot are older than the changes that are streamed.
type Phase uint8

const (
	// Snapshot is a row of the initial snapshot.
	Snapshot Phase = iota
	// Streamed is a change from the log, or a row of an incremental snapshot.
	Streamed
)

// Start returns the version that is older than all others of its epoch, and
// that compares with every scheme. It suits rows that were there before the
// stream began.
func Start(epoch uint32) Version { return Version{scheme: start, epoch: epoch} }

// Int returns a version for a counter that rises with each change of a key.
// 0 is valid; a negative n gives the invalid zero Version.
func Int(n int64) Version {
	if n < 0 {
		return Version{}
	}
	return integer.New(uint64(n), 0, 0)
}

// Postgres returns a version from the two numbers of Debezium's
// source.sequence: the LSN of the commit before the change's own (0 if null),
// and the LSN of the change.
//
// The change's LSN alone does not order even one key: an insert that waits for
// a lock keeps an LSN below that of the delete it waited for.
func Postgres(previousCommit uint64, phase Phase, lsn uint64) Version {
	return postgres.New(previousCommit, uint64(phase), lsn)
}

// Binlog returns a version from a MySQL or MariaDB binlog position. The file
// is the number that ends its name. The row number is left out because it can
// go down inside a compressed transaction; use [Version.WithTie].
func Binlog(file, pos uint64, phase Phase) Version {
	return binlog.New(file, pos, uint64(phase))
}

// SQLServer returns a version from the three fields of a commit LSN. The
// change's own LSN is left out because it can go down inside a transaction;
// use [Version.WithTie].
func SQLServer(file, block uint32, slot uint16, phase Phase) Version {
	return sqlServer.New(uint64(file)<<32|uint64(block), uint64(slot), uint64(phase))
}

// Oracle returns a version from a commit SCN (for a snapshot row, the
// snapshot's SCN) and the change's place in its transaction.
func Oracle(commitSCN uint64, phase Phase, place uint64) Version {
	return oracle.New(commitSCN, uint64(phase), place)
}

// Kafka returns the version of a record in a partition. Versions of different
// partitions have no order. A negative argument gives the invalid zero Version.
func Kafka(partition int32, offset int64) Version {
	if partition < 0 || offset < 0 {
		return Version{}
	}
	return kafka.New(uint64(partition), uint64(offset), 0)
}
