package main

import (
	"bytes"
	"net"
	"net/url"
	"sync/atomic"
	"time"
)

// A proxy stands on loopback before a server. It counts round trips, and can
// make each take longer.
type proxy struct {
	server string
	delay  time.Duration
	// trips counts the times that a client sent again after it had an answer.
	trips atomic.Int64
}

// before starts the proxy for a database's URL, and returns the URL to use instead.
func (p *proxy) before(database string, ends *stops) (string, error) {
	u, err := url.Parse(database)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	ends.add(listener.Close)
	p.server, u.Host = u.Host, listener.Addr().String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return u.String(), nil
}

// serve closes the client's connection at any failure, which the client then reports.
func (p *proxy) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	var waiting atomic.Bool
	go relay(server, client, p.delay, func() {
		if !waiting.Swap(true) {
			p.trips.Add(1)
		}
	})
	relay(client, server, 0, func() { waiting.Store(false) })
}

// relay passes bytes on after a delay. It reads on meanwhile, as a long cable
// would, so that a large request is delayed only once.
func relay(to, from net.Conn, delay time.Duration, arrived func()) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			arrived()
			packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close() // which ends the packets
		}
	}
	_ = to.Close()
}
