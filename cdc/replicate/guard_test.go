package replicate_test

import (
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func holdsNoSecret(t *testing.T, table *replicate.Table, rows int) {
	t.Helper()
	for r, err := range table.Store.Scan(t.Context()) {
		testdb.Require(t, err)
		rows--
		for column, value := range r.Value {
			if strings.Contains(string(value), "secret") {
				t.Errorf("column %s of %s holds %s", column, r.Key, value)
			}
		}
	}
	if rows != 0 {
		t.Errorf("%d rows are missing", rows)
	}
}

func TestAMaskedColumnThatTheSourceRenamesIsNeverStored(t *testing.T) {
	for name, cure := range map[string]replicate.Mapping{
		"rename": {Rename: map[string]string{"tax": "ssn"}},
		"mask":   {Mask: map[string]replicate.Mask{"tax": replicate.MaskNull}},
		"ignore": {Ignore: []string{"tax"}},
	} {
		t.Run(name, func(t *testing.T) {
			db := newFile(t, "CREATE TABLE origin (id INTEGER PRIMARY KEY, tax TEXT)")
			table := openJSON(t, db, replicate.Mapping{Mask: map[string]replicate.Mask{"SSN": replicate.MaskHash}})
			feed(t, table, 0, "c", `{"id":1}`, `{"id":1,"ssn":"secret"}`)
			feed(t, table, 2, "c", `{"id":2}`, `{"id":2,"ssn":"secret","added":1}`)
			feed(t, table, 4, "c", `{"id":3}`, `{"id":3,"added":1}`) // dropped, or not yet added

			table = openJSON(t, db, replicate.Mapping{}) // the rename may come while no process runs
			const renamed = `{"id":4,"tax":"secret","added":1}`
			if err := tryFeed(t, table, 6, "c", `{"id":4}`, renamed); cdc.CodeOf(err) != "masked-column-gone" || strings.Contains(err.Error(), "secret") {
				t.Errorf("the stream: %v", err)
			}
			if _, err := table.Source(t.Context(), db, "origin"); cdc.CodeOf(err) != "masked-column-gone" {
				t.Errorf("a repair: %v", err)
			}
			table, err := replicate.Open(t.Context(), db, "t", replicate.Options{Mapping: cure, Remap: name == "mask", MaskKey: []byte("sixteen bytes or more")})
			testdb.Require(t, err)
			feed(t, table, 6, "c", `{"id":4}`, renamed)
			holdsNoSecret(t, table, 4)
		})
	}
}

func TestAnIgnoredColumnInTheWrongCaseIsNeverStored(t *testing.T) {
	db := newFile(t, "")
	table := openJSON(t, db, replicate.Mapping{Ignore: []string{"SSN"}})
	feed(t, table, 0, "c", `{"id":1}`, `{"id":1}`)
	if err := tryFeed(t, table, 2, "c", `{"id":2}`, `{"id":2,"ssn":"secret"}`); cdc.CodeOf(err) != "no-such-column" || !strings.Contains(err.Error(), `"ssn"`) {
		t.Errorf("got %v", err)
	}
	table = openJSON(t, db, replicate.Mapping{Ignore: []string{"ssn"}})
	feed(t, table, 2, "c", `{"id":2}`, `{"id":2,"ssn":"secret"}`)
	holdsNoSecret(t, table, 2)

	table = openJSON(t, newFile(t, ""), replicate.Mapping{Ignore: []string{"NOTE"}})
	feed(t, table, 0, "c", `{"id":1}`, `{"id":1,"NOTE":"secret","note":"another column"}`)
	holdsNoSecret(t, table, 1)
}

func TestAHiddenColumnOfATableInTheWrongCaseIsAStop(t *testing.T) {
	for name, m := range map[string]replicate.Mapping{
		"mask":   {Mask: map[string]replicate.Mask{"Copy.amount": replicate.MaskNull}},
		"ignore": {Ignore: []string{"COPY.Amount"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testdb.SQLite(t))
			b.send(b.open(1, 0)...)
			err := b.catchUp(keyByKey, func(c *replicate.Config) {
				c.Routes, c.Options.Mapping = map[string]string{"app.public.accounts": "copy"}, m
			})
			if cdc.CodeOf(err) != "no-such-column" || !strings.Contains(err.Error(), `write "copy.amount"`) {
				t.Errorf("got %v", err)
			}
		})
	}
}
