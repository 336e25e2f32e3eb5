//go:build !linux

package testdb

func memoryFolder() string { return "" }
