package replicate

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/schema"
)

// A Mask hides the values of a column. The names are stored.
type Mask string

const (
	// MaskNull stores NULL.
	MaskNull Mask = "null"
	// MaskHash stores the HMAC-SHA256 of the value's text under [Options.MaskKey], as
	// 64 hexadecimal digits, so that equal values can still be joined. NULL
	// stays NULL.
	MaskHash Mask = "hash"
)

const shortestMaskKey = 16

// A shaper renames and masks: the changes of the stream, and the rows that a
// job reads from the source, so that the two agree.
type shaper struct {
	Mapping
	secret []byte
	last   atomic.Pointer[[2]*schema.Table] // a source's schema, and what it becomes
}

func (s *shaper) idle() bool { return len(s.Rename)+len(s.Mask) == 0 }

func (m Mapping) hashes() bool {
	for _, mask := range m.Mask {
		if mask == MaskHash {
			return true
		}
	}
	return false
}

// check refuses what no table could be given.
func (m Mapping) check() error {
	for column, mask := range m.Mask {
		if mask != MaskNull && mask != MaskHash {
			return fmt.Errorf("column %q has the unknown mask %q; use %s or %s", column, mask, MaskNull, MaskHash)
		}
	}
	for column, name := range m.Rename {
		if name == "" {
			return fmt.Errorf("column %q is renamed to nothing; give a name, or ignore it", column)
		}
	}
	return nil
}

// fingerprint tells one secret from another. It gives away no more than any
// masked value does.
func fingerprint(secret []byte) string { return fmt.Sprintf("%x", hash(secret, "\xffmask key")[:8]) }

func hash(secret []byte, text string) []byte {
	h := hmac.New(sha256.New, secret)
	h.Write([]byte(text))
	return h.Sum(nil)
}

var errNoMaskKey = &cdc.Error{Code: "no-mask-key", Options: []string{"MaskKey"},
	Err: fmt.Errorf("a column is masked by a hash, which needs a secret of at least %d bytes; give it in MaskKey", shortestMaskKey)}

func (s *shaper) checkSecret() error {
	if len(s.secret) < shortestMaskKey && s.hashes() {
		return errNoMaskKey
	}
	return nil
}

func (s *shaper) value(column string, raw json.RawMessage) json.RawMessage {
	switch mask := s.maskOf(column); {
	case mask == "" || raw == nil || string(raw) == "null":
		return raw
	case mask == MaskNull:
		return json.RawMessage("null")
	}
	return fmt.Appendf(nil, `"%x"`, hash(s.secret, textOf(raw)))
}

// textOf gives a value one text, whether Java or a database has spelt it: 1.0E2 is 100.
func textOf(raw json.RawMessage) (text string) {
	const mostDigits = 400 // more than any float has
	if n, ok := value.ParseDecimal(raw); ok && max(n.Whole(), n.Fraction()) < mostDigits {
		return string(n.Append(nil, 0))
	}
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	if node, err := jsonscan.Parse(raw); err == nil {
		raw = node.AppendCanonical(nil)
	}
	return string(raw)
}

func (s *shaper) row(row cdc.Row) (cdc.Row, error) {
	if row == nil {
		return nil, nil
	}
	shaped := make(cdc.Row, len(row))
	for column, value := range row {
		name := s.nameOf(column)
		if _, taken := shaped[name]; taken {
			return nil, &cdc.Error{Code: "renamed-twice", Column: name, Options: []string{"Rename", "Ignore"},
				Err: fmt.Errorf("two columns of the source would be stored as %q; rename or ignore one of them", name)}
		}
		shaped[name] = s.value(column, value)
	}
	return shaped, nil
}

func (s *shaper) key(key string) (string, error) {
	if s.idle() {
		return key, nil
	}
	columns, isObject := rowkey.Columns(key)
	if !isObject {
		return key, nil
	}
	for column := range columns {
		if s.maskOf(column) != "" {
			return "", &cdc.Error{Code: "masked-key", Column: column, Options: []string{"Mask", "Key", "Remap"},
				Err: fmt.Errorf("column %q is in the key, so it cannot be masked; choose another key, or remove the mask with Remap", column)}
		}
	}
	columns, err := s.row(columns)
	if err != nil {
		return "", err
	}
	return joinKey(columns)
}

func joinKey(columns cdc.Row) (string, error) {
	text, err := json.Marshal(columns)
	if err != nil {
		return "", err
	}
	return cdc.CanonicalKey(text)
}

func (s *shaper) change(c *cdc.Change[cdc.Row]) error {
	var errs [4]error
	c.Data, errs[0] = s.row(c.Data)
	c.Key, errs[1] = s.key(c.Key)
	c.OldKey, errs[2] = s.key(c.OldKey)
	c.NewKey, errs[3] = s.key(c.NewKey)
	if len(c.Columns) > 0 {
		c.Columns = s.namesOf(c.Columns)
	}
	c.Unavailable, c.Schema = s.namesOf(c.Unavailable), s.schema(c.Schema)
	return cmp.Or(errs[:]...)
}

// schema returns the same pointer for as long as the source's stays the same,
// since a store prepares itself once for each.
func (s *shaper) schema(source *schema.Table) *schema.Table {
	if source == nil {
		return nil
	}
	if last := s.last.Load(); last != nil && last[0] == source {
		return last[1]
	}
	t := *source
	t.Key, t.Columns = s.namesOf(t.Key), nil
	for _, c := range source.Columns {
		switch s.maskOf(c.Name) {
		case MaskNull:
			c.NotNull, c.Default = false, nil
		case MaskHash:
			c.Type, c.Default = schema.Type{Kind: schema.Text, Size: 2 * sha256.Size}, s.value(c.Name, c.Default)
		}
		if !slices.Contains(s.Ignore, c.Name) {
			c.Name = s.nameOf(c.Name)
			t.Columns = append(t.Columns, c)
		}
	}
	s.last.Store(&[2]*schema.Table{source, &t})
	return &t
}
