package pipeline

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

//go:embed pom.xml
var pom []byte

// Plugin is a Kafka Connect plugin, named as its profile in pom.xml.
type Plugin string

// Debezium's connectors.
const (
	PostgresSource Plugin = "postgres"
	MySQLSource    Plugin = "mysql"
	MariaDBSource  Plugin = "mariadb"
	JDBCSink       Plugin = "jdbc"
)

// AvroConverter is Apicurio's converter.
const AvroConverter Plugin = "avro"

// kafkaProfile holds the broker and Connect themselves.
const kafkaProfile = "kafka"

// maven lets one Maven run at a time, since two can damage its local repository.
var maven sync.Mutex

// jars returns the folder of a profile's jars, which Maven fills on first use.
func jars(ctx context.Context, profile string) (string, error) {
	maven.Lock()
	defer maven.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(pom)
	dir := filepath.Join(cache, "cdcapply", fmt.Sprintf("jars-%x", sum[:6]), profile)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return "", fmt.Errorf("mvn is %w: run `apt-get install maven`", testdb.ErrNotInstalled)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	// The folder gets its name only when it is whole.
	work, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work) //nolint:errcheck // a leftover is never read
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "-P"+profile,
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars")
	if profile != kafkaProfile {
		// A plugin must use the worker's copy of these.
		mvn.Args = append(mvn.Args, "-DexcludeGroupIds=org.apache.kafka,org.slf4j,com.fasterxml.jackson.core,com.fasterxml.jackson.module,org.glassfish,org.eclipse.jetty,jakarta.ws.rs")
	}
	mvn.Dir = work
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("downloading the %s jars: %w\n%s", profile, err, out)
	}
	if profile == string(AvroConverter) {
		if err := declareConverter(filepath.Join(work, "jars"), "io.apicurio.registry.utils.converter.AvroConverter"); err != nil {
			return "", err
		}
	}
	if err := os.Rename(filepath.Join(work, "jars"), dir); err != nil {
		if _, statErr := os.Stat(dir); statErr != nil { // else another process was quicker
			return "", err
		}
	}
	return dir, nil
}

// declareConverter adds the manifest that a plugin lacks. Without one, Connect
// finds the class only by a slow scan of every jar.
func declareConverter(dir, class string) error {
	var jar bytes.Buffer
	w := zip.NewWriter(&jar)
	file, err := w.Create("META-INF/services/org.apache.kafka.connect.storage.Converter")
	if err == nil {
		_, err = fmt.Fprintln(file, class)
	}
	return errors.Join(err, w.Close(), os.WriteFile(filepath.Join(dir, "services.jar"), jar.Bytes(), 0o644))
}
