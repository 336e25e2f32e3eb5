package replicate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
)

// A setting of a connector must have one of some values, or changes are lost
// before any consumer sees them. docs/debezium.md has the same list.
type setting struct {
	name string
	// safe starts with the value to use. It holds "" if the default is safe.
	safe []string
	// classes are parts of the names of the connectors that it is for. None means all.
	classes []string
	loss    string
}

var (
	postgresClasses = []string{"postgresql"}
	mysqlClasses    = []string{"mysql", "mariadb"}
)

var settings = []setting{
	{"skipped.operations", []string{"none"}, nil, "truncates or other changes are not sent"},
	{"event.converting.failure.handling.mode", []string{"fail"}, nil, "a value that cannot be converted arrives as null"},
	{"event.processing.failure.handling.mode", []string{"fail", ""}, nil, "a change that cannot be read is dropped"},
	{"errors.tolerance", []string{"none", ""}, nil, "a change that cannot be written is dropped"},
	{"snapshot.select.statement.overrides", []string{""}, nil, "a snapshot can lack rows, and would pass as whole"},
	{"decimal.handling.mode", []string{"precise", "string", ""}, nil, "decimals are rounded"},
	{"time.precision.mode", []string{"adaptive_time_microseconds", "adaptive", "isostring", "microseconds", "nanoseconds", "structured", ""}, nil, "times are cut to milliseconds"},
	{"interval.handling.mode", []string{"string"}, postgresClasses, "a month becomes a fixed number of days"},
	{"bigint.unsigned.handling.mode", []string{"precise"}, mysqlClasses, "BIGINT UNSIGNED overflows from 2^63"},
	{"enable.time.adjuster", []string{"false"}, mysqlClasses, "years below 100 are moved to another century"},
	{"lob.enabled", []string{"true"}, []string{"oracle"}, "changes of LOB columns are not sent"},
}

type connector struct {
	Info struct {
		Config map[string]string `json:"config"`
	} `json:"info"`
	Status struct {
		Connector state   `json:"connector"`
		Tasks     []state `json:"tasks"`
	} `json:"status"`
}

type state struct {
	State string `json:"state"`
}

// checkConnect checks the Debezium connectors that write some of the topics, or
// all of them if that cannot be told from the names.
func checkConnect(ctx context.Context, address string, topics []string) (problems []error) {
	connectors, err := listConnectors(ctx, address)
	if err != nil {
		return []error{fmt.Errorf("Connect's REST API cannot be read: %w; check its address, such as http://host:8083", err)} //nolint:staticcheck // a name
	}
	maps.DeleteFunc(connectors, func(_ string, c connector) bool { return c.Info.Config["topic.prefix"] == "" })
	ours := maps.Clone(connectors)
	maps.DeleteFunc(ours, func(_ string, c connector) bool {
		return !slices.ContainsFunc(topics, func(topic string) bool { return strings.HasPrefix(topic, c.Info.Config["topic.prefix"]+".") })
	})
	if len(ours) == 0 {
		ours = connectors
	}
	if len(ours) == 0 {
		return []error{errors.New("there is no Debezium connector at Connect's address; check that it is the right cluster")}
	}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		problems = append(problems, ours[name].problems(name)...)
	}
	return problems
}

func (c connector) problems(name string) (problems []error) {
	for _, s := range append(c.Status.Tasks, c.Status.Connector) {
		if s.State != "RUNNING" {
			problems = append(problems, fmt.Errorf("connector %q or its task is %s; see its status in Connect", name, s.State))
		}
	}
	config, wanted := c.Info.Config, slices.Clone(settings)
	// A converter that the connector does not name is the worker's, whose settings cannot be read.
	if strings.HasSuffix(config["value.converter"], ".JsonConverter") {
		wanted = append(wanted, setting{"value.converter.replace.null.with.default", []string{"false"}, nil, "a NULL arrives as its column's default"})
	}
	for transform := range strings.SplitSeq(config["transforms"], ",") {
		if prefix := "transforms." + strings.TrimSpace(transform) + "."; strings.HasSuffix(config[prefix+"type"], ".ExtractNewRecordState") {
			wanted = append(wanted,
				setting{prefix + "replace.null.with.default", []string{"false"}, nil, "a NULL arrives as its column's default"},
				setting{prefix + "delete.tombstone.handling.mode", []string{"tombstone", "delete-to-tombstone", "rewrite", "rewrite-with-tombstone"}, nil, "deletes can be dropped"})
		}
	}
	for _, s := range wanted {
		applies := s.classes == nil || slices.ContainsFunc(s.classes, func(class string) bool { return strings.Contains(config["connector.class"], class) })
		if applies && !slices.Contains(s.safe, strings.ToLower(strings.TrimSpace(config[s.name]))) {
			cure := "set " + s.name + "=" + s.safe[0]
			if s.safe[0] == "" {
				cure = "remove " + s.name
			}
			problems = append(problems, &cdc.Error{Code: "lossy-setting", Err: fmt.Errorf("connector %q: %s; %s", name, s.loss, cure)})
		}
	}
	return problems
}

func listConnectors(ctx context.Context, address string) (connectors map[string]connector, _ error) {
	err := askConnect(ctx, address, "/connectors?expand=info&expand=status", &connectors)
	return connectors, err
}

func askConnect[T any](ctx context.Context, address, path string, answer *T) error {
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(address, "/")+path, nil)
	if err != nil {
		return errors.New("the address is malformed") // it can hold a password
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, 64<<20)).Decode(answer)
}
