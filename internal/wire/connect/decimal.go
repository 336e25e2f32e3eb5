package connect

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value"
)

// PostgreSQL's numeric, the widest there is, sets the limits. Without them a
// few bytes could ask for gigabytes of zeros.
const (
	mostScale  = 16383
	mostWhole  = 131072
	mostDigits = mostWhole + mostScale
)

var (
	errNotDecimal  = errors.New("the value is not a decimal number")
	errHugeDecimal = fmt.Errorf("the decimal has over %d digits before its point or over %d after it", mostWhole, mostScale)
)

func parseScale(text string) (int, error) {
	scale, err := strconv.Atoi(text)
	if err != nil || scale < -mostWhole || scale > mostScale {
		return 0, fmt.Errorf("a decimal needs a scale from %d to %d", -mostWhole, mostScale)
	}
	return scale, nil
}

func (s *Schema) appendDecimal(dst []byte, node jsonscan.Node) (_ []byte, err error) {
	var n value.Decimal
	var room [40]byte
	switch text := node.Text(); {
	case node.Kind() == jsonscan.Object:
		n, err = parseScaled(room[:0], node)
	case node.Kind() == jsonscan.Bool:
		err = mismatch(node, "a decimal")
	case value.Special(text) != "" && (s.text || string(text) != "Infinity"): // which is also base64
		return append(dst, value.Special(text)...), nil
	case node.Kind() == jsonscan.Number || s.text || s.logical == variableDecimal || bytes.IndexByte(text, '.') >= 0:
		var ok bool
		if n, ok = value.ParseDecimal(text); !ok {
			err = errNotDecimal
		}
	default:
		if small, ok := appendSmall(dst, text, s.size); ok {
			return small, nil
		}
		n, err = parseBase64(room[:0], text, s.size)
	}
	if s.logical == decimal {
		n.Scale = s.size
	}
	switch {
	case err != nil:
		return dst, err
	case n.Whole() > mostWhole || max(n.Scale, n.Fraction()) > mostScale:
		return dst, errHugeDecimal
	case n.Digits() > 0 && n.Fraction() > n.Scale:
		return dst, fmt.Errorf("the decimal has more digits than its scale of %d allows", n.Scale)
	}
	return n.Append(dst, n.Scale), nil
}

// appendSmall is the short way for the usual decimal in base64: one that is not
// negative, has at most six bytes, and has digits on both sides of its point.
func appendSmall(dst, text []byte, scale int) (_ []byte, ok bool) {
	var raw [8]byte
	if len(text) > len(raw) || scale < 1 {
		return dst, false
	}
	n, err := base64.StdEncoding.Decode(raw[:], text)
	digits := strconv.AppendUint(dst, binary.BigEndian.Uint64(raw[:])>>(64-8*n), 10)
	point := len(digits) - scale
	if err != nil || raw[0] >= 0x80 || point <= len(dst) {
		return dst, false
	}
	return slices.Insert(digits, point, '.'), true
}

// parseScaled reads {"scale":…,"value":…}.
func parseScaled(room []byte, object jsonscan.Node) (value.Decimal, error) {
	scale, err := parseScale(string(object.Get("scale").Raw()))
	if err != nil {
		return value.Decimal{}, err
	}
	if object.Get("value").Kind() != jsonscan.String {
		return value.Decimal{}, errBase64
	}
	return parseBase64(room, object.Get("value").Text(), scale)
}

// parseBase64 reads a big-endian integer in two's complement.
func parseBase64(room, text []byte, scale int) (value.Decimal, error) {
	if len(text) > mostDigits {
		return value.Decimal{}, errHugeDecimal
	}
	raw, err := base64.StdEncoding.AppendDecode(make([]byte, 0, 24), text)
	if err != nil || len(raw) == 0 {
		return value.Decimal{}, errBase64
	}
	negative := raw[0] >= 0x80
	if len(raw) <= 8 {
		small := int64(int8(raw[0]))
		for _, b := range raw[1:] {
			small = small<<8 | int64(b)
		}
		room = strconv.AppendInt(room, small, 10)
	} else {
		large := new(big.Int).SetBytes(raw)
		if negative {
			large.Sub(large, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		room = large.Append(room, 10)
	}
	n, _ := value.ParseDecimal(room)
	return n.Shift(-scale), nil
}

// appendBase64 appends the digits of n as the JSON converter spells them: in
// two's complement, in as few bytes as hold the sign.
func appendBase64(dst []byte, n value.Decimal) []byte {
	digits, _ := new(big.Int).SetString(string(n.Shift(n.Scale).Append(nil, 0)), 10)
	negative := digits.Sign() < 0
	if negative {
		digits.Not(digits)
	}
	raw := digits.FillBytes(make([]byte, digits.BitLen()/8+1))
	if negative {
		for i := range raw {
			raw[i] = ^raw[i]
		}
	}
	return base64.StdEncoding.AppendEncode(dst, raw)
}
