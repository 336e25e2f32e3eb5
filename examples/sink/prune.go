package main

import (
	"context"
	"io"
	"time"

	"github.com/cdcapply/cdcapply/cdc/maintain"
)

func pruneCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	j := newJob("prune", "[-table NAME] -window DURATION [-payloads DURATION] [-dry-run]", stderr)
	var opts maintain.PruneOptions
	j.DurationVar(&opts.Window, "window", 0, "how far back a replay or a restore may reach, such as 168h; older delete markers go")
	j.BoolVar(&opts.DryRun, "dry-run", false, "show what would go, and change nothing")
	payloads := j.Duration("payloads", 0, "drop the history's payloads that are older than this; keys and versions stay")
	if err := parseOnlyFlags(j.FlagSet, args); err != nil {
		return err
	}
	switch {
	case opts.Window < 0 || *payloads < 0 || (opts.Window == 0 && *payloads == 0):
		return usageError("give a -window above zero: how far back a replay or a restore may reach")
	case opts.DryRun && *payloads > 0:
		return usageError("-payloads has no dry run")
	}
	return j.each(ctx, func(t table) error {
		if *payloads > 0 {
			n, err := t.Store.ExpireHistory(ctx, time.Now().Add(-*payloads))
			if err != nil {
				return err
			}
			j.println(stdout, t, "dropped %s from the history", count(n, "payload"))
		}
		if opts.Window == 0 {
			return nil
		}
		report, err := t.jobs.Prune(ctx, opts)
		if err != nil {
			return err
		}
		did := "pruned"
		if opts.DryRun {
			did = "would prune"
		}
		j.println(stdout, t, "%s %s of %d", did, count(report.Pruned, "marker"), report.Pruned+report.Kept)
		if len(report.Horizon) > 0 {
			j.println(stdout, t, "horizon: %v", report.Horizon)
		}
		if report.HeldBack != "" && report.Kept > 0 {
			j.println(stdout, t, "held back: %s", report.HeldBack)
		}
		return nil
	})
}
