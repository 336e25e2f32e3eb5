package storetest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

type entry = store.Entry[string]

// historian skips the test unless the store keeps a history.
func (t *table) historian() store.Historian[string] {
	t.Helper()
	h := ability[store.Historian[string]](t, t.second)
	keeps := false
	t.update(t.first, query{}, func(b *batch) { keeps = b.KeepsHistory })
	_, err := h.ExpireHistory(t.Context(), time.Now())
	if keeps {
		t.must("ExpireHistory", err)
		return h
	}
	errs := []error{err}
	for _, seq := range []iter.Seq2[entry, error]{h.History(t.Context(), key("a")), h.Truncates(t.Context()), h.ScanHistory(t.Context())} {
		err = nil
		for _, err = range seq {
			break
		}
		errs = append(errs, err)
	}
	if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, errors.ErrUnsupported) }) {
		t.Fatalf("KeepsHistory is false, so each method must return errors.ErrUnsupported; got %v", errs)
	}
	t.Skipf("the history is switched off")
	return nil
}

// event returns an entry. Equal ops and numbers have one ID, also across keys.
func event(op, id string, n int64) entry {
	sum := sha256.Sum256(fmt.Append(nil, op, n))
	e := entry{Key: key(id), ID: [16]byte(sum[:]), Version: version.Int(n), Op: op}
	if op == "truncate" {
		e.Key = ""
	} else if op != "delete" {
		e.Data = fmt.Appendf(nil, `{"amount":%d.0,"id":%q}`, n, id)
	}
	return e
}

func (t *table) record(entries ...entry) {
	t.Helper()
	var q query
	for _, e := range entries {
		if e.Op != "truncate" {
			q.Keys = append(q.Keys, e.Key)
		}
	}
	t.update(t.first, q, func(b *batch) { b.History = append(b.History, entries...) })
}

func showEntries(entries []entry) (text string) {
	for _, e := range entries {
		text += fmt.Sprintf("\n\t%s %s at %v, ID %x, data %q (nil: %t)", e.Op, e.Key, e.Version, e.ID, e.Data, e.Data == nil)
	}
	return text
}

func (t *table) wantEntries(seq iter.Seq2[entry, error], want ...entry) {
	t.Helper()
	if got := collect(t, "reading the history", seq); showEntries(got) != showEntries(want) {
		t.Fatalf("the history holds%s\nwant%s", showEntries(got), showEntries(want))
	}
}

func historyOrder(t *table) {
	h := t.historian()
	a := []entry{event("upsert", "a", -1), event("patch", "a", 9), event("fill", "a", 10), event("delete", "a", 300)}
	truncates := []entry{event("truncate", "", 2), event("truncate", "", 11)}
	t.record(a[2], truncates[1], event("upsert", "A", -1), a[0])
	t.record(a[3], a[1], truncates[0], truncates[1])
	t.wantEntries(h.History(t.Context(), key("a")), a...)
	t.wantEntries(h.History(t.Context(), key("A")), event("upsert", "A", -1))
	t.wantEntries(h.History(t.Context(), key("b")))
	t.wantEntries(h.History(t.Context(), ""))
	t.wantEntries(h.Truncates(t.Context()), truncates...)
}

func historyRepeat(t *table) {
	h := t.historian()
	at := func(n int64) entry {
		e := event("upsert", "a", 1)
		e.Version = version.Int(n)
		return e
	}
	other := event("patch", "a", 5)
	t.record(at(2), at(3), at(1), other)
	t.record(at(2))
	t.wantEntries(h.History(t.Context(), key("a")), at(3), other)
	later := at(7)
	later.Data = []byte(`{}`)
	t.record(later)
	t.wantEntries(h.History(t.Context(), key("a")), other, at(7))
}

func historyAtomic(t *table) {
	h := t.historian()
	_ = t.first.Update(t.Context(), query{Keys: []string{key("a")}}, func(b *batch) error {
		b.History = append(b.History, event("upsert", "a", 1), event("truncate", "", 1))
		return errRefused
	})
	t.wantEntries(h.ScanHistory(t.Context()))
	t.wantEntries(h.Truncates(t.Context()))
}

func historyErase(t *table) {
	h := t.historian()
	kept := event("upsert", "b", 1)
	t.record(event("upsert", "a", 1), kept)
	t.update(t.first, query{Keys: []string{key("a"), key("b")}}, func(b *batch) {
		set(b.Slots[0], inState(store.Erased, "a", 3))
		set(b.Slots[1], inState(store.Deleted, "b", 3))
		b.History = append(b.History, event("upsert", "a", 2))
	})
	t.wantEntries(h.ScanHistory(t.Context()), kept)
}

func historyScan(t *table) {
	h := t.historian()
	const each = 7 // so that pages of a round size split a key
	entries := []entry{event("truncate", "", 1)}
	for n := range int64(each) {
		for k := range many / each {
			entries = append(entries, event("upsert", fmt.Sprint("k", k), each-n))
		}
	}
	t.record(entries...)
	var got []entry
	for e, err := range h.ScanHistory(t.Context()) {
		t.must("ScanHistory", err)
		if got = append(got, e); len(got)%500 == 1 {
			t.put(nil, live("a", 1))
		}
	}
	if len(got) != len(entries)-1 {
		t.Fatalf("ScanHistory yielded %d entries, want %d", len(got), len(entries)-1)
	}
	seen := map[string]bool{}
	for group := range slices.Chunk(got, each) {
		for i, e := range group {
			if e.Key != group[0].Key || seen[e.Key] || e.Version != version.Int(int64(i+1)) {
				t.Fatalf("the entries of one key must come together, once, oldest first; got%s", showEntries(group))
			}
		}
		seen[group[0].Key] = true
	}
}

func historyExpiry(t *table) {
	h := t.historian()
	upsert, marker := event("upsert", "a", 1), event("delete", "a", 2)
	expire := func(from time.Duration, want int) {
		t.Helper()
		n, err := h.ExpireHistory(t.Context(), time.Now().Add(from))
		t.must("ExpireHistory", err)
		if n != want {
			t.Fatalf("ExpireHistory(now + %v) = %d, want %d", from, n, want)
		}
	}
	t.record(upsert, marker)
	expire(-time.Hour, 0)
	t.wantEntries(h.History(t.Context(), key("a")), upsert, marker)
	expire(time.Hour, 1)
	expire(time.Hour, 0)
	t.record(upsert) // a repeat must not bring the data back
	upsert.Data = nil
	t.wantEntries(h.History(t.Context(), key("a")), upsert, marker)
}
