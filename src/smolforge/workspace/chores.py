"""Work that goes on beside the caller's. concurrent.futures would do, but takes long to import."""

import threading
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


class Chore(Generic[T]):
    def __init__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> None:
        self._error: BaseException | None = None

        def run() -> None:
            try:
                self._result = work(*args, **kwargs)
            except BaseException as error:
                self._error = error

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> T:
        """Waits, and raises what the work raised."""
        self.wait()
        if self._error:
            raise self._error
        return self._result
