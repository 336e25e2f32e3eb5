package main

import (
	"cmp"
	"flag"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/peterbourgon/ff/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// everywhere are the settings that mean the same to every command. One file
// serves them all, so the others are for run and check alone.
var everywhere = []string{
	"db", "source", "brokers", "tls", "tls-ca", "tls-cert", "tls-key", "sasl", "sasl-user", "sasl-password-file",
	"dead-letters", "mask-key-file", "max-size", "max-depth",
	"registry", "registry-user", "registry-password-file", "registry-ca", "registry-cert", "registry-key",
}

// fill sets the flags that the command line left out: from the environment, or
// else from the -config file.
func fill(command *flag.FlagSet) error {
	if command.Lookup("config") == nil {
		return nil
	}
	given := map[string]bool{}
	command.Visit(func(f *flag.Flag) { given[f.Name] = f.Name != "db" || f.Value.String() != "" })
	takesAll := command.Name() == "run" || command.Name() == "check"

	all, settings := flag.NewFlagSet("", flag.ContinueOnError), flag.NewFlagSet("", flag.ContinueOnError)
	new(checkFlags).register(all)
	all.VisitAll(func(f *flag.Flag) {
		if own := command.Lookup(f.Name); own != nil && !given[f.Name] && (takesAll || slices.Contains(everywhere, f.Name)) {
			settings.Var(own.Value, f.Name, "")
		} else {
			settings.Func(f.Name, "", func(string) error { return nil })
		}
	})
	file := cmp.Or(command.Lookup("config").Value.String(), os.Getenv("SINK_CONFIG"))
	return ff.Parse(settings, nil, ff.WithEnvVarPrefix("SINK"), ff.WithConfigFile(file), ff.WithConfigFileParser(parseSettings))
}

// parseSettings reads NAME=VALUE lines, in which a value may be quoted as in a shell.
func parseSettings(r io.Reader, set func(name, value string) error) error {
	return ff.EnvParser(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), func(name, value string) error {
		if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], `'"`) {
			value = value[1:last]
		}
		return set(strings.TrimLeft(name, "-"), value)
	})
}
