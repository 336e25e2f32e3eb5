package version

import (
	"fmt"
	"strconv"
	"strings"
)

// String returns the text form, scheme:parts+tie@epoch, without the zeros that
// end it: "int:3", "kafka:0.41", "pg:33816576.1.33816808+7@2", "start@2".
// The zero Version is "none".
func (v Version) String() string {
	if v.IsZero() {
		return "none"
	}
	b := append(make([]byte, 0, 64), "start"...)
	if v.scheme != start {
		b = v.scheme.append(b[:0])
		parts := v.parts[:]
		for len(parts) > 1 && parts[len(parts)-1] == 0 && (v.scheme != kafka || len(parts) > 2) {
			parts = parts[:len(parts)-1]
		}
		separator := byte(':')
		for _, p := range parts {
			b = strconv.AppendUint(append(b, separator), p, 10)
			separator = '.'
		}
	}
	if v.tie != 0 {
		b = strconv.AppendUint(append(b, '+'), v.tie, 10)
	}
	if v.epoch != 0 {
		b = strconv.AppendUint(append(b, '@'), uint64(v.epoch), 10)
	}
	return string(b)
}

// Parse reads the form that [Version.String] writes.
func Parse(text string) (Version, error) {
	if text == "none" {
		return Version{}, nil
	}
	var v Version
	valid := true
	number := func(digits string, bits int) uint64 {
		n, err := strconv.ParseUint(digits, 10, bits)
		valid = valid && err == nil
		return n
	}
	rest, epoch, found := strings.Cut(text, "@")
	if found {
		v.epoch = uint32(number(epoch, 32))
	}
	rest, tie, found := strings.Cut(rest, "+")
	if found {
		v.tie = number(tie, 64)
	}
	v.scheme = start
	if rest != "start" {
		name, numbers, _ := strings.Cut(rest, ":")
		v.scheme, valid = named(name), valid && validName(name)
		for i, part := range strings.SplitN(numbers, ".", len(v.parts)) {
			v.parts[i] = number(part, 64)
		}
	}
	if !valid {
		return Version{}, fmt.Errorf("version %q: want scheme:number[.number[.number]][+tie][@epoch], such as int:3", text)
	}
	return v, nil
}

// MarshalText returns the text form.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads the text form.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = Parse(string(text))
	return err
}
