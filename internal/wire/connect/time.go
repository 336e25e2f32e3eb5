package connect

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/internal/value"
)

const (
	secondsPerDay = 24 * 60 * 60
	// firstDay is that of PostgreSQL, in 4714 BC. No source has an earlier one.
	firstDay = -2440588

	// PostgreSQL's driver has these for infinite timestamps, whatever the unit.
	infinity         = 9223372036825200000
	negativeInfinity = -9223372036832400000
)

// infiniteDays are what infinite dates become when they overflow 32 bits, which
// differs between versions, and between a snapshot and the log.
var infiniteDays = map[int64]string{
	-2147472692: "infinity", 2146033979: "infinity", -622191234: "infinity", -622191233: "infinity",
	-2147472691: "-infinity", -625821272: "-infinity",
}

var (
	errDateRange = errors.New("the date is beyond those that a database holds")
	errNotISO    = errors.New("the value is not the ISO 8601 text that its type needs")
)

// appendCount writes a date, time or timestamp that came as a count of units.
func appendCount(dst []byte, l logical, n int64) ([]byte, error) {
	perSecond := int64(1e3)
	switch l {
	case date:
		return appendDays(dst, n)
	case timeMicros, timestampMicros:
		perSecond = 1e6
	case timeNanos, timestampNanos:
		perSecond = 1e9
	}
	seconds, nanos := n/perSecond, n%perSecond*(1e9/perSecond)
	if l < timestampMillis {
		if n < 0 {
			dst, seconds, nanos = append(dst, '-'), -seconds, -nanos
		}
		return appendClock(dst, seconds, nanos*1e3), nil
	}
	switch {
	case n == infinity || n == math.MaxInt64 || (l == timestampMillis && n == infinity/1000):
		return append(dst, "infinity"...), nil
	case n == negativeInfinity || n == math.MinInt64 || (l == timestampMillis && n == negativeInfinity/1000):
		return append(dst, "-infinity"...), nil
	}
	return appendTimestamp(dst, time.Unix(seconds, nanos).UTC()), nil
}

func appendDays(dst []byte, days int64) ([]byte, error) {
	if word, ok := infiniteDays[days]; ok {
		return append(dst, word...), nil
	}
	if days < firstDay || days > math.MaxInt32 {
		return dst, errDateRange
	}
	return appendDate(dst, time.Unix(days*secondsPerDay, 0).UTC()), nil
}

func appendDate(dst []byte, t time.Time) []byte {
	year, month, day := t.Date()
	return appendYMD(dst, int64(year), int64(month), int64(day))
}

func appendYMD(dst []byte, year, month, day int64) []byte {
	if year < 0 {
		dst, year = append(dst, '-'), -year
	}
	dst = appendPair(appendPair(dst, year/100), year%100)
	return appendPair(append(appendPair(append(dst, '-'), month), '-'), day)
}

// appendTimestamp takes a time in UTC.
func appendTimestamp(dst []byte, t time.Time) []byte {
	seconds := (t.Unix()%secondsPerDay + secondsPerDay) % secondsPerDay
	return appendClock(append(appendDate(dst, t), 'T'), seconds, int64(t.Nanosecond())*1e3)
}

// appendClock writes a time of day, or any other span that is not negative.
func appendClock(dst []byte, seconds, picos int64) []byte {
	dst = append(appendPair(dst, seconds/3600), ':')
	dst = append(appendPair(dst, seconds/60%60), ':')
	return appendFraction(appendPair(dst, seconds%60), picos)
}

// appendFraction leaves out trailing zeros, and a dot with nothing after it.
func appendFraction(dst []byte, picos int64) []byte {
	if picos == 0 {
		return dst
	}
	if picos += 1e12; picos%1e6 == 0 { // as a rule
		picos /= 1e6
	}
	dot := len(dst)
	dst = strconv.AppendInt(dst, picos, 10)
	dst[dot] = '.'
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// appendPair writes at least two digits.
func appendPair(dst []byte, n int64) []byte {
	if n >= 100 {
		return strconv.AppendInt(dst, n, 10)
	}
	return append(dst, byte('0'+n/10), byte('0'+n%10))
}

// appendISO writes a date, time or timestamp that came as text.
func appendISO(dst []byte, l logical, text string) ([]byte, error) {
	if text == "infinity" || text == "-infinity" {
		return append(dst, text...), nil
	}
	if l != zonedTimestamp {
		text = strings.TrimSuffix(text, "Z") + "Z"
	}
	switch l {
	case isoDate:
		text = text[:len(text)-1] + "T00:00:00Z"
	case isoTime:
		if text == "24:00:00Z" {
			return appendClock(dst, secondsPerDay, 0), nil
		}
		text = "1970-01-01T" + text
	}
	t, zoned, err := value.ParseInstant([]byte(text))
	switch t = t.UTC(); {
	case err != nil || !zoned:
		return dst, errNotISO
	case l == isoDate:
		return appendDays(dst, int64(int32(t.Unix()/secondsPerDay))) // so that infinity overflows as it does elsewhere
	case l == isoTime:
		return appendClock(dst, t.Unix(), int64(t.Nanosecond())*1e3), nil
	case t.Equal(time.UnixMilli(infinity)) || t.Equal(time.UnixMicro(infinity)):
		return append(dst, "infinity"...), nil
	case t.Equal(time.UnixMilli(negativeInfinity)) || t.Equal(time.UnixMicro(negativeInfinity)):
		return append(dst, "-infinity"...), nil
	case l == zonedTimestamp:
		return append(appendTimestamp(dst, t), 'Z'), nil
	}
	return appendTimestamp(dst, t), nil
}
