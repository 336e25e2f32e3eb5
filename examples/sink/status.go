package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A tableStatus is one line of status -json.
type tableStatus struct {
	Table       string `json:"table"`
	Epoch       uint32 `json:"epoch"`
	Order       string `json:"order"`
	Parked      int    `json:"parked"`
	DeadLetters int    `json:"dead_letters"`
	// UncountedLetters is a topic of dead letters that was not read, for want of -brokers.
	UncountedLetters string            `json:"uncounted_letters,omitempty"`
	HalfDone         int               `json:"half_done_key_changes"`
	Restoring        bool              `json:"restoring"`
	Unswept          bool              `json:"unswept"`
	Loaded           []version.Version `json:"loaded,omitempty"`
	Truncated        version.Version   `json:"truncated,omitzero"`
	Horizon          []version.Version `json:"horizon,omitempty"`
	Mapping          replicate.Mapping `json:"mapping"`
	Keys             map[string]int    `json:"keys,omitzero"` // by state
	Partitions       []partitionStatus `json:"partitions"`
}

type partitionStatus struct {
	Topic     string          `json:"topic"`
	Partition int32           `json:"partition"`
	Next      int64           `json:"next"`
	Lag       *int64          `json:"lag,omitempty"`
	Epoch     uint32          `json:"epoch"`
	Version   version.Version `json:"version,omitzero"`
	Time      time.Time       `json:"source_time,omitzero"`
}

func statusCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	j := newJob("status", "[-table NAME] [-brokers HOST:PORT] [-count] [-json | -parked]", stderr)
	j.registerLog()
	census := j.Bool("count", false, "count the rows and delete markers, which reads them all")
	listParked := j.Bool("parked", false, "list the parked keys, each with its age and reason, and nothing else")
	asJSON := j.Bool("json", false, "print a line of JSON for each table")
	if err := parseOnlyFlags(j.FlagSet, args); err != nil {
		return err
	}
	if *asJSON && *listParked {
		return usageError("use -json or -parked, not both")
	}
	return j.each(ctx, func(t table) error {
		parked := 0
		for p, err := range t.Store.Parked(ctx) {
			if err != nil {
				return err
			}
			if parked++; *listParked {
				j.println(stdout, t, "%s\t%v\t%s", oneLine(p.Key), time.Since(p.Since).Round(time.Second), p.Reason)
			}
		}
		status, err := t.jobs.Status(ctx)
		if err != nil || *listParked {
			return err
		}
		s := tableStatus{
			Table: t.Name, Epoch: status.Epoch, Order: status.Order.String(), Parked: parked, Mapping: t.Mapping,
			Restoring: status.Restoring, Unswept: status.Unswept, Loaded: status.Loaded, Truncated: status.Truncated, Horizon: status.Horizon,
		}
		if s.DeadLetters, err = countLetters(ctx, t.Store.DeadLetters()); err != nil {
			return err
		}
		halfDone, err := t.Stream.HalfDone(ctx)
		if s.HalfDone = len(halfDone); err != nil {
			return err
		}
		if *census {
			if s.Keys, err = countKeys(ctx, j, t); err != nil {
				return err
			}
		}
		ends, err := s.askBrokers(ctx, j, t) // the rest is worth seeing even if this fails
		s.Partitions = partitionsOf(status, ends)
		if j.progress.Clear(); *asJSON {
			return errors.Join(err, json.NewEncoder(stdout).Encode(s))
		}
		if j.many {
			fmt.Fprintf(stdout, "\n%s: ", oneLine(t.Name))
		}
		s.print(stdout)
		return err
	})
}

// askBrokers counts the letters in the table's topic of them, and returns the
// ends of its other topics.
func (s *tableStatus) askBrokers(ctx context.Context, j *job, t table) ([]maintain.Offset, error) {
	if s.UncountedLetters = t.DeadLetterTopic; j.client == nil {
		return nil, nil
	}
	ends, err := j.ends(t)(ctx)
	if err != nil || t.DeadLetterTopic == "" {
		return ends, err
	}
	o := j.Options
	o.DeadLetters.Topic = t.DeadLetterTopic
	withLetters, err := replicate.Find(ctx, j.db, t.Name, o)
	if err != nil {
		return ends, err
	}
	letters, err := countLetters(ctx, withLetters.DeadLetters)
	if err == nil {
		s.DeadLetters, s.UncountedLetters = s.DeadLetters+letters, ""
	}
	return ends, err
}

func countLetters(ctx context.Context, letters replicate.DeadLetters) (n int, _ error) {
	for _, err := range letters.All(ctx) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

func countKeys(ctx context.Context, j *job, t table) (map[string]int, error) {
	states, read := map[string]int{}, 0
	for r, err := range store.ScanHeads(ctx, t.Store, true) {
		if err != nil {
			return nil, err
		}
		states[r.State.String()]++
		if read++; read%1000 == 0 {
			j.progress.Show("counting %s: %d", t.Name, read)
		}
	}
	return states, nil
}

// partitionsOf gives each partition its lag too, if it is among ends.
func partitionsOf(status maintain.Status, ends []maintain.Offset) []partitionStatus {
	partitions := make([]partitionStatus, len(status.Positions))
	for i, p := range status.Positions {
		partitions[i] = partitionStatus{Topic: p.Topic, Partition: p.Partition, Next: p.Next, Epoch: p.Epoch, Version: p.Version, Time: p.Time}
		for _, end := range ends {
			if end.Topic == p.Topic && end.Partition == p.Partition {
				partitions[i].Lag = new(end.Next - p.Next)
			}
		}
	}
	return partitions
}

func (s *tableStatus) print(w io.Writer) {
	fmt.Fprintf(w, "epoch %d, %v order, %s, %s\n", s.Epoch, s.Order, count(s.Parked, "parked key"), count(s.DeadLetters, "dead letter"))
	mapping, _ := json.Marshal(s.Mapping) // it holds only text
	for _, note := range []struct {
		holds bool
		text  string
	}{
		{s.UncountedLetters != "", fmt.Sprintf("more dead letters may be in topic %q; -brokers counts them", s.UncountedLetters)},
		{s.HalfDone > 0, count(s.HalfDone, "key change") + " half done: the delete has come, and the create has not; if that lasts, run `sink repair`"},
		{s.Restoring, "a restore has not finished, and the stream waits for it"},
		{s.Unswept, "the last resync still needs `sink resync -sweep`"},
		{len(s.Loaded) > 0, fmt.Sprint("started from a snapshot at ", s.Loaded)},
		{!s.Truncated.IsZero(), fmt.Sprint("last truncated or swept at ", s.Truncated)},
		{len(s.Horizon) > 0, fmt.Sprint("pruned up to ", s.Horizon)},
		{string(mapping) != "{}", "mapping: " + string(mapping)},
		{s.Keys != nil, fmt.Sprintf("%d live, %d deleted, %d incomplete, %d erased", s.Keys["live"], s.Keys["deleted"], s.Keys["incomplete"], s.Keys["erased"])},
	} {
		if note.holds {
			fmt.Fprintln(w, note.text)
		}
	}
	printPartitions(w, s.Partitions)
}

func printPartitions(w io.Writer, partitions []partitionStatus) {
	if len(partitions) == 0 {
		fmt.Fprintln(w, "no partition has been read")
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TOPIC\tPARTITION\tNEXT\tLAG\tEPOCH\tVERSION\tSOURCE TIME")
	for _, p := range partitions {
		lag, at := "-", "-"
		if p.Lag != nil {
			lag = fmt.Sprint(*p.Lag)
		}
		if !p.Time.IsZero() {
			at = p.Time.Format(time.RFC3339)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%d\t%v\t%s\n", p.Topic, p.Partition, p.Next, lag, p.Epoch, p.Version, at)
	}
	_ = table.Flush() // as with every other line, a closed output changes nothing
}
