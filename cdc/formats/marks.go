package formats

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
)

// A mark's name is one of these, a slash and a topic.
const (
	formatMark = "format"
	tableMark  = "source-table"
)

// marks is what a decoder has found out about its topics.
type marks struct {
	known sync.Map // of text, by kind and topic
	// save is nil if there is no store. It returns the text that holds.
	save func(ctx context.Context, name, text string, replace bool) (string, error)
}

func (m *marks) get(kind, topic string) string {
	value, _ := m.known.Load([2]string{kind, topic})
	text, _ := value.(string)
	return text
}

// set returns the text that holds: the first, unless replace is set.
func (m *marks) set(ctx context.Context, kind, topic, text string, replace bool) (_ string, err error) {
	if m.save != nil {
		if text, err = m.save(ctx, kind+"/"+topic, text, replace); err != nil {
			return "", fmt.Errorf("saving the topic's %s: %w", kind, err)
		}
	}
	if _, had := m.known.LoadOrStore([2]string{kind, topic}, text); had && replace {
		m.known.Store([2]string{kind, topic}, text)
	}
	return m.get(kind, topic), nil
}

// keepIn loads m from the saved marks of s, and has it saved there from now on.
func keepIn[V any](m *marks, s store.Store[string, V], saved map[string]string) error {
	for name := range saved {
		if kind, topic, _ := strings.Cut(name, "/"); kind == formatMark || kind == tableMark {
			text, err := stored.ReadMark[string](saved, name)
			if err != nil {
				return err
			}
			m.known.Store([2]string{kind, topic}, text)
		}
	}
	m.save = func(ctx context.Context, name, text string, replace bool) (holds string, err error) {
		err = s.Update(ctx, store.Query[string]{Marks: []string{name}}, func(b *store.Batch[string, V]) (err error) {
			if holds, err = stored.ReadMark[string](b.Marks, name); err != nil || holds != "" && !replace {
				return err
			}
			holds = text
			return stored.WriteMark(b.Marks, name, text)
		})
		return holds, err
	}
	return nil
}
