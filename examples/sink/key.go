package main

import (
	"context"
	"encoding/json"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
)

// respell returns key as the table has it, so that 7 finds {"id":7}.
func (t table) respell(ctx context.Context, key string) (string, error) {
	typed, err := t.Store.Reader(ctx)
	if err != nil {
		return "", err
	}
	if typed != nil {
		return typed.CanonicalKey(key)
	}
	// In layout json only the saved keys show their column, and its type.
	for sample, err := range cdc.Rows(ctx, t.Store) {
		if err != nil {
			return "", err
		}
		for _, spelling := range spellings(key, sample.Key) {
			if e, err := t.jobs.Explain(ctx, spelling); err != nil || e.State != store.Absent {
				return spelling, err
			}
		}
		break
	}
	return key, nil
}

// spellings returns key and, if the sample has one column, key as a value of that.
func spellings(key, sample string) []string {
	all := []string{key}
	var columns cdc.Row
	if json.Unmarshal([]byte(sample), &columns) != nil || len(columns) != 1 {
		return all
	}
	quoted, _ := json.Marshal(key) // never fails
	for name := range columns {
		for _, value := range []json.RawMessage{json.RawMessage(key), quoted} {
			object, _ := json.Marshal(cdc.Row{name: value}) // nil unless value is JSON
			if spelling, err := cdc.CanonicalKey(object); err == nil {
				all = append(all, spelling)
			}
		}
	}
	return all
}
