"""The server's side of the queue."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from smolforge.runs import Folder
from smolforge.worker.status import Logged, News, Status


class Dispatcher(Protocol):
    def start(
        self,
        request: str,
        dir: Folder,
        options: Mapping[str, object],
        *,
        key: str | None = None,
        apply: bool = False,
        plan: str | None = None,
        plan_first: bool = False,
    ) -> Status: ...

    def revise(self, run: str, feedback: str, options: Mapping[str, object] | None = None) -> Status: ...

    def resume(self, run: str, options: Mapping[str, object] | None = None) -> Status: ...

    def answer(self, run: str, text: str) -> Status: ...

    def send(self, run: str, text: str) -> Status: ...

    def cancel(self, run: str) -> Status: ...

    def status(self, run: str) -> Status: ...

    def statuses(self, dirs: Sequence[Folder] | None = None, limit: int = 100) -> list[Status]: ...

    def events(self, run: str, after: int = 0) -> list[Logged]: ...

    def subscribe(self, listener: Callable[[News], None]) -> Callable[[], None]: ...

    def close(self) -> None: ...
