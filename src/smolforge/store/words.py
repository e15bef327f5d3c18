"""Makes any text fit for SQLite's full-text search, as a document or as a query."""

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2"
MAX_PHRASE = 200  # characters of one word or quotation that are looked for

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: scripts in which spaces do not part the words.
_DENSE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_BREAK = "\u200b"
# The tokenizer takes private characters for letters, so with these `c++` and `c#` are words of their own.
_SIGNS = {"++": "\ue000", "#": "\ue001"}
_UNFIT = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff\ue000\ue001]")
_SIGNED = re.compile(r"(?<=\b[a-zA-Z])(?:\+\+|#)")


def clean(text: str) -> str:
    return _UNFIT.sub(" ", unicodedata.normalize("NFKC", text))


def document(text: str) -> str:
    """What to index. `original` undoes it, so that snippets can be cut from the index."""
    text = _SIGNED.sub(lambda found: _SIGNS[found[0]] + _BREAK, clean(text))
    return text if text.isascii() else re.sub(f"[{_DENSE}]", rf"{_BREAK}\g<0>{_BREAK}", text)


def original(indexed: str) -> str:
    for signs, letter in _SIGNS.items():
        indexed = indexed.replace(letter, signs)
    return indexed.replace(_BREAK, "")


def phrases(query: str) -> list[str]:
    """What a user looks for: "quotations", and whatever else lies between spaces, such as `src/cart.py`."""
    found = (quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s"]+)', clean(query)))
    return list(dict.fromkeys(phrase for phrase in found if re.search(r"[^\W_]", phrase)))


def single_words(text: str) -> list[str]:
    """Each word once, in lower case. In a dense script every two neighbouring characters count as one."""
    words: list[str] = []
    pattern = rf"([{_DENSE}]+)|(\b[a-z](?:\+\+|#)|(?:[^\W_{_DENSE}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+)"
    for dense, word in re.findall(pattern, clean(text).lower()):
        words += [dense[n : n + 2] for n in range(max(len(dense) - 1, 1))] if dense else [word]
    return list(dict.fromkeys(words))


def term(phrase: str, *, prefix: bool) -> str:
    """One operand of MATCH, in which nothing is syntax. With `prefix`, a word of some length matches longer ones."""
    is_open = len(phrase) > MAX_PHRASE or (prefix and re.fullmatch(r"[^\W_]{3}", phrase[-3:]) is not None)
    return '"' + document(phrase[:MAX_PHRASE]).replace('"', '""') + '"' + "*" * is_open
