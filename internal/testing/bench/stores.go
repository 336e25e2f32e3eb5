package main

import (
	"context"
	"strings"
)

// raceWriters returns the contenders, with their times.
func (b *bench) raceWriters(ctx context.Context, work *workload, writers ...writer) (contenders []*contender, err error) {
	contenders = make([]*contender, len(writers))
	for i, by := range writers {
		if contenders[i], err = b.enter(ctx, by, work); err != nil {
			return nil, err
		}
	}
	return contenders, race(ctx, contenders...)
}

func (b *bench) postgres(ctx context.Context, s shape) error {
	c, err := b.raceWriters(ctx, generate(s), postgresInRow, postgresClean, postgresSetBased, postgresPipelined)
	if err != nil {
		return err
	}
	inRow, clean, setBased, pipelined := c[0].times, c[1].times, c[2].times, c[3].times
	b.speed(s.figure("postgres/in-row/set-based"), goals{usual.name: 0.75, small.name: 0.6}[s.name], inRow, setBased)
	b.speed(s.figure("postgres/clean/set-based"), goals{usual.name: 0.52, small.name: 0.4}[s.name], clean, setBased)
	b.speed(s.figure("postgres/clean/pipelined"), goals{usual.name: 1}[s.name], clean, pipelined)
	return nil
}

func (b *bench) sqlite(ctx context.Context, s shape) error {
	c, err := b.raceWriters(ctx, generate(s), sqliteInRow, sqlitePrepared)
	if err == nil {
		b.speed(s.figure("sqlite/in-row/prepared"), goals{usual.name: 0.8}[s.name], c[0].times, c[1].times)
	}
	return err
}

// mysql names the server, since that is MariaDB or MySQL, whichever is installed.
func (b *bench) mysql(ctx context.Context, s shape) error {
	s.events = b.scaled(15_000)
	c, err := b.raceWriters(ctx, generate(s), mysqlClean, mysqlMultiRow)
	if err != nil {
		return err
	}
	var version string
	err = c[1].sink.(sqlSink).QueryRowContext(ctx, "SELECT version()").Scan(&version)
	server := "MySQL"
	if strings.Contains(version, "MariaDB") {
		server = "MariaDB"
	}
	version, _, _ = strings.Cut(version, "-")
	ours, theirs := c[0].times, c[1].times
	b.add("mysql/clean/multi-row", 0.5, theirs.over(ours), "%s / %s, %s %s", duration(ours.median()), duration(theirs.median()), server, version)
	return err
}
