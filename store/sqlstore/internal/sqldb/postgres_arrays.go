package sqldb

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/pipe"
)

// This file gives PostgreSQL many rows as one array for each column.

// An oid names one of PostgreSQL's own types.
type oid uint32

const (
	boolOID  oid = 16
	byteaOID oid = 17
	int8OID  oid = 20
	int2OID  oid = 21
	int4OID  oid = 23
	textOID  oid = 25
	oidOID   oid = 26
)

var elementNames = map[oid]string{boolOID: "bool", byteaOID: "bytea", int8OID: "int8", textOID: "text"}

// sentAs returns the type of a column's array. For all but the simplest that is
// text, to be cast row by row.
func (c *Column) sentAs() oid {
	switch {
	case c.named, c.cast == "oid":
	case c.Kind == Int:
		return int8OID
	case c.Kind == Bool:
		return boolOID
	case c.Kind == Bytes:
		return byteaOID
	}
	return textOID
}

// arrayParam is the parameter, after some others, that holds a column's values.
func arrayParam(others int, col *Column) string {
	return fmt.Sprintf("$%d::%s[]", others+1, elementNames[col.sentAs()])
}

// unnest returns a table u of cols, whose parameters follow some others. Its last
// column, n, counts the rows from 1.
func unnest(cols []*Column, others int) string {
	// In FROM, unnest would first copy each array to a table of its own.
	each := list(cols, func(i int, col *Column) string { return fmt.Sprintf("unnest(%s) c%d", arrayParam(others+i, col), i) })
	return fmt.Sprintf("(SELECT %s, generate_series(1, cardinality(%s)) n)", each, arrayParam(others, cols[0]))
}

// unnested is the ith column of u.
func unnested(i int, col *Column) string {
	if col.sentAs() == textOID {
		return fmt.Sprintf("u.c%d::%s", i, col.cast)
	}
	return fmt.Sprint("u.c", i)
}

var arrayBuffers = sync.Pool{New: func() any { return new([][]byte) }}

// arrays returns an array for each of cols, with an element from each row. It goes
// row by row, since that is how the values lie in memory.
func (c *Conn) arrays(cols []*Column, rows [][]Value) []any {
	buffers := arrayBuffers.Get().(*[][]byte)
	defer arrayBuffers.Put(buffers)
	for len(*buffers) < len(cols) {
		*buffers = append(*buffers, nil)
	}
	if c.pipe != nil {
		return binaryArrays(*buffers, cols, rows)
	}
	return textArrays(*buffers, cols, rows)
}

func textArrays(b [][]byte, cols []*Column, rows [][]Value) []any {
	for i := range cols {
		b[i] = append(b[i][:0], '{')
	}
	for _, row := range rows {
		for i, col := range cols {
			b[i] = append(appendElement(b[i], col, row[i]), ',')
		}
	}
	args := make([]any, len(cols))
	for i := range cols {
		args[i] = string(jsonscan.Close(b[i], '}'))
	}
	return args
}

// binaryArrays spares the server an eighth of its work.
func binaryArrays(b [][]byte, cols []*Column, rows [][]Value) []any {
	const null = 1<<32 - 1
	be, types := binary.BigEndian, make([]oid, len(cols))
	for i, col := range cols {
		types[i], b[i] = col.sentAs(), b[i][:0]
		// One dimension, which may hold NULLs; its type; its length and first index.
		for _, n := range [...]uint32{1, 1, uint32(types[i]), uint32(len(rows)), 1} {
			b[i] = be.AppendUint32(b[i], n)
		}
	}
	for _, row := range rows {
		for i, col := range cols {
			switch v := row[i]; {
			case v.IsNull():
				b[i] = be.AppendUint32(b[i], null)
			case types[i] == int8OID:
				b[i] = be.AppendUint64(be.AppendUint32(b[i], 8), uint64(v.Int()))
			case types[i] == boolOID:
				b[i] = append(be.AppendUint32(b[i], 1), Boolean(v.Bool()).Text[0]-'0')
			default:
				if types[i] == textOID {
					v.Text = postgresText(col, v.Text)
				}
				b[i] = append(be.AppendUint32(b[i], uint32(len(v.Text))), v.Text...)
			}
		}
	}
	args := make([]any, len(cols))
	for i := range cols {
		args[i] = append(pipe.Binary(nil), b[i]...)
	}
	return args
}
