"""Turns a fuzzer's bytes into choices, and choices into awkward text and JSON."""

import json
import re
from itertools import pairwise

import msgspec

CHARACTERS = [*'ab Z09_.-/:#*`~"\\{}[]<>&\t\n\n', "\r\n", "\r", "\0", "\x1b[1m", "\x85", "\u2028", "\ufeff", *"é٣ß😀"]
PROSE = [*'ab {}"\\\n\né😀\u2028', "data: ", "[DONE]"]
_ODD_JSON = [
    *("null", "true", "0", "-1", "1.5", '""', '"x"', "[]", "{}", "[null]", "[{}]", '{"x":1}', "NaN", "-Infinity"),
    *("1e999", str(2**63), str(-(2**70)), "9" * 400, "9" * 5000, r'"\ud83d"', r'"\ude00"', r'{"\ud800":NaN}'),
    *(r'"\u0000\u001b[2J"', r'"{\"x\":NaN}"', r'"{\"x\":\"\\ud800\"}"'),
]
_KEY = re.compile(r'"\w+": ?')


class Draw:
    """Once the bytes run out every choice is the first, so a short input makes a small case."""

    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, limit):
        size = ((limit - 1).bit_length() + 7) // 8
        return int.from_bytes(bytes(next(self._bytes, 0) for _ in range(size))) % limit

    def one_in(self, count):
        return self.below(count) == count - 1

    def pick(self, options):
        return options[self.below(len(options))]

    def some(self, make, most, least=0):
        return [make() for _ in range(least + self.below(most - least + 1))]

    def text(self, pieces=CHARACTERS, most=12):
        return pieces[0][:0].join(self.some(lambda: self.pick(pieces), most))

    def split(self, whole, most=8):
        cuts = sorted({0, len(whole), *self.some(lambda: self.below(len(whole) + 1), most)})
        return [whole[start:end] for start, end in pairwise(cuts)]

    def odd_json(self):
        """As text, since Python would refuse to write some of it."""
        if not self.one_in(6):
            return self.pick(_ODD_JSON)
        depth = self.pick([90, 300, 5000, 800 + self.below(200)])  # the last is about where Python's stack ends
        nested = '{"x":' * depth + "1" + "}" * depth
        return json.dumps(nested) if self.one_in(3) else nested

    def altered(self, text, words=()):
        """JSON with one field renamed, or given another value."""
        if not (keys := list(_KEY.finditer(text))):
            return text
        key = self.pick(keys)
        if self.one_in(4):
            return f'{text[: key.start()]}"{self.pick(["x", *words])}":{text[key.end() :]}'
        try:
            end = json.JSONDecoder().raw_decode(text, key.end())[1]
        except (ValueError, RecursionError):
            return text
        value = json.dumps(self.pick(words)) if words and self.one_in(3) else self.odd_json()
        return text[: key.end()] + value + text[end:]

    def mangled(self, text, pieces=CHARACTERS):
        """The text with a few spans dropped, repeated or replaced."""
        for _ in range(self.below(4)):
            start = self.below(len(text) + 1)
            end = start + self.below(40)
            text = text[:start] + self.pick([text[:0], text[start:end] * 2, self.text(pieces, 3)]) + text[end:]
        return text


def stored(record):
    """The record as it comes back from the log."""
    return msgspec.json.decode(msgspec.json.encode(record).decode(), type=type(record))
