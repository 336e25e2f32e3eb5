package replicate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A lead says which table a topic feeds.
type lead struct {
	topic, table string
	// matched says that the table has its name from the topic's messages.
	matched bool
	// schema is that of the topic's oldest row, if the table may have to be made.
	schema *schema.Table
}

// follows reports whether a topic is one to read, if it holds a table.
func (u *run) follows(topic string) bool {
	_, routed := u.config.Routes[topic]
	return routed || u.pattern != nil && u.pattern.MatchString(topic) && topic != u.options.DeadLetters.Topic
}

// recall reads which topics the database's tables have been given before.
func (u *run) recall(ctx context.Context) error {
	names, err := List(ctx, u.db)
	u.fed = map[string][]lead{}
	for _, name := range names {
		_, marks, err := readMarks(ctx, u.db, name)
		if errors.Is(err, sqlstore.ErrTransient) {
			return err
		}
		// Any other fault is that table's own, and is met when it is opened.
		s, _ := stored.ReadMark[saved](marks, savedMark)
		for _, topic := range s.Topics {
			u.fed[topic] = append(u.fed[topic], lead{topic: topic, table: name, matched: s.Matched})
		}
	}
	return err
}

// trace finds the table of a topic: the one that Routes names, or that it has fed
// before, or that its first messages name. The error can be [kafka.ErrNotYet] or
// [kafka.ErrNoTable].
func (u *run) trace(ctx context.Context, topic string, first []cdc.Message) (lead, error) {
	l := lead{topic: topic, table: u.config.Routes[topic]}
	if fed := u.fed[topic]; l.table == "" && len(fed) > 0 {
		i := slices.IndexFunc(fed, func(l lead) bool { return l.matched })
		if i < 0 && len(fed) > 1 {
			return l, &cdc.Error{Code: "two-tables", Topic: topic, Options: []string{"Routes"},
				Err: fmt.Errorf("topic %q has fed both %q and %q; say which it is for in Routes", topic, fed[0].table, fed[1].table)}
		}
		return fed[max(i, 0)], nil
	}

	// Until a message has named the table, the topic's name must do for finding
	// the table's settings. Debezium ends it with the schema and the table.
	parts := strings.Split(topic, ".")
	guess := cmp.Or(l.table, strings.Join(parts[max(len(parts)-2, 0):], "."))
	o := u.optionsOf(guess)
	o.Mapping = o.forTable(guess)
	changes, err := o.peek(ctx, first...)
	rows := slices.DeleteFunc(slices.Clone(changes), func(c cdc.Change[cdc.Row]) bool { return c.Data == nil })
	noticesOnly := len(changes) == 0 && err == nil && (o.SourceTable != "" || !slices.ContainsFunc(first, mayPrecedeRows))
	switch {
	case l.table == "" && len(first) > 0 && (noticesOnly || onlySignals(first, rows)):
		return l, kafka.ErrNoTable // a heartbeat, a transaction, a notification or a schema gives no change
	case len(rows) == 0 && err != nil:
		return l, fmt.Errorf("table %q: %w", guess, err)
	case len(changes) == 0 || len(rows) == 0 && o.Create:
		return l, kafka.ErrNotYet
	}
	oldest := changes[0]
	if len(rows) > 0 {
		oldest = slices.MinFunc(rows, func(a, b cdc.Change[cdc.Row]) int { return a.Time.Compare(b.Time) })
	}
	if l.schema = cmp.Or(oldest.Schema, new(schema.Table)); l.table == "" {
		name := origin{Namespace: l.schema.Namespace, Name: cmp.Or(l.schema.Name, parts[len(parts)-1])}
		l.table, l.matched = name.nameIn(u.dialect), true
	}
	return l, nil
}

// mayPrecedeRows reports whether m is of a producer that, unlike Debezium, puts
// its notices into the topic of their table.
func mayPrecedeRows(m cdc.Message) bool {
	f := formats.Detect(m)
	return f == formats.Maxwell || f == formats.Canal
}

// onlySignals reports whether messages are those of Debezium's topic of signals,
// or their rows those of its table of them. A table of the user's can have the
// same columns, but not these values.
func onlySignals(messages []cdc.Message, rows []cdc.Change[cdc.Row]) bool {
	var values []cdc.Row
	for _, c := range rows {
		values = append(values, c.Data)
	}
	for i := 0; len(rows) == 0 && i < len(messages); i++ {
		var value cdc.Row
		if json.Unmarshal(messages[i].Value, &value) != nil {
			return false
		}
		values = append(values, value)
	}
	proven := false
	for _, value := range values {
		var kind string
		_ = json.Unmarshal(value["type"], &kind) // any other type is no signal's
		telling := slices.Contains(snapshotSignals, kind) || kind == "log" && value["id"] == nil
		if !telling && kind != "log" || len(union(slices.Collect(maps.Keys(value)), signalFields)) > len(signalFields) {
			return false
		}
		proven = proven || telling
	}
	return proven
}

var (
	signalFields    = []string{"id", "type", "data", "additionalData"}
	snapshotSignals = []string{"execute-snapshot", "stop-snapshot", "pause-snapshot", "resume-snapshot", "snapshot-window-open", "snapshot-window-close"}
)

// peek decodes messages as the source has them, and saves nothing. It returns
// the changes of all that can be read, and the first error.
func (o Options) peek(ctx context.Context, messages ...cdc.Message) (changes []cdc.Change[cdc.Row], first error) {
	c := o.decoding()
	c.Warn = nil
	d, first := formats.New(c)
	if first != nil {
		return nil, first
	}
	for _, m := range messages {
		var err error
		changes, err = d.Decode(ctx, changes, m)
		first = cmp.Or(first, err)
	}
	return changes, first
}

func twoSources(table, topic, other string) error {
	return &cdc.Error{Code: "two-sources", Topic: topic, Table: table, Options: []string{"Routes", "Pattern"},
		Err: fmt.Errorf("topic %q would land in the table that topic %q feeds; give it a table in Routes, even this one if it is the same source, or leave it out of Pattern", topic, other)}
}
