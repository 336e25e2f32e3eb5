package sqlstore

import (
	"encoding/json"
	"slices"
	"sync"

	neutral "github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// A fit is how one schema of the source goes into the table. It is worked out
// once, and leaves to each row only the columns that need a look.
type fit struct {
	source *neutral.Table
	// keyOnly says that source is cut down to its key, for deletes.
	keyOnly bool
	// settled says that neither the table nor the shape must change for it.
	settled bool
	checks  []check
	// lacking names the columns that AddColumns adds once a row has them.
	lacking []string
}

// A check is what must be done with the values of one column.
type check struct {
	neutral.Column
	col   *sqldb.Column
	judge sqldb.Judge
	// respell says that the column expects another type, which it reads otherwise.
	respell bool
	// widens and loosens say that the column would be altered for a value that it
	// refuses, and for NULL.
	widens, loosens bool
	// enum is set if the column's type would be given a label that it lacks.
	enum *sqldb.Column
}

func (c *check) alterable() bool { return c.widens || c.loosens || c.enum != nil }

// mostFits keeps a decoder that shares no schemas from filling the memory.
const mostFits = 256

type fits struct {
	mu    sync.Mutex
	known map[fitKey]*fit
}

type fitKey struct {
	source  *neutral.Table
	keyOnly bool
}

func (sc *schema) fit(key fitKey) *fit {
	sc.fits.mu.Lock()
	defer sc.fits.mu.Unlock()
	f := sc.fits.known[key]
	if f == nil {
		if f = sc.newFit(key); sc.fits.known == nil || len(sc.fits.known) >= mostFits {
			sc.fits.known = map[fitKey]*fit{}
		}
		sc.fits.known[key] = f
	}
	return f
}

func (sc *schema) newFit(key fitKey) *fit {
	f := &fit{source: key.source, keyOnly: key.keyOnly}
	columns := sc.data
	if f.keyOnly {
		columns, f.source = sc.table.Key, &neutral.Table{Name: f.source.Name, Encoded: f.source.Encoded}
	}
	for _, col := range columns {
		c := check{Column: neutral.Column{Name: col.Name}, col: col}
		if found := sc.find(key.source, col); found != nil {
			if c.Column = *found; f.keyOnly {
				f.source.Columns = append(f.source.Columns, *found)
			}
			if sc.settings.follow {
				_, c.widens = sc.table.Widened(sc.dialect, col, c.Type)
				if c.Type.Source == "enum" || c.Type.Kind == neutral.Array {
					c.enum = col.Enum()
				}
				c.loosens = col.NotNull && !c.NotNull && !slices.Contains(sc.table.Key, col)
			}
		}
		c.judge, c.respell = col.Judge(key.source, c.Name), !col.ReadsAlike(c.Type)
		if c.judge != nil || c.respell || c.alterable() {
			f.checks = append(f.checks, c)
		}
	}
	for _, c := range f.source.Columns {
		if sc.settings.addColumns && c.Type.Kind != neutral.Untyped && sc.lacks(c.Name) {
			f.lacking = append(f.lacking, c.Name)
		}
	}
	saysNothing := len(f.source.Columns) == 0 && (f.keyOnly || !f.source.Encoded)
	f.settled = saysNothing || sc.hasSeen(f.source) && len(sc.steps(&sighting{fit: f}, false)) == 0
	return f
}

// RoundsAlike reports whether a column of [Config.Round] rounds a and b to the same
// value, so that a check against the source does not take that for a difference.
func (s *Store[K, V]) RoundsAlike(column string, a, b json.RawMessage) bool {
	sc := s.cache.schema.Load() // which the read of either value has left
	if sc == nil || sc.table == nil {
		return false
	}
	col := sc.column(column)
	return col != nil && sc.rounds(col) && col.Equal(a, b)
}
