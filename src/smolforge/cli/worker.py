"""The command that works for a server on another machine."""

import time
from contextlib import suppress

import click


@click.command()
@click.option(
    "--database-url",
    metavar="URL",
    envvar="SMOLFORGE_DATABASE_URL",
    required=True,
    help="The PostgreSQL database that the server was given. Also SMOLFORGE_DATABASE_URL.",
)
@click.option("--jobs", metavar="N", type=click.IntRange(1, 256), default=4, help="Runs at once. Default: 4.")
@click.option(
    "--lease",
    metavar="SECONDS",
    type=click.IntRange(2, 3600),
    default=15,
    help="How long this worker may be silent before its runs are taken over. Default: 15.",
)
def worker(database_url: str, jobs: int, lease: int) -> int:
    """Take runs from the queue of a server, until interrupted."""
    import logging

    from smolforge.choices import need_extra

    need_extra("web", "worker")
    from smolforge.worker.worker import Worker

    log, handler = logging.getLogger("smolforge.worker"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    with Worker(database_url, jobs, lease=lease) as working, suppress(KeyboardInterrupt):
        working.start()
        log.info("Worker %s is ready for %d at once.", working.name, jobs)
        while True:
            time.sleep(3600)
    return 0
