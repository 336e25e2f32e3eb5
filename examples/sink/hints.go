package main

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// The library's errors name its options, and the sink's user needs the flags.
var optionFlags = map[string]string{
	"AddColumns": "-add-columns", "Adopt": "-adopt", "AllowCascade": "-allow-cascade", "History": "-history",
	"Ignore": "-ignore", "KeepDeleted": "-keep-deleted", "MaxParked": "-max-parked", "Parked": "`sink status -parked`",
}

// hint says how to do with the sink what err asks for. It can be empty.
func hint(err error) string {
	var hints []string
	for word := range strings.FieldsFuncSeq(err.Error(), func(r rune) bool { return !unicode.IsLetter(r) && r != '"' }) {
		if flag, ok := optionFlags[word]; ok && !slices.Contains(hints, word+" is "+flag) {
			hints = append(hints, word+" is "+flag)
		}
	}
	if errors.Is(err, sqlstore.ErrNotSetUp) {
		hints = append(hints, "`sink run` sets a table up")
	}
	if len(hints) == 0 {
		return ""
	}
	return " (here " + strings.Join(hints, ", ") + ")"
}
