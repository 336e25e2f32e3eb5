// Package maintain holds the jobs that a table needs over the years.
//
//   - Look: [Table.Status], [Table.Explain].
//   - Forget: [Table.Prune] drops old delete markers, [Table.Erase] one key's data.
//   - Start from rows: [Table.Restore] from another store, [Table.Load] from
//     somebody else's snapshot.
//   - Start again: [Table.Resync], then [Table.Sweep].
//   - Look back: [Table.History], [Table.AsOf], [Table.Rebuild].
//   - Check: [Table.Verify], [Table.Repair].
//
// Each job works in small transactions that check again what they are about to
// change, so it needs bounded memory and can run beside the stream. After a
// crash, run it again.
//
// The caller must guarantee what the store cannot show:
//
//  1. No replay or restore reaches further back than the window given to Prune.
//  2. The position given to Load is exactly that of the snapshot.
//  3. The offsets given to Resync lie between the old source's last message
//     and the new snapshot's first.
//  4. Consumers start anew after Restore, Load or Resync, since those set the
//     positions from which they read.
//
// Errors hold no keys and no row values. Results do, where they must.
package maintain
