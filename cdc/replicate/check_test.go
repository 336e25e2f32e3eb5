package replicate_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestCheckNamesTheRightsThatAreLacking(t *testing.T) {
	b := newBank(t, testdb.Postgres(t))
	b.send(b.open(1, 1)...)
	b.exec("REVOKE DELETE ON entries FROM CURRENT_USER")
	r, err := b.replicator(keyByKey)
	b.must(err)
	report, err := r.Check(t.Context(), replicate.CheckOptions{})
	b.must(err)
	problems := errors.Join(report.Problems...)
	if problems == nil || strings.Count(problems.Error(), "lacks the rights") != 1 || !strings.Contains(problems.Error(), "rights DELETE on") {
		t.Errorf("got %v, want the one right that entries lacks", problems)
	}
}

func TestCheckNamesWhatTransactionsWouldRefuse(t *testing.T) {
	for name, c := range map[string]struct {
		topic string
		spoil func(*bank)
		want  string // a code, or none
	}{
		"nothing":            {topic: boundaries},
		"a missing topic":    {topic: "other", want: "no-transactions"},
		"several partitions": {topic: "other", want: "no-commit-order", spoil: func(b *bank) { b.must(b.cluster.CreateTopic("other", 2, nil)) }},
		"compaction": {topic: "other", want: "compacted-transactions", spoil: func(b *bank) {
			b.must(b.cluster.CreateTopic("other", 1, map[string]string{"cleanup.policy": "compact,delete"}))
		}},
		"no metadata": {topic: boundaries, want: "no-transactions", spoil: func(b *bank) {
			for _, r := range b.open(2, 0) {
				r.Value = bytes.Replace(r.Value, []byte(`"transaction"`), []byte(`"other"`), 1)
				b.send(r)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testdb.SQLite(t))
			if b.send(b.open(1, 1)...); c.spoil != nil {
				c.spoil(b)
			}
			r, err := b.replicator(func(config *replicate.Config) { config.Transactions.Topic = c.topic })
			b.must(err)
			report, err := r.Check(t.Context(), replicate.CheckOptions{})
			b.must(err)
			if problems := errors.Join(report.Problems...); cdc.CodeOf(problems) != c.want || len(report.Problems) != min(len(c.want), 1) {
				t.Errorf("got %v, want %q", problems, c.want)
			}
		})
	}
}
