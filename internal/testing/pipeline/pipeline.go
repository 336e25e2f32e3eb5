// Package pipeline runs Apache Kafka, Kafka Connect and Debezium on loopback,
// so that the library is tested on messages that it did not make up.
//
// It needs Java 17 or later, and Maven for the first download. The databases
// come from package testdb.
package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/internal/testing/testdb/child"
)

// Options tune a [Cluster].
type Options struct {
	// Plugins are downloaded and installed. With none, Connect is not started.
	Plugins []Plugin
	// FullSpeed gives Java its optimising compiler and large heaps, as a fair
	// benchmark must. Without it Java starts sooner and runs slower.
	FullSpeed bool

	_ struct{}
}

// Cluster is one broker and one Connect worker, with their data in a temporary
// folder. Calls that kill or restart must not run at the same time as one another.
type Cluster struct {
	// Brokers is the broker's host and port.
	Brokers string
	// ConnectURL is the root of Connect's REST API.
	ConnectURL string
	// Admin is a client of the broker.
	Admin *kadm.Client

	opts      Options
	client    *kgo.Client
	dir       string
	remove    func() error
	classpath string
	broker    *child.Process
	connect   *child.Process
}

const startTimeout = 5 * time.Minute

// Start starts the broker and Connect, and waits until both answer.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return nil, fmt.Errorf("java is %w: run `apt-get install default-jre-headless` (17 or later)", testdb.ErrNotInstalled)
	}
	kafka, err := jars(ctx, kafkaProfile)
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: opts, classpath: filepath.Join(kafka, "*")}
	if c.dir, c.remove, err = child.TempDir("cdcapply-kafka-"); err != nil {
		return nil, err
	}
	if err = c.configureBroker(ctx); err == nil {
		// Connect takes longer to load than the broker, and waits for it.
		started := make(chan error, 1)
		go func() { started <- c.RestartBroker(ctx) }()
		if len(opts.Plugins) > 0 {
			err = c.startConnect(ctx)
		}
		err = errors.Join(<-started, err)
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Stop ends the broker and Connect, and removes their data.
func (c *Cluster) Stop() error {
	if c.Admin != nil {
		c.Admin.Close()
	}
	c.KillConnect()
	c.KillBroker()
	return c.remove()
}

func (c *Cluster) configureBroker(ctx context.Context) error {
	var err error
	if c.Brokers, err = freeAddress(); err != nil {
		return err
	}
	controller, err := freeAddress()
	if err != nil {
		return err
	}
	err = c.configure("broker.properties",
		"process.roles=broker,controller",
		"node.id=1",
		"controller.quorum.voters=1@"+controller,
		"controller.listener.names=CONTROLLER",
		"listeners=PLAINTEXT://"+c.Brokers+",CONTROLLER://"+controller,
		"log.dirs="+c.path("data"),
		"offsets.topic.replication.factor=1",
		"offsets.topic.num.partitions=1",
		"transaction.state.log.replication.factor=1",
		"transaction.state.log.min.isr=1",
		"transaction.state.log.num.partitions=1",
		"group.initial.rebalance.delay.ms=0",
		"group.min.session.timeout.ms=1000",
		// A restarted broker is refused until its old session has expired.
		"broker.session.timeout.ms=6000",
		"broker.heartbeat.interval.ms=1500",
		"log.initial.task.delay.ms=1000",
		"log.cleaner.backoff.ms=500",
		"log.cleaner.dedupe.buffer.size=16777216",
	)
	if err != nil {
		return err
	}
	format := c.java(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", "A"+rand.Text()[:20]+"A", "--config", c.path("broker.properties"))
	if out, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage (it needs Java 17 or later): %w\n%s", err, out)
	}
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.Brokers), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	c.Admin = kadm.NewClient(c.client)
	return nil
}

// KillBroker ends the broker with SIGKILL.
func (c *Cluster) KillBroker() { kill(c.broker) }

// RestartBroker kills the broker if it runs, and starts it on the same port and data.
func (c *Cluster) RestartBroker(ctx context.Context) (err error) {
	c.KillBroker()
	c.broker, err = c.serve(ctx, "broker", "kafka.Kafka", func(ctx context.Context) error {
		metadata, err := c.Admin.BrokerMetadata(ctx)
		if err == nil && len(metadata.Brokers) == 0 {
			err = errors.New("the broker has not registered")
		}
		return err
	})
	return err
}

// serve runs a main class on NAME.properties until ready succeeds.
func (c *Cluster) serve(ctx context.Context, name, class string, ready func(context.Context) error) (*child.Process, error) {
	cmd := c.java(context.WithoutCancel(ctx), class, c.path(name+".properties"))
	proc, err := child.Start(cmd, c.path(name+".log"), syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return proc, proc.Await(ctx, ready)
}

// java runs a main class. No JMX port is opened.
func (c *Cluster) java(ctx context.Context, class string, args ...string) *exec.Cmd {
	flags := []string{"-Xmx768m", "-XX:+UseSerialGC", "-XX:MetaspaceSize=192m", "-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"}
	if c.opts.FullSpeed {
		flags = []string{"-Xms1g", "-Xmx2g", "-XX:+UseParallelGC"}
	}
	flags = append(flags, "-XX:-UsePerfData", "-Djava.io.tmpdir="+c.dir, "-Djava.net.preferIPv4Stack=true",
		"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.io.debezium=info",
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", c.classpath, class)
	cmd := exec.CommandContext(ctx, "java", append(flags, args...)...)
	cmd.Dir = c.dir
	return cmd
}

func (c *Cluster) configure(file string, lines ...string) error {
	return os.WriteFile(c.path(file), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// LogDir is the folder that holds broker.log and connect.log.
func (c *Cluster) LogDir() string { return c.dir }

func kill(p *child.Process) {
	if p != nil {
		p.End(syscall.SIGKILL)
	}
}

func freeAddress() (string, error) {
	port, err := child.FreePort()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}
