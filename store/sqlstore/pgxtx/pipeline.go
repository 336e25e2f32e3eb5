package pgxtx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cdcapply/cdcapply/store/sqlstore/internal/pipe"
)

func init() { pipe.Open = openPipeline }

const (
	// Once this many bytes are queued they are sent, for the server to begin on.
	sendAt = 64 << 10
	// mostPrepared bounds the statements that a session keeps.
	mostPrepared = 1024
)

// A pipeline lives as long as its connection.
type pipeline struct {
	conn *pgconn.PgConn
	// names has the statements that the session has prepared. It is nil if it must
	// not prepare any, as behind some poolers.
	names    map[string]string
	unwanted []string // names that the server may still hold

	// The rest is set from the first Send until Wait.
	open   *pgconn.Pipeline
	cancel context.CancelFunc
	sent   []request
	queued int // bytes
}

type request struct {
	statement string
	each      func(pipe.Row)
}

func openPipeline(driverConn any) pipe.Pipeline {
	wrapper, ok := driverConn.(interface{ Conn() *pgx.Conn })
	if !ok {
		return nil
	}
	const key = "cdcapply.pipeline"
	conn := wrapper.Conn().PgConn()
	if p, known := conn.CustomData()[key].(*pipeline); known {
		return p
	}
	p := &pipeline{conn: conn}
	switch wrapper.Conn().Config().DefaultQueryExecMode {
	case pgx.QueryExecModeSimpleProtocol:
		return nil
	case pgx.QueryExecModeCacheStatement:
		p.names = map[string]string{}
	}
	conn.CustomData()[key] = p
	return p
}

func (p *pipeline) Send(ctx context.Context, statement string, args []any, each func(pipe.Row)) error {
	if p.open == nil {
		p.start()
	}
	values, formats := make([][]byte, len(args)), make([]int16, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case nil:
		case pipe.Binary:
			values[i], formats[i] = arg, pgtype.BinaryFormatCode
		default:
			values[i] = fmt.Append([]byte{}, arg)
		}
		p.queued += len(values[i])
	}
	if p.names == nil {
		p.open.SendQueryParams(statement, values, nil, formats, nil)
	} else {
		p.open.SendQueryPrepared(p.prepare(statement), values, formats, nil)
	}
	if p.sent = append(p.sent, request{statement, each}); p.queued < sendAt {
		return nil
	}
	// A Flush would send it too, but only after a Sync does the server end a
	// transaction whose client has frozen.
	defer context.AfterFunc(ctx, p.cancel)()
	p.queued = 0
	return p.open.Sync()
}

func (p *pipeline) start() {
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	p.open = p.conn.StartPipeline(ctx)
	for statement := range p.names {
		if len(p.names) <= mostPrepared {
			break
		}
		p.forget(statement)
	}
	for _, name := range p.unwanted {
		p.open.SendDeallocate(name)
	}
	p.unwanted = nil
}

// prepare names a statement by its text, since a pooler may share the session.
func (p *pipeline) prepare(statement string) string {
	name, ok := p.names[statement]
	if !ok {
		name = fmt.Sprintf("cdc_%.24x", sha256.Sum256([]byte(statement)))
		p.names[statement] = name
		p.open.SendPrepare(name, statement, nil)
	}
	return name
}

func (p *pipeline) forget(statement string) {
	if name, ok := p.names[statement]; ok {
		p.unwanted = append(p.unwanted, name)
		delete(p.names, statement)
	}
}

func (p *pipeline) Wait(ctx context.Context) (affected int, err error) {
	defer p.cancel()
	defer context.AfterFunc(ctx, p.cancel)()
	unanswered := p.sent
	for err = p.open.Sync(); err == nil && len(unanswered) > 0; {
		var result any
		result, err = p.open.GetResults()
		if rows, ok := result.(*pgconn.ResultReader); ok {
			if affected, err = read(rows, unanswered[0].each); err == nil {
				unanswered = unanswered[1:]
			}
		}
	}
	for _, r := range unanswered { // it may not be prepared, or be out of date
		p.forget(r.statement)
	}
	err = cmp.Or(err, p.open.Close())
	p.open, p.sent, p.queued = nil, nil, 0
	return affected, err
}

func read(rows *pgconn.ResultReader, each func(pipe.Row)) (affected int, err error) {
	var row pipe.Row
	for _, field := range rows.FieldDescriptions() {
		row.Types = append(row.Types, field.DataTypeOID)
	}
	for each != nil && rows.NextRow() {
		row.Texts = rows.Values()
		each(row)
	}
	tag, err := rows.Close()
	return int(tag.RowsAffected()), err
}
