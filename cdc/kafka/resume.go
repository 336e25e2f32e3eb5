package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// resume returns the checked positions of the partitions, and the survey that
// they were checked against. It leaves out the topics that have stopped.
func (m *member) resume(ctx context.Context, ids []partitionID) (map[partitionID]position, survey, error) {
	if len(ids) == 0 {
		return nil, nil, nil
	}
	saved, err := m.savedPositions(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	s, err := m.survey(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	positions := map[partitionID]position{}
	for _, id := range ids {
		if m.tables.of(id.topic) == nil {
			continue
		}
		at := position{next: saved[id].next}
		if at.checkpoint, err = parseCheckpoint(saved[id].checkpoint); err != nil {
			err = stop("bad-checkpoint", id.topic, fmt.Errorf("%v: %w", id, err))
		} else {
			positions[id], err = m.checkResume(ctx, id, at, s[id])
		}
		if ctx.Err() != nil {
			return nil, nil, context.Cause(ctx)
		}
		m.fail(id.topic, err)
	}
	maps.DeleteFunc(positions, func(id partitionID, _ position) bool { return m.tables.of(id.topic) == nil })
	return positions, s, context.Cause(m.done)
}

// savedPositions falls back on the store where the group has no offset, because
// Kafka forgets those of a deleted topic and of a group that was long empty.
func (m *member) savedPositions(ctx context.Context, ids []partitionID) (map[partitionID]savedPosition, error) {
	saved, err := m.storedPositions(ctx, ids)
	if err != nil || !m.ResumeFromGroup {
		return saved, err
	}
	committed, err := m.groupPositions(ctx)
	maps.Copy(saved, committed)
	return saved, err
}

// storedPositions asks the tables of some partitions, and stops those that fail.
func (m *member) storedPositions(ctx context.Context, ids []partitionID) (map[partitionID]savedPosition, error) {
	saved := map[partitionID]savedPosition{}
	for _, id := range slices.CompactFunc(slices.SortedFunc(slices.Values(ids), partitionID.compare), func(a, b partitionID) bool { return a.topic == b.topic }) {
		t := m.tables.of(id.topic)
		if t == nil {
			continue
		}
		err := m.retry(ctx, fmt.Sprintf("the saved offsets of topic %q", id.topic), storeMayRecover, func() error {
			positions, err := t.Positions(ctx)
			for _, p := range positions {
				if p.Topic == id.topic {
					saved[partitionID{p.Topic, p.Partition}] = savedPosition{p.Next, p.Checkpoint}
				}
			}
			return err
		})
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			m.fail(id.topic, fmt.Errorf("reading the saved offsets of topic %q: %w", id.topic, err))
		}
	}
	return saved, context.Cause(m.done)
}

func (m *member) groupPositions(ctx context.Context) (map[partitionID]savedPosition, error) {
	var offsets kadm.OffsetResponses
	err := m.ask(ctx, "the group's offsets", func(ctx context.Context) (err error) {
		if offsets, err = kadm.NewClient(m.admin).FetchOffsets(ctx, m.Group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return errors.Join(err, offsets.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", m.Group, err)
	}
	saved := map[partitionID]savedPosition{}
	offsets.Each(func(o kadm.OffsetResponse) {
		if !strings.HasPrefix(o.Metadata, `{"format":`) {
			o.Metadata = "" // another program's commit, such as a reset
		}
		if o.At >= 0 {
			saved[partitionID{o.Topic, o.Partition}] = savedPosition{o.At, o.Metadata}
		}
	})
	return saved, nil
}
