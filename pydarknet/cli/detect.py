from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from pydarknet.cli.detecting import check_usage, finding_options, plan_run, saving_options, start_run
from pydarknet.cli.options import format_option, run_options


@click.command()
@finding_options(conf=0.25)
@format_option("table", "jsonl", "csv", "coco", "darknet-json")
@saving_options
@click.option("--ray", "cluster", metavar="ADDRESS|local", help="Run on a Ray cluster, or on one started here.")
@run_options
def detect(patterns: tuple[str, ...], style: str, cluster: str | None, **given: Any) -> None:
    """Find objects in images and video.

    A SOURCE is an image, a video, a folder, a glob, a .txt list of paths, - for paths on stdin, a camera number or a
    stream URL.
    """
    check_usage(click.get_current_context())
    if given["show"] and cluster:
        raise click.UsageError("--show cannot be used with --ray.")

    from pydarknet.cli.printer import Printer
    from pydarknet.data.sources import Sources
    from pydarknet.pipeline.cluster import open_cluster
    from pydarknet.pipeline.formats import FORMATS
    from pydarknet.pipeline.journal import open_journal

    sources = Sources(patterns, given["out"])
    folder = given["out"] if given["save"] else None
    run, settings = plan_run(sources, given)
    printer = Printer(FORMATS[style](run.job.detect.detector.names), sources, folder, given["every"])
    with ExitStack() as stack:
        if cluster:
            run = replace(run, remote=stack.enter_context(open_cluster(cluster, given["threads"])))
        if folder:
            may_share = "coco" not in given["save"]  # which is made from the journal
            journal = stack.enter_context(open_journal(folder, settings(), given["resume"], sources.root, may_share))
            run = replace(run, journal=journal)
        raise SystemExit(printer.print(start_run(run, sources, stack)))
