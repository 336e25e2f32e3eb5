package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc/maintain"
)

// send produces a record to a topic, which it makes if need be.
func (s *shop) send(topic, key, value string, headers ...kgo.RecordHeader) {
	s.Helper()
	_ = s.cluster.CreateTopic(topic, 1, nil) // it may exist
	cl, err := kgo.NewClient(kgo.SeedBrokers(s.brokers))
	s.must(err)
	defer cl.Close()
	r := &kgo.Record{Topic: topic, Value: []byte(value), Headers: headers}
	if key != "" {
		r.Key = []byte(key)
	}
	s.must(cl.ProduceSync(s.Context(), r).FirstErr())
}

// insert sends a row of SCHEMA.TABLE with its schema, to the topic that Debezium
// would. The columns are names and texts in turn. An id of 0 has no key.
func (s *shop) insert(table string, id int, columns ...string) {
	s.Helper()
	s.lsn += 10
	const idField = `{"field":"id","type":"int32"}`
	fields, row, key := idField, fmt.Sprintf(`"id":%d`, id), ""
	for i := 0; i < len(columns); i += 2 {
		fields += fmt.Sprintf(`,{"field":%q,"type":"string","optional":true}`, columns[i])
		row += fmt.Sprintf(`,%q:%q`, columns[i], columns[i+1])
	}
	if id != 0 {
		key = fmt.Sprintf(`{"schema":{"type":"struct","fields":[%s]},"payload":{"id":%d}}`, idField, id)
	}
	namespace, name, _ := strings.Cut(table, ".")
	s.send("app."+table, key, fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","optional":true,"fields":[%s]}]},`+
		`"payload":{"op":"c","before":null,"after":{%s},"source":{"connector":"postgresql","schema":%q,"table":%q,"lsn":%d,"sequence":"[\"%[5]d\",\"%[5]d\"]"}}}`,
		fields, row, namespace, name, s.lsn))
}

func (s *shop) copyAll(more ...string) []string {
	return append([]string{"run", "-brokers", s.brokers, "-db", s.file, "-topics", `.*app\..*`, "-create-tables", "-until-caught-up"}, more...)
}

func (s *shop) onAll(command string, more ...string) []string {
	return append([]string{command, "-db", s.file}, more...)
}

func TestADatabaseIsCopiedAndLookedAfter(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.insert("public.users", 1, "name", "Ana")
	s.insert("public.tasks", 1, "type", "log", "data", "much like a signal")
	s.insert("public.signals", 1, "type", "execute-snapshot", "data", "{}")
	s.send("app.signal", "app", `{"type":"execute-snapshot","data":{"data-collections":["public.users"]}}`)
	s.send("app.transaction", `{"id":"7"}`, `{"status":"BEGIN","id":"7","event_count":null,"data_collections":null,"ts_ms":1}`)
	s.send("app.history", "", `{"source":{"server":"app"},"position":{},"databaseName":"d","ddl":"DROP TABLE t","tableChanges":[]}`)
	s.send("app.notes", `{"id":"a"}`, `{"id":"a","type":"STARTED","aggregate_type":"Initial Snapshot","additional_data":{},"timestamp":1}`)
	s.send("app.beat", `{"serverName":"app"}`, `{"ts_ms":1}`)
	s.must(s.cluster.CreateTopic("app.public.empty", 1, nil))
	s.expect(0, s.copyAll())
	s.insert("public.users", 2, "name", "Ben", "city", "Oslo")
	s.expect(0, s.copyAll())
	s.holds("users", "name || coalesce(city, '')", "Ana BenOslo")

	var tables []string
	for line := range strings.Lines(s.expect(0, s.onAll("status", "-json", "-count", "-brokers", s.brokers))) {
		var status tableStatus
		s.must(json.Unmarshal([]byte(line), &status))
		tables = append(tables, fmt.Sprint(status.Table, " ", status.Keys["live"], " ", *status.Partitions[0].Lag))
	}
	if got := strings.Join(tables, ", "); got != "tasks 1 0, users 2 0" {
		t.Errorf("the tables, their rows and their lags are %q", got)
	}
	s.expect(0, s.onAll("status", "-table", "users", "-table", "tasks"), "users: epoch 0", "tasks: epoch 0")
	s.expect(0, s.onAll("prune", "-window", "1h"), "users\tpruned 0", "tasks\tpruned 0")

	source := s.source("(1,'a')", "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, city TEXT)", "INSERT INTO users VALUES (1, 'Anna', NULL), (2, 'Ben', 'Oslo')")
	s.expect(1, s.onAll("repair", "-source", source), "tasks: the source", "users\t"+`{"id":1}`+"\tdifferent: name\trepaired")
	s.holds("users", "name", "Anna Ben")

	s.expect(2, s.onAll("resync", "-offsets", "0=1"), "for one table")
	s.expect(0, s.onAll("resync", "-brokers", s.brokers, "-still-for", "1ms"), "users\tepoch 1 begins at offset 2", "tasks\tepoch 1 begins at offset 1")
	s.insert("public.users", 2, "name", "Ben", "city", "Oslo")
	s.expect(0, s.copyAll())
	s.expect(0, s.onAll("resync", "-sweep", "-force"), "users\tswept 1 row", "tasks\tswept 1 row")
	s.holds("users", "name", "Ben")
}

func TestATablesStopIsItsOwn(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.insert("a.users", 1, "name", "Ana")
	s.insert("b.users", 1, "name", "Ben")
	s.insert("a.tags", 0, "tag", "red")
	s.insert("z.last", 1, "name", "Chi")
	stops := []string{`"app.b.users" would land in the table that topic "app.a.users" feeds`, "-topic TOPIC=TABLE", `table "a.tags"`, "no key"}
	s.expect(1, append([]string{"check"}, s.copyAll()[1:]...), append(stops, "2 problems")...)
	s.expect(1, s.onAll("status"), "no table of this database is set up")
	for range 2 {
		s.expect(1, s.copyAll(), stops...)
	}
	s.holds("users", "name", "Ana")
	s.holds("last", "name", "Chi")

	s.expect(0, s.copyAll("-topic", "app.b.users=others", "-key", "tags.tag"))
	s.insert("b.users", 2, "name", "Bo")
	s.insert("a.tags", 0, "tag", "blue")
	s.expect(0, s.copyAll()) // both cures are saved
	s.expect(0, append([]string{"check"}, s.copyAll()[1:]...), "0 problems in the run of 4 topics")
	s.holds("others", "name", "Ben Bo")
	s.holds("tags", "length(tag) > 0", "1 1")
}

func TestRenamesAndMasksAreSaved(t *testing.T) {
	s := newShop(t)
	const hashOfAna = "9eff5119848643aa8e4c3ff6fec71b7e6cf6b04ce9ff2a825a64828791a17c49" // by openssl dgst -sha256 -hmac
	t.Setenv("SINK_MASK_KEY", "")
	mapping := []string{"-topic", "app.public.users=people", "-rename", "people.id=number,name=id", "-mask", "mail=hash,people.ssn=null", "-ignore", "note"}
	s.insert("public.users", 1, "name", "Ana", "mail", "ana@example.org", "ssn", "123", "note", "private")
	s.expect(1, s.copyAll(mapping...), "SINK_MASK_KEY")
	t.Setenv("SINK_MASK_KEY", "sixteen bytes or more")
	s.expect(0, s.copyAll(mapping...))
	s.insert("public.users", 2, "name", "Ben", "mail", "ana@example.org", "ssn", "456", "note", "private")
	s.expect(0, s.copyAll())
	s.holds("people", "number || id || mail || coalesce(ssn, '-')", "1Ana"+hashOfAna+"- 2Ben"+hashOfAna+"-")

	source := s.source("(1,'a')", "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, mail TEXT, ssn TEXT, note TEXT)",
		"INSERT INTO users VALUES (1, 'Ana', 'ana@example.org', '123', 'private'), (2, 'Ben', NULL, '456', 'private'), (3, 'Chi', 'ana@example.org', '789', 'private')")
	s.prints(0, s.onAll("repair", "-source", source), "people\t"+`{"number":2}`+"\tdifferent: mail\trepaired", "people\t"+`{"number":3}`+"\tmissing\trepaired")
	s.prints(0, s.onAll("verify", "-source", source))
	s.holds("people", "coalesce(mail, '-') || coalesce(ssn, '-')", hashOfAna+"- -- "+hashOfAna+"-")

	s.expect(1, s.copyAll("-mask", "name=null"), "with the mask none", "-remap")
	s.expect(0, s.copyAll("-mask", "phone=null")) // which has yet to come
	s.expect(1, s.copyAll("-rename", "name=title"), `as "id"`, "-remap")
	t.Setenv("SINK_MASK_KEY", "another sixteen bytes")
	s.expect(1, s.onAll("verify", "-source", source), "another secret")
	s.expect(0, s.copyAll(append(mapping, "-remap")...))
	s.expect(1, s.onAll("verify", "-source", source), "different: mail")
	t.Setenv("SINK_MASK_KEY", "")
	s.expect(1, s.onAll("repair", "-source", source), "SINK_MASK_KEY")
	s.expect(0, s.onAll("status"), `"ssn":"null"`)

	s.exec("PRAGMA wal_checkpoint(TRUNCATE)")
	stored, err := os.ReadFile(s.file)
	s.must(err)
	for _, secret := range []string{"sixteen", "example.org", "private"} {
		if strings.Contains(string(stored), secret) {
			t.Errorf("the database holds %q", secret)
		}
	}
}

func TestAnIgnoredColumnStaysOut(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.change("items", 1, `"name":"hidden"`)
	if log := s.expect(0, s.catchUp("-ignore", "name")); strings.Contains(log, "WARN") {
		t.Errorf("a right name is warned of:\n%s", log)
	}
	s.change("items", 2, `"name":"hidden"`)
	s.expect(0, s.catchUp())
	s.expect(0, s.on("repair", "-source", s.source("(1,'hidden'),(2,'hidden'),(3,'hidden')")))
	s.holds("items", "coalesce(name, id)", "1 2 3")
	s.expect(0, s.catchUp("-remap"))
	s.expect(1, s.on("verify", "-source", s.source("(1,'shown')")), "different: name")
}

func TestAMisspeltColumnIsNamed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.change("items", 1, `"name":"a"`)
	s.expect(1, s.catchUp("-mask", "naem=null"), `no column "naem"`)
	s.expect(1, s.catchUp("-mask", "id=null"), "is in the key")
	s.holds("items", "name", "")
	s.expect(0, s.catchUp("-remap", "-ignore", "naem"), "WARN", "column=naem")

	s.change("items", 2, `"name":"b","colour":"red"`)
	s.change("parts", 1, `"name":"c"`)
	log := s.expect(0, s.catchUp("-topic", "parts=parts", "-ignore", "colour,color,prats.name"), "column=color", "column=prats.name")
	if strings.Contains(log, "column=colour") {
		t.Errorf("a column that one table has is warned of:\n%s", log)
	}
}

func TestAMistakenKeyOrTypeDoesNotOutlastItsRun(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.change("items", 1, `"name":"a"`)
	s.expect(1, s.catchUp("-type", "name=date"), "name")
	s.expect(0, s.catchUp())
	s.change("items", 2, `"name":"b","made":1`)
	s.expect(1, s.catchUp("-key", "name"), `have the key ["id"]`)
	s.expect(0, s.catchUp("-type", "made=date"))
	s.change("items", 3, `"name":"c","made":2`)
	s.expect(0, s.catchUp())
	s.holds("items", "made", "1970-01-02 1970-01-03")
}

func TestSettingsComeFromAFileAndTheEnvironment(t *testing.T) {
	s := newShop(t)
	file := filepath.Join(t.TempDir(), "sink.conf")
	write := func(lines ...string) { s.must(os.WriteFile(file, []byte("\ufeff"+strings.Join(lines, "\r\n")), 0o600)) }
	write("# the copy", "brokers = "+s.brokers, "SINK_DB="+s.file, `topics='app\.public\..*'`, "create-tables=true", "history=on", "topic=items=items", "batch-size=0")
	s.insert("public.users", 1, "name", "Ana")
	args := []string{"run", "-config", file, "-until-caught-up"}
	s.expect(2, args, "-batch-size")
	t.Setenv("SINK_BATCH_SIZE", "1")
	s.expect(2, append(args, "-batch-size", "0"), "-batch-size")
	s.expect(0, args)
	s.holds("users", "name", "Ana")

	t.Setenv("SINK_CONFIG", file)
	s.expect(0, []string{"explain", "-table", "users", "1"}, "live") // whose -history is another flag
	s.expect(0, []string{"version"}, "sink ", "go1.")
	write("create-tabels=true")
	s.expect(2, []string{"status"}, "create-tabels")
	write("db postgres://u:hunter2@h/d")
	if output := s.expect(2, []string{"status"}, "invalid line"); strings.Contains(output, "hunter2") {
		t.Errorf("the password was printed:\n%s", output)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	connect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"other":{"info":{"config":{"topic.prefix":"other"}}},
			"ours":{"status":{"connector":{"state":"RUNNING"},"tasks":[{"state":"FAILED"}]},"info":{"config":{"topic.prefix":"app","database.password":"hunter2",
			"connector.class":"io.debezium.connector.postgresql.PostgresConnector","skipped.operations":"none","decimal.handling.mode":"double"}}}}`)
	}))
	defer connect.Close()
	s.must(s.cluster.CreateTopic("app.public.users", 1, map[string]string{"retention.ms": "3600000"}))
	s.insert("public.users", 1, "name", "gone")
	s.insert("public.users", 2, "name", "Ben")
	s.must(s.cluster.DeleteRecords("app.public.users", 0, 1))
	s.insert("public.items", 1, "name", "a", "colour", "red")
	output := s.expect(1, s.onAll("check", "-brokers", s.brokers, "-topics", `app\..*`, "-topic", "typo=parts", "-connect", connect.URL, "-source", s.source("(1,'a')")),
		`"typo" does not exist`, "keeps messages for 1h", "-accept-missing-start", "-create-tables", `the source of table "users"`, "colour",
		"FAILED", "decimal.handling.mode=precise", "interval.handling.mode=string")
	for _, word := range []string{"hunter2", "other", "skipped.operations", "bigint"} {
		if strings.Contains(output, word) {
			t.Errorf("it says %q:\n%s", word, output)
		}
	}
	s.expect(1, s.onAll("status"), "no table of this database is set up")
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.send("app.odd", "a\u202eb", `{"c\u009b":1}`)
	name := "t\u009b\u202e"
	output := s.expect(0, s.onAll("run", "-brokers", s.brokers, "-topic", "app.odd="+name, "-layout", "json", "-until-caught-up", "-log-json")) +
		s.expect(0, s.onAll("status"), `t\u009b\u202e`) + s.expect(0, s.onAll("explain", "-table", name, "a\u202eb"), `a\u202eb: live`) +
		s.expect(2, s.onAll("status", "-"+name))
	if strings.ContainsAny(output, "\u009b\u202e") {
		t.Errorf("they are printed raw: %+q", output)
	}
}

func TestARunningSinkReportsItsTables(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.insert("public.users", 1, "name", "Ana")
	f := s.start(s.copyAll("-until-caught-up=false", "-metrics", "127.0.0.1:0"))
	f.serves("/metrics", http.StatusOK, `outcome="applied",table="users"} 1`)
	s.send("__debezium-heartbeat.app", `{"serverName":"app"}`, fmt.Sprintf(`{"ts_ms":%d}`, time.Now().UnixMilli()))
	f.serves("/metrics", http.StatusOK, `cdcapply_freshness_seconds{table="users"} \d\d?\.\d+\n`)
	f.serves("/readyz", http.StatusOK)

	s.insert("public.tags", 0, "tag", "red")
	f.serves("/readyz", http.StatusServiceUnavailable, "app.public.tags")
	s.insert("public.users", 2, "name", "Ben")
	f.serves("/metrics", http.StatusOK, `outcome="applied",table="users"} 2`, `cdcapply_stopped{topic="app.public.tags"} 1`)
	f.serves("/healthz", http.StatusOK)
	if log := f.log.String(); !strings.Contains(log, "Key is -key") {
		t.Errorf("the log lacks the cure:\n%s", log)
	}
}

func TestAHalfDoneKeyChangeIsReported(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.change("items", 1, `"name":"a"`)
	s.send("items", `{"id":1}`, `{"op":"d","before":{"id":1},"after":null,"source":{"connector":"postgresql","table":"items","lsn":90,"sequence":"[\"90\",\"90\"]"}}`,
		kgo.RecordHeader{Key: "__debezium.newkey", Value: []byte(`{"id":2}`)})
	s.produce("items", 3, "broken")
	s.expect(1, s.catchUp("-dead-letters", "topic:dead"), "[key-change-half-done]")
	s.expect(0, s.on("status"), "1 key change half done", `may be in topic "dead"`)
	s.expect(0, s.on("status", "-brokers", s.brokers), "1 dead letter\n")
	s.expect(0, s.on("repair", "-source", s.source("(2,'a')")))
	s.expect(0, s.on("status", "-json"), `"half_done_key_changes":0`)
	s.expect(0, s.catchUp())
}

func TestBusyKeysFailVerify(t *testing.T) {
	if err := verdict(maintain.VerifyReport{Rows: 3, Busy: 2}, false, true); err == nil || !strings.Contains(err.Error(), "2 keys changed too often") {
		t.Errorf("got %v", err)
	}
}

func TestAMaskNeverMissesInSilence(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.change("items", 1, `"NAME":"private"`) // which the table has in lower case
	s.expect(0, s.catchUp("-mask", "name=null"))
	s.holds("items", "coalesce(name, '-')", "-")

	s.insert("public.users", 1, "ssn", "private")
	check := append([]string{"check"}, s.copyAll()[1:]...)
	s.expect(1, slices.Concat(check, []string{"-mask", "usres.ssn=null,snn=null"}), `"usres.ssn" to mask`, `"snn" to mask`)
	s.expect(0, slices.Concat(check, []string{"-mask", "users.SSN=null"}))
	s.expect(1, s.copyAll("-mask", "public.users.ssn=null"), `write "users.ssn"`)
	s.expect(1, s.copyAll("-topic", "app.public.users=people", "-mask", "users.ssn=null"), `write "people.ssn"`)
	s.expect(0, s.copyAll("-topic", "app.public.users=people", "-mask", "people.ssn=null"))
	s.holds("users", "ssn", "")
	s.holds("people", "coalesce(ssn, '-')", "-")
}

func TestNoTopicIsLeftOutInSilence(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	for range 3 { // more than one fetch
		s.send("app.users", "", fmt.Sprintf(`{"database":"app","table":"users","type":"CREATE","isDdl":true,"data":null,"old":null,"pkNames":null,"es":1,"ts":1,"sql":"%x"}`, noise(40<<10)))
	}
	s.send("app.users", "", `{"database":"app","table":"users","type":"INSERT","isDdl":false,"data":[{"id":"1"}],"old":null,"pkNames":["id"],"mysqlType":{"id":"int"},"sqlType":{"id":4},"es":2,"ts":2,"sql":""}`)
	s.expect(0, s.copyAll())
	s.holds("users", "id", "1")

	s.insert("public.tags", 1, "name", "red")
	s.expect(1, s.catchUp("-create-tables", "-topic", "app.public.tgas=tags"), `"app.public.tgas" does not exist`, "[no-topic]")
	s.expect(0, s.catchUp("-create-tables", "-topic", "app.public.tags=tags"))
	s.holds("tags", "name", "red")
}

// noise does not compress.
func noise(size int) []byte {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // it never fails
	return text
}
