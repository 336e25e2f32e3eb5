package rowkey

// An Origin says how a decoder came by a change's key, so that a stream can
// refuse to mix keys that would put one row under two. It is the type of
// cdc.Change.KeyFrom, where no internal type may show.
type Origin = uint8

const (
	// AsSent is the message's own key.
	AsSent Origin = iota
	// Agreed is made of named columns. The message has that key, or none.
	Agreed
	// Respelt is the message's key in another spelling, or a part of it.
	Respelt
	// OfRow is made of named columns, and the message has another key.
	OfRow
	// Presumed is the message's key, taken for the named columns in a delete
	// that has no row to prove it.
	Presumed
	// Kept is the message's own key where a new table would get another, because
	// the first release has filled this one.
	Kept
)
