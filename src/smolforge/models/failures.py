"""Sort a provider's errors into those worth another try and those that are final, and do the trying."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import sleep
from typing import TypeVar

from smolforge.events import Retried
from smolforge.models import wire
from smolforge.seams import ContextOverflowError, Emit, ProviderError
from smolforge.text import shorten

T = TypeVar("T")

MAX_TRIES = 6
FEW_TRIES = 3  # for faults that waiting seldom cures
MAX_WAIT = 120.0

# Not compiled here, as most runs meet no error.
_OVERFLOW = (
    "(?i)context_length_exceeded|exceed_context_size|exceeds the context window|prompt is too long|exceed context limit"
    "|input token count|number of tokens allowed|maximum context length|reduce the length of the messages"
    "|exceeded max context length|input is too long|longer than the context length|exceeds the context length"
)
_SPENT = (
    "(?i)insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|_spend_limit_(exceeded|reached)"
    "|usage_limit_reached|credit balance is too low|reached your specified [a-z ]{0,80}usage limits"
    '|credits are depleted|"quotaId": *"[^"]*PerDay'
)
_BAD_KEY = "(?i)invalid_api_key|authentication_error|permission_error|API key not valid|valid API key|API_KEY_INVALID"
_OUR_FAULT = '"(invalid_request_error|invalid_prompt|not_found_error|[a-z_]+_policy(_violation)?)"'
_OUTPUT_LIMIT = "(?i)max_?(completion_?|output_?)?tokens"
_TOO_HIGH = "(?i)too (large|high)|at most|less than|maximum|exceed|range|>(?!=)|<="
_LEAST_CEILING = 256  # a smaller number in a complaint is something else


class TransientError(ProviderError):
    """A failure that another try may not meet."""

    def __init__(
        self,
        message: str,
        *,
        wait: float | None = None,
        tries: int = MAX_TRIES,
        advice: str = "",
        timed_out: bool = False,
    ) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.wait = wait
        self.tries = tries
        self.advice = advice or "Resume the run later, or choose another model."


class RejectedError(ProviderError):
    """The server will not take the request as it is."""

    def __init__(self, message: str, body: str) -> None:
        super().__init__(message)
        self.body = body


def classify(status: int, headers: Mapping[str, str], body: str, *, host: str, key_variable: str) -> ProviderError:
    """The error for a failed response, or for an error that came inside a 200."""
    message, code = _read_error(body)
    if status == 200 and code is not None:
        status = code
    said = f"{host} {'reported an error' if status == 200 else f'answered {status}'}: {message.rstrip('.')}."
    if status == 402 or re.search(_SPENT, body):
        return ProviderError(f"{said} The quota is spent: add credit or choose another model, then resume the run.")
    # A 429 about tokens per minute can read like an overflow.
    if status == 413 or (status != 429 and re.search(_OVERFLOW, body)):
        return ContextOverflowError(f"{said} The conversation does not fit the model's window.")
    if status in (401, 403) or re.search(_BAD_KEY, body):
        return ProviderError(f"{said} Check {key_variable}, and that the key may use this model, then resume the run.")
    if "requires more system memory" in body:
        return ProviderError(f"{said} Resume the run with a lower --context-window or a smaller model.")
    passing = status in (408, 409, 429) or status >= 500 or (status == 200 and not re.search(_OUR_FAULT, body))
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        wait = _asked_wait(headers, body)
        if wait is not None and wait > MAX_WAIT:
            return ProviderError(f"{said} It asks for a wait of {wait / 60:,.0f} minutes: resume the run after that.")
        return TransientError(said, wait=wait, timed_out=status in (408, 504))
    return RejectedError(f"{said} Check --model and --base-url.", body)


def retrying(attempt: Callable[[], T], emit: Emit, deadline: float | None = None) -> T:
    """Call until it succeeds or has failed too often, announcing each wait."""
    tries = 0
    while True:
        tries += 1
        try:
            return attempt()
        except TransientError as error:
            if tries >= error.tries:
                raise ProviderError(f"{error} Gave up after {tries} tries. {error.advice}") from None
            wait = 0.25 * 2**tries if error.wait is None else error.wait
            if deadline is not None and time.monotonic() + wait >= deadline:
                raise TimeoutError(f"{error} No time is left for another try.") from None
            text = f"{error} Trying again{f' in {wait:.3g} s' if wait else ''} ({tries + 1} of {error.tries})."
            emit(Retried(text, wait, error.timed_out))
            sleep(wait)


def output_ceiling(complaint: str, asked: int) -> int | None:
    """A lower limit on output to try, if the complaint is that the one asked for is beyond the model."""
    message = _read_error(complaint)[0]
    if not (re.search(_OUTPUT_LIMIT, complaint) and re.search(_TOO_HIGH, message)):
        return None
    found = re.findall(r"(?<![\w.-])(\d{1,3}(?:,\d{3})+|\d{1,9})\b( \(exclusive\))?", message)
    named = [int(digits.replace(",", "")) - bool(exclusive) for digits, exclusive in found]
    lower = [number for number in named if _LEAST_CEILING <= number < asked]
    return max(lower, default=asked // 2 if asked > 4096 else None)


def _read_error(body: str) -> tuple[str, int | None]:
    """The message, and the HTTP status if the body names one."""
    error: object = body
    with suppress(ValueError):
        error = wire.decode(body, object)
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    code = None
    if isinstance(error, dict):
        code = error.get("code")
        error = error.get("message") or error.get("detail") or body
    line = " ".join(shorten(wire.mend(str(error)), 400).split())
    message = "".join(filter(str.isprintable, line)) or "no message"
    return message, code if isinstance(code, int) and 400 <= code < 600 else None


def _asked_wait(headers: Mapping[str, str], body: str) -> float | None:
    in_body = re.search(r'"retryDelay"\s*:\s*"([\d.]+)s"', body)
    after = headers.get("retry-after", "")
    for text, unit in ((headers.get("retry-after-ms", ""), 0.001), (after, 1), (in_body[1] if in_body else "", 1)):
        with suppress(ValueError):
            if not math.isnan(seconds := float(text) * unit):
                return max(0.0, seconds)
    if told := re.search(r"try again in ((?:\d+(?:\.\d+)?(?:ms|s|m|h))+)", body):  # an error inside a 200
        units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
        return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m|h)", told[1]))
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    return None
