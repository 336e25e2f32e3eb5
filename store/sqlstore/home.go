package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// A home is the schema of a store's own tables, and how their names start.
type home struct{ schema, stem string }

// find reads the meta row, beside the table or in any other schema. With
// ErrNotSetUp it returns the home that Setup is to use.
func (s *settings) find(ctx context.Context, c *sqldb.Conn) (home, meta, error) {
	beside := home{s.schema, stem(s.table)}
	m, notBeside := findMeta(ctx, c, s.newTables(c.Dialect, beside, 0).meta)
	// The first release knows no OwnSchema, and may have set the table up a second time.
	mayBeStray := notBeside == nil && m.format == 1
	if !errors.Is(notBeside, ErrNotSetUp) && !mayBeStray {
		return beside, m, notBeside
	}
	schema, err := c.SchemaOf(ctx, sqldb.NewTable(c.Dialect, s.schema, s.table, 0))
	if err != nil {
		return beside, m, err
	}
	h := home{s.ownSchema, distantStem(schema, s.table)}
	found, err := c.SchemasWith(ctx, ownName(h.stem, "meta"))
	switch {
	case err != nil:
		return h, m, err
	case mayBeStray && len(found) > 0:
		return h, m, &cdc.Error{Code: "own-schema", Table: s.table, Err: fmt.Errorf("its side tables are in schema %q, "+
			"and an earlier release has made a second set beside it; drop the tables whose names start with %q, and repair the table", found[0], ownName(beside.stem, ""))}
	case mayBeStray:
		return beside, m, nil
	case len(found) == 1:
		h.schema = found[0]
	case len(found) > 1 && !slices.Contains(found, s.ownSchema):
		return h, m, &cdc.Error{Code: "own-schema", Table: s.table, Options: []string{"OwnSchema"},
			Err: fmt.Errorf("the schemas %q each hold the side tables for it; drop the copies, or name the right one in OwnSchema", found)}
	case s.ownSchema == "":
		return beside, m, notBeside
	case sqldb.NameOf(c.Dialect) == "sqlite":
		return h, m, &cdc.Error{Code: "own-schema", Table: s.table, Options: []string{"OwnSchema"},
			Err: errors.New("SQLite cannot commit to two files at once in WAL mode, so the side tables must be beside yours; leave OwnSchema unset")}
	}
	m, err = findMeta(ctx, c, s.newTables(c.Dialect, h, 0).meta)
	return h, m, err
}
