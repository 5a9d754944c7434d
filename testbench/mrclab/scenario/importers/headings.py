"""What the heading of a flow list's column means."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_OTHER_KEYS = {
    "from": ("from", "src", "source", "sender"),
    "to": ("to", "dst", "dest", "destination", "receiver"),
    "id": ("id", "flow", "flowid", "name"),
    **{key: (key,) for key in ("after", "count", "qps", "tenant", "priority")},
}
_KEYS = {name: key for key, names in _OTHER_KEYS.items() for name in names}

_TIME_UNIT = r"[pnum]?s(?:ec(?:ond)?s?)?|(?:pico|nano|micro|milli)(?:s|sec(?:ond)?s?)"
_SIZE_UNIT = r"(?:[kmg]i?)?(?:b|bytes?|bits?)|(?:kilo|mega|giga)bytes?"
_PREFIXES = {"pico": "p", "nano": "n", "micro": "u", "milli": "m", "kilo": "k", "mega": "M", "giga": "G"}
# A lone 's' or 'b' at the end of a word is no unit: `starts` is not in seconds.
_JOINED_UNIT = re.compile(r"(.+?)([pnum]s(?:ec)?|[kmg]i?b|bytes)", re.I)

# These match a heading in lower case, without its unit and with nothing between its words.
_OF_FLOW = r"(?:flow|message|msg|transfer|request|write)?"
_EVENT = (
    r"(?:start(?:s|ed|ing)?|begin|arrivals?|arrive|depart(?:ure)?|launch|send|release|submit|issue"
    r"|inject(?:ion)?)"
)
_TIME = r"(?:times?|timestamp|ts|t|at)"
_START = re.compile(rf"{_OF_FLOW}(?:{_EVENT}{_TIME}?|{_TIME}(?:(?:of)?{_EVENT})?|t0|when)")
_SIZE = re.compile(rf"(?:total|data|payload)?{_OF_FLOW}(?:sizes?|length|len|volume)")
_BYTES = re.compile(rf"(?:total|data|payload|tx|n|num|numberof)?{_OF_FLOW}(?:count|sent|tosend)?")

_MEASURE = re.compile(
    r"time(?!outs)|stamp|start|begin|arriv|delay|durat|latenc|deadline|interval|period|offset|epoch|elapsed|created"
    r"|finish|complet|fct|size|byte|octet|length|payload|volume|packet|pkt"
    r"|\b(?:t\d?|ts|dt|iat|at|when|date|end|stop|until|gap|wait|sleep|rtt|jitter|ticks?|cycles?|clock|slot"
    rf"|min(?:ute)?s|hours?|len|sz|mtu|{_TIME_UNIT}|{_SIZE_UNIT})\b"
)
_RATE = re.compile(r"bps|/ *s|per.?s", re.I)
_ENDING = re.compile(r"fct|finish|complet")
_BESIDE_AN_ENDING = re.compile(r"time|duration|elapsed|latency|end(time)?|packets|.*(delivered|placed)")
_QUANTITY = re.compile(rf"[\d.,]+ ?(?:{_TIME_UNIT}|{_SIZE_UNIT})|(?:[-\d/.]+[ t])?\d+:\d\d(?:[:.].*)?")


class Column(NamedTuple):
    key: str | None
    """Of a traffic entry. None is not used."""
    unit: str
    heading: str
    name: str
    """The heading without its unit, as the patterns above take it."""
    is_result: bool = False

    def is_measure(self, cells: Sequence[str]) -> bool:
        """It looks like a time or a size, by its heading or by all its `cells`."""
        named = _MEASURE.search(" ".join(_words(self.heading)).lower()) and not _RATE.search(self.heading)
        return bool(named) or all(_QUANTITY.fullmatch(_plain(cell).lower()) for cell in cells)


def columns_under(headings: Sequence[str]) -> list[Column]:
    columns = list(map(_column, headings))
    # With a start and an ending it is the record of a run, where `time` is how long a flow took.
    starts = any(each.key == "at" and each.name != "time" for each in columns)
    if not (starts and any(_ENDING.search(each.name) for each in columns)):
        return columns
    return [
        each._replace(key=None, is_result=True)
        if _ENDING.search(each.name) or _BESIDE_AN_ENDING.fullmatch(each.name)
        else each
        for each in columns
    ]


def _column(heading: str) -> Column:
    words = _words(heading[:100])
    if key := _KEYS.get(name := "".join(words).lower()):
        return Column(key, "", heading, name)
    found = [word for word in words if re.fullmatch(f"{_TIME_UNIT}|{_SIZE_UNIT}", word, re.I)]
    unit = found[-1] if found else ""
    name = "".join(word for word in words if word != unit and word.lower() != "in")
    if not unit and (joined := _JOINED_UNIT.fullmatch(name)):
        name, unit = joined.groups()
    name, is_time = name.lower(), re.fullmatch(_TIME_UNIT, unit, re.I)
    unit = re.sub("|".join(_PREFIXES), lambda match: _PREFIXES[match[0].lower()], unit, flags=re.I)
    if _START.fullmatch(name) and (is_time or not unit):
        key = "at"
    elif not is_time and (_SIZE.fullmatch(name) or (_BYTES.fullmatch(name) and len(unit) > 1)):
        key = "size"
    return Column(key, unit, heading, name)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\N{GREEK SMALL LETTER MU}", "u")


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", _plain(heading)))
