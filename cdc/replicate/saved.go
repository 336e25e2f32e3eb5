package replicate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
)

// savedMark names the mark that holds a table's saved.
const savedMark = "replicate"

// saved is what is kept with a table. It is a stored format.
type saved struct {
	Mapping
	// Confirmed are columns of the Mapping that the source has shown.
	Confirmed []string `json:"confirmed,omitempty"`
	// BesideMasks has, for each masked column that the source has shown, the
	// unmasked ones that were in a row with it, and so are not it under a new name.
	BesideMasks map[string][]string `json:"besideMasks,omitempty"`
	// MaskKey is the fingerprint of the secret that the hashes were made with.
	MaskKey string `json:"maskKey,omitempty"`
	// Source is the table that the rows come from, if their messages say.
	Source origin `json:"source,omitzero"`
	// Topics are those that a Replicator has given the table. Matched says that
	// the table has its name from the messages of one.
	Topics  []string `json:"topics,omitempty"`
	Matched bool     `json:"matched,omitempty"`
	// Letters is the topic of the dead letters, and the table's name in it.
	Letters struct {
		Topic string `json:"topic"`
		Table string `json:"table"`
	} `json:"letters,omitzero"`
}

type origin struct {
	Database  string `json:"database,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// with returns what holds once the given settings have been added to s.
func (s saved) with(given saved, remap bool) saved {
	if remap {
		s.Mapping, s.MaskKey = Mapping{}, ""
	}
	s.Mapping, s.Source = s.Mapping.with(given.Mapping), cmp.Or(given.Source, s.Source)
	s.Confirmed = union(s.Confirmed, given.Confirmed)
	s.BesideMasks = overlay(s.BesideMasks, nil)
	for masked, columns := range given.BesideMasks {
		s.BesideMasks[masked] = union(s.BesideMasks[masked], columns)
	}
	s.Topics, s.Matched = union(s.Topics, given.Topics), s.Matched || given.Matched
	if topic := given.Letters.Topic; topic != "" && topic != s.Letters.Topic {
		s.Letters = given.Letters
	}
	if s.hashes() {
		s.MaskKey = cmp.Or(given.MaskKey, s.MaskKey)
	}
	return s
}

// admits refuses given settings that disagree with the rows of a table that has
// these marks and columns. Before the first row, anything can still be corrected.
func (s saved) admits(given saved, marks, columns map[string]string) error {
	keys, err := stored.ReadMark[stored.KeyColumns](marks, stored.KeyColumnsMark)
	if err != nil || keys.Names == "" {
		return err
	}
	if s.MaskKey != "" && given.MaskKey != "" && s.MaskKey != given.MaskKey {
		return remapping("MaskKey", "", "its hashes were made with another secret", "repair")
	}
	stream, err := stored.ReadMark[stored.Stream](marks, stored.StreamMark)
	if err != nil {
		return err
	}
	if len(s.Key) == 0 && !stream.KeepsOldKeys() { // the messages' own, which the stream has noted
		if err := json.Unmarshal([]byte(keys.Names), &s.Key); err != nil {
			return fmt.Errorf("the saved list of its key's columns is damaged: %w", err)
		}
		given.Key = s.Mapping.with(given.Mapping).namesOf(given.Key)
	}
	return s.Mapping.admits(given.Mapping, columns)
}

// save adds the given settings to those that are saved by now.
func (t *Table) save(ctx context.Context, given saved, remap bool) error {
	return t.Store.Update(ctx, store.Query[string]{Marks: []string{savedMark}}, func(b *store.Batch[string, cdc.Row]) error {
		s, err := stored.ReadMark[saved](b.Marks, savedMark)
		if err = cmp.Or(err, t.claim(s.Topics)); err != nil {
			return err
		}
		return stored.WriteMark(b.Marks, savedMark, s.with(given, remap))
	})
}

// claim refuses a topic that only its name has led to a table that others feed.
func (t *Table) claim(topics []string) error {
	if t.lead.matched && len(topics) > 0 && !slices.Contains(topics, t.lead.topic) {
		return t.fail(twoSources(t.Name, t.lead.topic, topics[0]))
	}
	return nil
}

// unsaved is a store that forgets the marks that an Update sets.
type unsaved struct{ store.Store[string, cdc.Row] }

func (u unsaved) Update(ctx context.Context, _ store.Query[string], decide func(*store.Batch[string, cdc.Row]) error) error {
	marks, err := u.Marks(ctx)
	if err != nil {
		return err
	}
	return decide(&store.Batch[string, cdc.Row]{Marks: marks})
}

// splitName splits SCHEMA.TABLE at its first dot, or a name without a schema.
func splitName(name string) (schema, table string) {
	if schema, table, ok := strings.Cut(name, "."); ok {
		return schema, table
	}
	return "", name
}

func joinName(schema, table string) string {
	if schema == "" && !strings.Contains(table, ".") {
		return table
	}
	return schema + "." + table
}
