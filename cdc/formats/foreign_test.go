package formats_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
)

func TestForeignChangesAreRefused(t *testing.T) {
	const row = `{"id":1,"v":"secret"}`
	for value, phrase := range map[string]string{
		`{"id":1,"_ab_cdc_lsn":1,"_ab_cdc_deleted_at":"2024"}`:              "Airbyte",
		`{"_airbyte_ab_id":"a","_airbyte_data":` + row + `}`:                "Airbyte",
		`{"id":1,"_cdc":{"op":"D"}}`:                                        "Iceberg",
		`{"schema":{"type":"struct"},"payload":{"id":1,"_cdc":{"op":"I"}}}`: "Iceberg",
		`{"id":1,"_fivetran_synced":"","_fivetran_deleted":true}`:           "Fivetran",
		`{"id":1,"_PEERDB_IS_DELETED":true}`:                                "_PEERDB_IS_DELETED",
		`{"id":1,"_sdc_deleted_at":"2024"}`:                                 "Singer",
		`{"id":1,"_meta":{"op":"c","uuid":""}}`:                             "Estuary",
		`{"id":1,"_change_type":"update_postimage"}`:                        "_change_type",
		`{"id":1,"METADATA$ACTION":"DELETE"}`:                               "METADATA$ACTION",
		`{"id":1,"header__change_oper":"U"}`:                                "Qlik",
		`{"id":1,"cdc$operation":2}`:                                        "ScyllaDB",
		`{"id":1,"__crdb__":{"updated":"1.0"}}`:                             "CockroachDB",
		`{"id":1,"_op":"d"}`:                                                "_op",
		`{"Op":"D","id":1}`:                                                 "operation",
		`{"id":1,"operation":"DELETE","lsn":"0/1"}`:                         "operation",

		`{"uuid":"","source_metadata":{"change_type":"INSERT"},"payload":` + row + `}`:         "Datastream",
		`{"eventName":"REMOVE","dynamodb":{"Keys":{"id":{"N":"1"}}}}`:                          "DynamoDB",
		`{"Records":[{"eventName":"MODIFY","dynamodb":{"NewImage":{"id":{"N":"1"}}}}]}`:        "envelope",
		`{"_id":{"_data":""},"operationType":"delete","documentKey":{"_id":1}}`:                "MongoDB",
		`{"message":{"data":` + row + `,"beforeData":null,"headers":{"operation":"REFRESH"}}}`: "envelope",
		`{"metadata":{"OperationName":"INSERT"},"data":` + row + `,"before":null}`:             "envelope",
		`{"type":"DELETE","table":"t","record":null,"old_record":` + row + `}`:                 "Supabase",
		`{"record":` + row + `,"changes":null,"action":"read","metadata":{}}`:                  "envelope",
		`{"kind":"insert","old":null,"new":` + row + `,"checkpoint":1}`:                        "envelope",
		`{"id":"event-1","event":{"op":"INSERT","data":{"old":null,"new":` + row + `}}}`:       "envelope",
		`{"modType":"UPDATE","mods":[{"keysJson":"{}"}]}`:                                      "envelope",
		`{"payload":[{"after":` + row + `,"key":[1]}],"length":1}`:                             "envelope",
		`{"operation":"update","payload":"{\"id\":1}"}`:                                        "envelope",
		`{"kind":"insert","columnnames":["id"],"columnvalues":[1]}`:                            "envelope",
		`{"before":` + row + `,"after":null}`:                                                  "envelope",
		`{"after":null}`:                                                                       "envelope",

		`{"op":"c","source":{},"after":{"id":{"value":1,"set":true},"v":null}}`:       "YugabyteDB",
		`{"op":"c","source":{"connector":"scylla"},"after":{"id":1,"v":{"value":1}}}`: "ScyllaDB",
		`{"op":"d","source":{},"before":{"a.b.Value":` + row + `},"after":null}`:      "Avro",
		`{"id":1,"v":{"string":"secret"},"n":null}`:                                   "Avro",
		`{"id":{"N":"1"},"v":{"S":"secret"}}`:                                         "DynamoDB",
	} {
		// Neither as a topic's first message, nor after one that looked plain.
		for _, lines := range [][]string{{value}, {`{"id":0}`, value}} {
			_, err := apply(t, formats.Config{Key: []string{"id"}}, log(lines...))
			if cdc.CodeOf(err) != "foreign-format" || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: got %v, want a refusal with %q", lines, err, phrase)
			}
		}
	}
	if _, err := apply(t, formats.Config{}, log("k\t\x08\x01\x12\x01a")); !strings.Contains(fmt.Sprint(err), "Protobuf") {
		t.Errorf("a binary value: %v", err)
	}
	cells := log(`{"op":"c","source":{},"after":{"id":{"value":1,"set":true}}}`)
	if _, err := apply(t, formats.Config{Format: formats.Debezium, Key: []string{"id"}}, cells); cdc.CodeOf(err) != "foreign-format" {
		t.Errorf("wrapped cells in a format that is named: %v", err)
	}
}

// The record has a key, so nothing but detection stands between these and the table.
func TestKeyedForeignChangesAreRefused(t *testing.T) {
	for _, value := range []string{
		`{"id":1,"op":"d","source_lsn":1}`,
		`{"id":1,"op":"d","source_ts_ms":1}`,
		`{"id":1,"OP_TYPE":"D","OP_TS":"2024"}`,
		`{"id":1,"IBMSNAP_OPERATION":"D","IBMSNAP_COMMITSEQ":"1"}`,
		`{"id":1,"CDC_OPERATION":"D"}`,
		`{"id":1,"cdcOp":"D"}`,
		`{"id":1,"SYS_CHANGE_OPERATION":"D"}`,
		`{"id":1,"dml_flag":"D"}`,
		`{"id":1,"mz_diff":-1}`,
		`{"id":1,"_fivetran_deleted":false,"_op":"d"}`,
		`{"id":1,"cdc$deleted_v":null,"cdc$operation":3}`,
		`{"schema":{"type":"struct"},"payload":{"id":1,"_fivetran_deleted":false}}`,
		`{"id":1,"_tombstone":true}`,
		`{"id":1,"ChangeEventHeader":{"entityName":"Account","changeType":"DELETE"}}`,
		`{"id":1,"metadata":{"operation":"delete","lsn":"0/1"}}`,
		`{"id":1,"price":{"io.debezium.data.VariableScaleDecimal":{"scale":1}},"v":{"string":"a"}}`,
		`{"id":1,"op":"d","table":"t","ts_ms":1}`,
		`{"id":"event-1","operation":"DEL","data":{"row":{"old":"{\"id\":1}"}}}`,
		`{"delete":{"id":1}}`,
		`{"table":"t","inserts":[{"id":1}],"deletes":[]}`,
		`{"key":[1],"erase":{}}`,
		`{"weight":-1,"data":{"id":1}}`,
		`{"data":{"id":1},"op":2}`,
		`{"data":{"id":1},"opType":"DEL"}`,
		`{"data":{"id":1},"deleted":true}`,
		`{"op":"d","ns":"a.b","o":{"_id":1}}`,
		`{"op":"insert","customer":{"id":1}}`,
		`{"prevStruct":{"id":1},"postStruct":null,"recordType":"DELETE"}`,
		`{"operation":"DELETE","table":"t","where":"id=1"}`,
		`{"type":"RECORD","stream":"users","record":{"id":1,"_sdc_deleted_at":"2024"}}`,
		`{"type":"RECORD","record":{"stream":"users","data":{"id":1,"_ab_cdc_deleted_at":null}}}`,
	} {
		for _, key := range []string{`{"id":1}`, "1"} {
			if _, err := apply(t, formats.Config{}, log(key+"\t"+value)); cdc.CodeOf(err) != "foreign-format" {
				t.Errorf("%s with key %s: got %v, want a refusal", value, key, err)
			}
		}
	}
}

func TestOrdinaryRowsArePlain(t *testing.T) {
	for _, value := range []string{
		`{"id":1,"op":"d","type":"delete","deleted":true,"is_deleted":1,"deleted_at":null}`,
		`{"id":1,"type":"update","data":{"colour":"red"}}`,
		`{"id":1,"action":"delete","table":"users","before":{"a":1},"after":null}`,
		`{"id":1,"event":"user.created","payload":"{\"a\":1}","source":"web"}`,
		`{"id":1,"old":{"a":1},"new":{"a":2},"change":[],"resolved":"1.0"}`,
		`{"id":1,"type":"INSERT","data":[{"a":1}]}`,
		`{"id":1,"action":"B","metadata":{"operation":"insert"}}`,
		`{"id":1,"_id":"a","_type":"user","__typename":"User","_version":2,"@timestamp":"","_links":{}}`,
		`{"id":1,"price":{"value":1},"size":{"long":1,"wide":2},"before":"noon","after":null}`,
		`{"id":1,"flag":{"string":"a"},"address":{"city":""}}`,
		`{"user":{"id":1},"data":{"id":1},"type":"admin"}`,
		`{"id":1,"Cooperation__c":"a","Operation_Hours__c":"9-5","Shop__c":"C","owner__deleted_at":null,"cdc_code":"X1"}`,
		`{"id":1,"location":{"long":1.5}}`,
		`{"id":1,"stock":{"M":3}}`,
		`{"id":1,"hosts":{"example.com":{}}}`,
		`{"id":1,"settings":{"map":"dark"}}`,
		`{"id":1,"type":"created","data":{"id":7}}`,
		`{"id":1,"previous":{"id":5},"next":{"id":7}}`,
		`{"id":1,"action":"update","old":{"id":5},"new":{"id":5}}`,
		`{"id":1,"operation":"DELETE","table":"users","opts":{"a":1}}`,
		`{"status":"deleted","type":"C","weight":2,"deleted":true,"address":{"city":""}}`,
		`{"action":"delete","user":"ana"}`,
		`{"id":1,"_ab_cdc_lsn":1,"_ab_cdc_deleted_at":null}`,
		`{"id":1,"_fivetran_synced":"","_fivetran_deleted":false}`,
		`{"id":1,"operation":"INSERT","lsn":"0/1"}`,
	} {
		for _, key := range []string{`{"id":1}`, "1"} {
			if got := formats.Detect(cdc.Message{Key: []byte(key), Value: []byte(value)}); got != formats.Plain {
				t.Errorf("%s with key %s is %v", value, key, got)
			}
		}
	}
}
