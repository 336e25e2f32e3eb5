package kafka

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// heartbeatPrefix is Debezium's default. With app after it, it names the topic
// that holds the heartbeats for the topics app.*.
const heartbeatPrefix = "__debezium-heartbeat."

// freshness finds the time up to which each topic's table has the source's
// changes. For a partition that is behind, that is the time of its last applied
// change. One that has all of its log is as fresh as its connector.
type freshness struct {
	*member
	connectors map[string]*connector // by the prefix of their topics, with its dot
	heartbeats []string              // topics
	checks     int
	warned     bool
}

// A connector sends the changes of several tables in the source's order.
type connector struct {
	heartbeat time.Time // the last that it sent
	changed   time.Time // the source time of its latest applied change
	asOf      time.Time // it has sent all changes up to then
}

// listen reads the last record of each heartbeat topic. It must precede the
// survey, so that the survey includes all that was sent before a heartbeat.
func (f *freshness) listen(ctx context.Context) {
	var err error
	if f.checks++; f.checks%10 == 1 { // a large cluster's list is long
		f.heartbeats, err = f.listTopics(ctx)
		f.heartbeats = slices.DeleteFunc(f.heartbeats, func(topic string) bool { return !strings.HasPrefix(topic, heartbeatPrefix) })
	}
	for _, topic := range f.heartbeats {
		prefix := topic[len(heartbeatPrefix):] + "."
		if !slices.ContainsFunc(f.tables.topics(), func(topic string) bool { return strings.HasPrefix(topic, prefix) }) {
			continue
		}
		if f.connectors[prefix] == nil {
			f.connectors[prefix] = &connector{}
		}
		sent, failure := f.lastRecord(ctx, topic)
		f.connectors[prefix].heartbeat, err = sent, cmp.Or(err, failure)
	}
	if err != nil && !f.warned && ctx.Err() == nil {
		f.Logger.Warn("cannot read heartbeats, so quiet tables will look stale", "error", err)
	}
	f.warned = err != nil
}

// lastRecord returns the time of a topic's newest record, or zero.
func (m *member) lastRecord(ctx context.Context, topic string) (newest time.Time, _ error) {
	s, err := takeSurvey(ctx, m.admin, topic)
	if err != nil {
		return newest, err
	}
	for id, log := range s {
		log.start = max(log.start, log.stable-2) // the last offset may be a transaction's marker
		s[id] = log
	}
	for records, err := range scan(ctx, m.admin, s) {
		if err != nil {
			return newest, err
		}
		for _, r := range records {
			newest = later(newest, r.Timestamp)
		}
	}
	return newest, nil
}

// report calls the hook for each topic of which something is known.
func (f *freshness) report(s survey) {
	reached := f.progress.newest()
	for prefix, c := range f.connectors {
		changed := c.changed
		for topic, latest := range reached {
			if strings.HasPrefix(topic, prefix) {
				changed = later(changed, latest)
			}
		}
		// A heartbeat has the connector's clock, however far behind that is. So it
		// only counts while no changes come.
		if changed.Equal(c.changed) {
			c.asOf = later(c.asOf, c.heartbeat)
		}
		c.changed, c.asOf = changed, later(c.asOf, changed)
		for _, topic := range f.tables.topics() {
			if strings.HasPrefix(topic, prefix) {
				reached[topic] = later(reached[topic], c.asOf)
			}
		}
	}
	for topic, asOf := range f.progress.freshen(s, reached) {
		if !asOf.IsZero() {
			f.Hooks.Freshness(topic, asOf)
		}
	}
}

// newest returns the source time of each topic's latest applied change.
func (p *progress) newest() map[string]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	newest := map[string]time.Time{}
	for id, a := range p.held {
		newest[id.topic] = later(newest[id.topic], a.changed)
	}
	return newest
}

// freshen is given the times up to which the topics' logs are complete. It
// returns, for each topic, the time that its stalest partition has reached.
func (p *progress) freshen(s survey, complete map[string]time.Time) map[string]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	stalest := map[string]time.Time{}
	for id, a := range p.held {
		log, ok := s[id]
		if !ok {
			continue
		}
		if a.asOf = later(a.asOf, a.changed); a.saved.next >= log.stable {
			a.asOf = later(a.asOf, complete[id.topic])
		}
		if other, ok := stalest[id.topic]; !ok || a.asOf.Before(other) {
			stalest[id.topic] = a.asOf
		}
	}
	return stalest
}
