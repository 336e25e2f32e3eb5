// Package cdc applies change events to a table so that the table equals the
// source, in whatever order and however often the events arrive.
//
// An [Event] is an op, a key, a version and data. An [Applier] merges events
// into a store and reports an [Outcome] for each. One rule makes every
// decision, in every store. To start from the bytes of Debezium or Kafka
// messages, see the package stream. To copy Kafka topics into SQL tables, start
// with the package replicate, and for a map in memory, with the package cache.
//
// The caller must guarantee that:
//
//  1. The versions of one key rise in the order in which the source committed
//     its changes. A truncate's version is comparable with every key's.
//  2. One key and one version mean one event. A second event with the same key
//     and version is taken for a repeat, whatever data it holds.
//  3. Every event arrives at least once. After an error or a crash, apply the
//     batch again.
//  4. Data is not modified after it was applied, nor after it was read back.
package cdc
