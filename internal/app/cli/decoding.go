package cli

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// Decoding holds the flags that say how messages become changes.
type Decoding struct {
	replicate.Options
}

// Register adds the flags to fs, and sets their defaults. A program with
// its own -format or -ignore defines that first.
func (d *Decoding) Register(fs *flag.FlagSet) {
	if fs.Lookup("format") == nil {
		fs.TextVar(&d.Format, "format", formats.Auto, fmt.Sprint("the `format` of the messages: auto, or one of ", formats.All()))
	}
	fs.TextVar(&d.Order, "order", stream.Auto, "the `order` of changes: auto, source (the source position) or log (the offset)")
	fs.Var((*List)(&d.Key), "key", "the key `columns`, as col,col (default: those of the messages' keys)")
	if fs.Lookup("ignore") == nil {
		fs.Var((*List)(&d.Ignore), "ignore", "`columns` to drop, as col,col")
	}
	fs.Func("type", "the `types` of columns in messages without a schema, such as born=date,price=decimal(2)", d.addTypes)
	fs.Var((*List)(&d.Round), "round", "`columns` whose values may be rounded to fit")
	fs.StringVar(&d.Placeholder, "placeholder", "", "the connector's unavailable.value.placeholder `text`, if it is not the default")
	fs.StringVar(&d.Prefix, "prefix", "", "the `prefix` of the fields that flattening adds, if it is not __")
	fs.StringVar(&d.SourceTable, "source-table", "", "read only the source table of this `name`, where a producer other than Debezium puts several in a topic; * is a wildcard")
	(&registryFlags{into: &d.Registry}).register(fs)
	d.MaxSize = 16 << 20
	fs.Var((*Size)(&d.MaxSize), "max-size", "refuse a message over this `size`")
	fs.IntVar(&d.MaxDepth, "max-depth", 128, "refuse JSON that is nested over this `depth`")
}

func (d *Decoding) addTypes(text string) error {
	if d.Types == nil {
		d.Types = map[string]debezium.Type{}
	}
	depth := 0 // a comma in brackets belongs to its type
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool {
		switch r {
		case '(':
			depth++
		case ')':
			depth--
		}
		return r == ',' && depth == 0
	}) {
		column, name, _ := strings.Cut(pair, "=")
		if column, name = strings.TrimSpace(column), strings.TrimSpace(name); column == "" || name == "" {
			return errors.New("want col=type, such as born=date")
		}
		d.Types[column] = debezium.Type(name)
	}
	return nil
}
