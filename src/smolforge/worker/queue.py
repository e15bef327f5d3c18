"""DBOS, which hands each try at a job to exactly one worker."""

import logging
from collections.abc import Callable, Sequence

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowStatusString

from smolforge.worker.database import Database

_NAME = "smolforge"  # of the application, of its queue and of its workflow
_VERSION = "1"  # fixed, since DBOS would leave a job to the version that queued it
POLL_SECONDS = 0.25


class Queue:
    """DBOS allows one in a process. `take` is given a job's id and epoch, and the next comes when it returns."""

    def __init__(self, database: Database, name: str, take: Callable[[str, int], None] | None) -> None:
        self._database, self._is_taking = database, take is not None
        logging.getLogger("dbos").disabled = False
        serializer = DBOSPortableJSONSerializer()
        DBOS(
            config={
                "name": _NAME,
                "application_version": _VERSION,
                "executor_id": name,
                "system_database_url": database.engine.url.render_as_string(),
                "system_database_engine": database.engine,
                "serializer": serializer,
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )

        @DBOS.workflow(name=_NAME)
        def hand_over(job: str, epoch: int) -> None:
            if take:
                take(job, epoch)

        try:
            with database.errors():
                DBOS.listen_queues([_NAME] if take else [])
                DBOS.launch()
                # DBOS keeps this limit in the database, for all workers alike. Each keeps to its own in `take`.
                DBOS.register_queue(_NAME, worker_concurrency=1, polling_interval_sec=POLL_SECONDS)
                self._client = DBOSClient(
                    system_database_engine=database.engine,
                    serializer=serializer,
                    application_name=_NAME,
                    retry_connection_errors=False,
                )
        except BaseException:
            DBOS.destroy(destroy_registry=True)
            raise

    def put(self, db: sa.Connection, job: str, epoch: int) -> None:
        """It counts once the transaction does. A job that was taken from a worker goes before those that wait."""
        self._client.enqueue_in_transaction(
            db,
            {
                "workflow_name": _NAME,
                "queue_name": _NAME,
                "workflow_id": f"{job}-{epoch}",
                "app_version": _VERSION,
                "priority": 1 if epoch else 2,
            },
            job,
            epoch,
        )

    def wake(self) -> None:
        if self._is_taking:
            DBOS.wake_queue(_NAME)

    def gone(self, tries: Sequence[tuple[str, int]]) -> dict[tuple[str, int], str]:
        """Those that have left the queue, each with the worker that is still taking it, if one is."""
        names = {f"{job}-{epoch}": (job, epoch) for job, epoch in tries}
        if not names:
            return {}
        states = [state.value for state in WorkflowStatusString if state.value != "ENQUEUED"]
        with self._database.errors():
            found = self._client.list_workflows(
                workflow_ids=list(names), status=states, load_input=False, load_output=False
            )
        return {names[each.workflow_id]: (each.status == "PENDING" and each.executor_id) or "" for each in found}

    def stop(self) -> None:
        """Take no more. Jobs can still be put."""
        self._is_taking = False
        logging.getLogger("dbos").disabled = True  # it reports a hand-over that this cuts off, which a reaper mends
        DBOS.destroy(destroy_registry=True)

    def close(self) -> None:
        self._client.destroy()
