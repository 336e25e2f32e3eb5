// Package avro lets Debezium's decoder read Avro, with the schemas of a schema
// registry. Give what [New] returns to debezium.Config or formats.Config.
//
// Keys and values may be framed by Confluent's converter or by Apicurio's, with
// the schema's id in front of them or in a header. The same changes give the
// same keys and rows as in JSON with schemas.
//
// A failure of the registry never wraps cdc.ErrInvalidEvent, so it makes no
// dead letter. If waiting may cure it, it has a method Temporary that reports true.
package avro

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	wire "github.com/cdcapply/cdcapply/internal/wire/avro"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// Config says how to reach a registry.
type Config struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// URL is that of a registry with Confluent's API, or that of Apicurio's own,
	// which ends in /apis/registry/v2 or v3. Use the one that the producer does:
	// ids of four bytes mean other schemas in each.
	URL string
	// User and Password are for basic authentication. They may be in the URL instead.
	User, Password string
	// TLS is for an https URL. Nil trusts the system's authorities.
	TLS *tls.Config
	// Timeout bounds the fetching of one schema. 0 means 10 seconds.
	Timeout time.Duration
}

// A registry fetches each schema once, and reads values by it.
type registry struct {
	client *client
	plans  atomic.Pointer[map[decode.SchemaID]*wire.Plan] // replaced, never modified

	turn     chan struct{} // held while fetching; guards the rest
	failure  error
	failedAt time.Time
	failedID decode.SchemaID
}

const (
	// mostPlans keeps a stream of ever new schemas from filling the memory.
	mostPlans = 4096
	// A failure is remembered this long, so that a batch asks only once.
	failureLife = 200 * time.Millisecond
)

// New checks c, and does not reach for the registry yet. Any number of decoders
// may share the result, which fetches each schema once.
func New(c Config) (*debezium.Registry, error) {
	client, err := newClient(c)
	if err != nil {
		return nil, fmt.Errorf("avro: %w", err)
	}
	r := &registry{client: client, turn: make(chan struct{}, 1)}
	r.plans.Store(&map[decode.SchemaID]*wire.Plan{})
	return decode.NewRegistry(r.convert), nil
}

func (r *registry) convert(ctx context.Context, w *jsonscan.Writer, f decode.Frame, limits *decode.Settings) (value jsonscan.Node, _ *connect.Schema, err error) {
	plan := (*r.plans.Load())[f.Schema]
	if plan == nil {
		if plan, err = r.load(ctx, f.Schema); err != nil {
			return value, nil, err
		}
	}
	switch value, err = plan.Read(w, f.Body, limits.MaxSize, limits.MaxDepth); {
	case errors.Is(err, wire.ErrTooLarge):
		err = decode.Errorf("too-large", "MaxSize", "%w; raise the size limit if that is meant", err)
	case errors.Is(err, jsonscan.ErrTooDeep):
		err = decode.Errorf("too-deep", "MaxDepth", "%w; raise the depth limit if that is meant", err)
	case err != nil:
		err = decode.Errorf("malformed-message", "Registry", "by schema %v, %w; check that the registry and its API are those that the producer uses", f.Schema, err)
	}
	return value, plan.Schema, err
}

func (r *registry) load(ctx context.Context, id decode.SchemaID) (*wire.Plan, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, &decode.RegistryError{Err: context.Cause(ctx)}
	}
	plans := *r.plans.Load()
	if plan := plans[id]; plan != nil {
		return plan, nil
	}
	if _, isRegistrys := errors.AsType[*decode.RegistryError](r.failure); time.Since(r.failedAt) < failureLife && (isRegistrys || id == r.failedID) {
		return nil, r.failure
	}
	plan, err := r.client.plan(ctx, id)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, &decode.RegistryError{Err: context.Cause(ctx)}
	case err != nil:
		r.failure, r.failedAt, r.failedID = err, time.Now(), id
		return nil, err
	case len(plans) >= mostPlans:
		plans = map[decode.SchemaID]*wire.Plan{}
	default:
		plans = maps.Clone(plans)
	}
	plans[id] = plan
	r.plans.Store(&plans)
	return plan, nil
}
