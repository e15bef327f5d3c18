"""Tells a question or a remark from a request for a change, for a model that is too small to tell them apart."""

import re
from typing import Literal

Kind = Literal["change", "question", "remark"]

MAX_READ = 2000  # characters at each end of a message


def _words(text: str) -> str:
    return rf"(?:{'|'.join(word.replace('_', ' ') for word in text.split())})\b"


_CHANGES = _words("""
    add adjust allow build bump change clean comment convert correct create delete disable document drop edit enable
    ensure extend extract fix format get_rid handle implement improve increase inline insert let make merge migrate move
    optimi[sz]e port print put raise reduce refactor remove rename reorder repair replace resolve return revert rewrite
    set simplify solve sort speed split support swap switch tidy try turn undo update upgrade use validate wrap write
    go_ahead do_(?:it|that|so|the_same)""")
_TELLS = _words("""
    explain describe tell show_(?:me|us|where|how|what) summari[sz]e clarify walk_me list find locate review
    look_(?:at|into) point_me remind_me help_me_understand understand know see say think hear
    give_me_(?:an_overview|a_summary|a_tour) check_(?:if|whether|why|what|where|how)""")
_AS_NAME = r"(?![(.]\S| (?:is|does|should|must|fails|returns|crashes)\b)"  # "add() fails", "list is slow"
_PLEASANTRIES = _words("""
    (?:hi|hello|hey)(?:_there|_smolforge)? yo howdy good_(?:morning|afternoon|evening|night) (?:good)?bye
    (?:good|great|nice)_(?:job|work|one)
    (?:many_)?thanks?(?:_you)?(?:_(?:so|very)_much|_a_lot)?(?!_(?:you_)?for) thx cheers ok(?:ay)? alright yes yeah yep
    sure no nope great nice cool perfect good awesome excellent interesting wow hm+ oh ah lol
    lgtm sorry well_done got_it makes_sense (?:looks|sounds)_(?:good|great|fine|right) never_?mind see_you""")
_FILLERS = _words("please now also and then so but well just actually maybe first next quick_question btw")
_AUXILIARIES = _words("(?:is|are|was|were|does|did|has|should|would|could)(?:n't)? can can't will won't am may shall")

_LEAD = re.compile(rf"(?:(?:{_PLEASANTRIES}|{_FILLERS})|[^\w@/])*")
_POLITE = re.compile(
    r"\b(?:(?:can|could|would|will|shall) (?:you|u|we)(?: mind)?|why (?:don't (?:you|we)|not(?= \w))|let's|please"
    r"|(?:i|we)(?:'d like| would like| want| need)(?: you)? to|is it possible to|any chance you could)"
    rf"(?: {_FILLERS}| kindly| quickly| briefly)* (?=(\w.{{0,40}}))"
)
_SUGGESTION = re.compile(r"(?:how|what) about (?:we|you|\w+ing)\b|what (?:i|we) (?:want|need)\b")
_QUESTION = re.compile(
    rf"{_words('what why how who whose which wdyt help$')}|where\b(?! (?:the|a|an|it|there|possible)\b)"
    rf"|when (?:{_AUXILIARIES}|do\b)|(?!should (?:return|raise|be|not)\b){_AUXILIARIES}"
    r"|(?:do|don't|have) (?:i|you|we|they|these|those)\b"
    r"|i(?: wonder|'m (?:wondering|curious)| don't (?:understand|get))"
)
_AND_CHANGE = re.compile(
    rf"\b(?:and|then) (?:fix|repair|correct|refactor|implement|rename)\b|(?:, and|,|;| and) then {_CHANGES}"
    rf"|(?:, and|;| if (?:so|not),?|^(?:look|find|review|locate|check)\b.* and) {_CHANGES}"
)
_WISH = re.compile(rf"\b{_words('should must needs? wants? has_to ought_to')}|'d like\b")
_FAULTS = _words("wrong fail(?:s|ed|ing)? crash(?:es|ed)? bug error broken? not still missing forgot instead")
_TROUBLE = re.compile(rf"n't\b|\b{_FAULTS}")
_PERSONAL = re.compile(_words("i it that this you we thanks? my_name"))


def kind_of(message: str) -> Kind:
    """One request for a change outweighs any question beside it. What fits no pattern is taken as one."""
    text = re.sub(r"(?s)```.*?(?:```|\Z)", "\n", message)
    text = text if len(text) <= 2 * MAX_READ else f"{text[:MAX_READ]}\n{text[-MAX_READ:]}"
    text = re.sub(r"`[^`\n]*`", "code", text).lower().replace("\u2019", "'").replace("\uff1f", "?")
    sentences = [" ".join(sentence.split()) for sentence in re.split(r"(?<=[.!?])\s+|\n", text) if sentence.strip()]
    kinds = set(map(_kind, sentences))
    if "change" in kinds or not kinds:
        return "change"
    return "question" if "question" in kinds else "change" if None in kinds else "remark"


def _kind(sentence: str) -> Kind | None:
    """None for a statement, which may report a fault or only set the scene for a question."""
    is_asked, rest = sentence.rstrip("!").endswith("?"), _bare(sentence)
    if not rest:
        return "remark"
    opens_question = _QUESTION.match(rest) and not _POLITE.match(rest)
    # In "how can we speed it up?" nothing is asked for, whereas in "why is it slow, and can you fix it?" it is.
    polite = [
        found[1]
        for found in _POLITE.finditer(sentence)
        if not opens_question or sentence[: found.start()].endswith((", ", "and ", "; "))
    ]
    if any(not re.match(_TELLS, asked) for asked in polite) or _SUGGESTION.match(rest):
        return "change"
    if polite or opens_question or re.match(_TELLS + _AS_NAME, rest):
        return "change" if _AND_CHANGE.search(rest) and not (is_asked and opens_question) else "question"
    clauses = [_bare(clause) for clause in re.split(r"[,;:] | - ", rest)]
    if any(re.match(_CHANGES + _AS_NAME, clause) for clause in clauses):
        return "change"
    if is_asked or any(re.match(rf"{_TELLS}|{_words('why what how')}", clause) for clause in clauses[1:]):
        return "question"
    if _WISH.search(rest):
        return "change"
    return "remark" if _PERSONAL.match(rest) and not _TROUBLE.search(rest) else None


def _bare(text: str) -> str:
    """Without the greetings and small words that it opens with."""
    lead = _LEAD.match(text)
    return text[lead.end() if lead else 0 :].rstrip(".!? ")
