package stored

import (
	"context"

	"github.com/cdcapply/cdcapply/store"
)

// The first release kept each key as its message had it: "K1" with its quotes,
// Struct{id=1} as text, and whatever columns the settings named. A table that it
// filled must go on so, or its rows would come under second keys. Decoders know
// no store, so they learn of such a table through their context.

// KeepsOldKeys reports whether the latest epoch has the first release's keys.
func (s *Stream) KeepsOldKeys() bool {
	n := len(s.Epochs)
	return n > 0 && s.Epochs[n-1].Scheme != "" && s.Epochs[n-1].Keys == KeysKept
}

// OldKey returns one key of s if it keeps the first release's keys, or else "".
func OldKey[V any](ctx context.Context, s store.Store[string, V], marks map[string]string) (string, error) {
	stream, err := ReadMark[Stream](marks, StreamMark)
	if err != nil || !stream.KeepsOldKeys() {
		return "", err
	}
	for record, err := range store.ScanHeads(ctx, s, true) {
		return record.Key, err
	}
	return "", nil
}

type oldKeyFunc struct{}

// WithOldKey returns a context in which [OldKeyIn] calls get.
func WithOldKey(ctx context.Context, get func(context.Context) string) context.Context {
	return context.WithValue(ctx, oldKeyFunc{}, get)
}

// OldKeyIn returns the [OldKey] of the table that a message is decoded for.
func OldKeyIn(ctx context.Context) string {
	if get, ok := ctx.Value(oldKeyFunc{}).(func(context.Context) string); ok {
		return get(ctx)
	}
	return ""
}
