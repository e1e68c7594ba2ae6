"""Keeps passwords and their kind out of what a cluster shows, and out of jobs' packages.

Any user may set the text, so each pattern must take linear time. They are compiled at first use,
which keeps that out of every start.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

MASK = "••••••"
_FLAGS = re.IGNORECASE | re.VERBOSE
# A short word counts only alone, or as a part of a camelCase name: `auth`, but not `author`.
_START = r"(?-i: (?<![A-Za-z]) | (?<=[a-z])(?=[A-Z]) )"
_END = r"(?-i: (?![A-Za-z]) | (?<=[a-z])(?=[A-Z]) )"
_SECRET_WORD = rf"""(?: pass(?:word|wd|phrase|code) | pwd | secret | token(?!i[sz]) | credentials?
    | authorization | (?:api|access|account|private)[._-]?key | sess(?:ion[._-]?)?id{_END}(?==)
    | {_START} (?: pass | pw | o?auth | bearer | jwt | creds | cookies? | sas | sig | signature
      | (?:app|auth|client|encryption|hmac|licen[cs]e|master|signing|ssh|storage|subscription)
        [._-]?key ) {_END} )"""
# `key` mostly names a column, so there the value decides.
_KEY_NAME = rf"{_START} key $"
_RANDOM_TEXT = r"(?=.*[a-z]) (?=.*\d) (?=.*[a-z\d]{16}) [\w+/=-]+"
_QUOTED = r""" "(?:\\.|[^"])*"? | '(?:\\.|[^'])*'? """
_SCHEME = r"(?: bearer | basic | digest | token | negotiate ) (?: [ ]+ | %20 )"
# In each, the group is what leads up to the secret, and stays.
_SECRET_PARTS = (
    r"(://[^/:\s]*:) (?:(?!://)\S)* (?=@)",  # postgresql://ada:PASSWORD@db
    r"(https?://) [^/:@\s]+ (?=@[^@:/\s]*(?::\d*)?(?:[/\s]|$))",  # https://TOKEN@host
    r"(oracle:\w+:\w+/ | ^\w+:(?=[^\s@]+@tcp\()) [^\s@:]+",  # Oracle's and Go's logins.
    r"(hooks\.slack\.com/\w+/ | /api/webhooks/ | /webhookb2/) \S+",
    r"([?&](?:key|code)=) [\w%+/=-]{16,}",
    r"""((?:authorization|cookie) (?:[ ]*:[ ]* | =)) [^\n"'&]+""",  # A header's value has spaces.
    # password=PASSWORD, "password": "PASSWORD", X-Api-Key: KEY
    rf"""({_SECRET_WORD} (?: \s*= | %3D | ["']\s*: | :(?=[ ]) | (?<=key): ) \s*)
        (?: {_QUOTED} | \{{[^}}]*\}}? | (?:{_SCHEME})? [^&;\s]* )""",
    rf"(--(?:[a-z]{{1,20}}-)?{_SECRET_WORD} [ ]+) (?: {_QUOTED} | [^-\s]\S* )",
    r"((?<!\S)(?:-u|--user)[ ]+[^\s:]+:) \S+",  # curl's.
    r"((?-i:\bBearer) [ ]+ | ^bearer[ ]+(?=\S+$)) [\w.~+/=-]+",
    r"(\bbasic[ ]+) (?-i: (?=\w*?[a-z\d][A-Z]) ) [\w+/=]+",  # Base64, unlike "basic plan".
    r"(-----BEGIN[ A-Z]{1,20}PRIVATE[ ]KEY-----) [\s\S]*",
    # Keys that their issuers mark, and JSON Web Tokens.
    r"""() (?<![\w-]) (?-i: sk- | [sr]k_(?:live|test)_ | gh[opsu]_ | github_pat_ | glpat- | hf_
        | xox[abp]- | AKIA | AIza | eyJ ) (?=[\w-]*(?-i:[\dA-Z])) [\w.-]{16,}""",
)
_SECRET_PART = "|".join(_SECRET_PARTS)


def masked(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: _shown(name, value) for name, value in settings.items()}


def _shown(name: str, value: str) -> str:
    is_key = re.search(_KEY_NAME, name, _FLAGS) and re.fullmatch(_RANDOM_TEXT, value, _FLAGS)
    if is_key or re.search(_SECRET_WORD, name, _FLAGS):
        return MASK
    return re.sub(_SECRET_PART, lambda part: part[part.lastindex or 0] + MASK, value, flags=_FLAGS)


def masked_words(words: Sequence[str]) -> list[str]:
    """A command's words, in which a secret may follow `name=` or an option."""
    shown = []
    for before, word in pairwise(["", *words]):
        if joined := re.fullmatch(r"(--[\w.-]+)=(.*)", word, re.DOTALL):
            shown.append(f"{joined[1]}={_shown_word(*joined.groups())}")
        else:
            is_value = re.fullmatch(r"-[\w.-]+", before) and not word.startswith("--")
            shown.append(_shown_word(before if is_value else "", word))
    return shown


def _shown_word(option: str, word: str) -> str:
    if _shown(option, word) == MASK:  # An `=` in it is then the secret's own, as in Base64.
        return MASK
    if assignment := re.fullmatch(r"(-D|)([\w.-]+)=(.*)", word, re.DOTALL):
        flag, name, value = assignment.groups()
        return f"{flag}{name}={_shown(name, value)}"
    if option in ("-u", "--user") and ":" in word:
        return f"{word.partition(':')[0]}:{MASK}"
    return _shown("", word)
