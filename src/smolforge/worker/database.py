"""The queue's database: a SQLite file in the home folder, or PostgreSQL. Its tables stand beside those of DBOS."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from smolforge.seams import StoreError, UsageError

IDLE_SECONDS = 10  # after which PostgreSQL takes the locks from a process that froze in a transaction
_CREATING = 0x736D6F6C  # names the advisory lock under which the tables are made

_tables = sa.MetaData()
jobs = sa.Table(
    "smolforge_jobs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("server", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("dir", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("seen", sa.BigInteger, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("digest", sa.Text),
    sa.Column("worker", sa.Text, nullable=False, default=""),
    sa.Column("error", sa.Text, nullable=False, default=""),
    *(
        sa.Column(n, sa.Integer, nullable=False, default=0)
        for n in ("epoch", "deaths", "parcels", "letters", "answered")
    ),
    *(sa.Column(n, sa.Boolean, nullable=False, default=False) for n in ("cancelled", "finished", "failed", "closed")),
    sa.UniqueConstraint("server", "run", "number"),
    sa.UniqueConstraint("server", "key"),
    sa.Index("smolforge_open_jobs", "closed", "worker"),
)
parcels, letters = (
    sa.Table(
        name,
        _tables,
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for name in ("smolforge_parcels", "smolforge_letters")
)
workers = sa.Table(
    "smolforge_workers",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("lease", sa.Double, nullable=False),
)


class DatabaseError(StoreError):
    """The queue's database cannot be used just now."""


class Database:
    def __init__(self, url: str | None, home: Path) -> None:
        self.is_shared = url is not None
        self.engine = _sqlite(home / "queue.db") if url is None else _postgres(url)
        try:
            with self.transaction() as db:
                if self.is_shared:
                    db.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATING)))
                _tables.create_all(db)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.errors(), self.engine.begin() as db:
            yield db

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
            advice = "Check that it is up, and --database-url." if self.is_shared else "Check the free space."
            raise DatabaseError(f"Cannot use the queue's database: {cause}. {advice}") from error

    def close(self) -> None:
        self.engine.dispose()


def _sqlite(path: Path) -> sa.Engine:
    try:
        path.touch(mode=0o600)  # it holds the user's requests
    except OSError as error:
        raise StoreError(f"Cannot write to {path}: {error.strerror}. Set SMOLFORGE_HOME.") from None
    arguments = {"timeout": 30, "isolation_level": "IMMEDIATE"}
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args=arguments, max_overflow=40)
    return _set_up(engine, "PRAGMA journal_mode = WAL", "PRAGMA synchronous = NORMAL", "PRAGMA foreign_keys = ON")


def _postgres(text: str) -> sa.Engine:
    # The message never repeats the URL, since it may hold a password.
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise UsageError("--database-url is not a PostgreSQL URL. Write it like postgresql://user@host/smolforge.")
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    engine = sa.create_engine(url, pool_size=4, max_overflow=4, pool_pre_ping=True)
    return _set_up(engine, f"SET idle_in_transaction_session_timeout = {IDLE_SECONDS * 1000}")


def _set_up(engine: sa.Engine, *statements: str) -> sa.Engine:
    def connected(connection: Any, record: object) -> None:
        for statement in statements:
            connection.execute(statement)
        connection.commit()

    sa.event.listen(engine, "connect", connected)
    return engine
