"""Numbers and quoted text, from the way that they are written and back."""

import math
import re

from nsprolog.errors import LimitError, ParseError
from nsprolog.syntax.terms import MAX_INTEGER_BITS, Real, String, Term, make_list

# Python refuses to convert longer digit strings, by a limit that a user may set this low.
_SAFE_DIGITS = 640
_RADIXES = {"0x": 16, "0o": 8, "0b": 2}
_ESCAPES = dict(zip("abfnrtves\\'\"`", "\a\b\f\n\r\t\v\x1b \\'\"`"))
_ESCAPED = {"\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\"}
_ESCAPE = r"(?s)\\(?:(x[0-9a-fA-F]+|[0-7]+)\\?|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\r?(.))|"


def read_number(text: str) -> int | Real:
    """The value of an unsigned number token.

    >>> [read_number(text) for text in ["1_000", "0xff", "2'101", "0'a", "1e-2"]]
    [1000, 255, 5, 97, 0.01]
    """
    if text.isdigit():
        return _integer(text, 10)
    if text.startswith("0'"):
        character = _unescape(text[2:], "'")
        if len(character) != 1:
            raise ParseError("0' must be followed by one character")
        return ord(character)
    if text[:2] in _RADIXES:
        return _integer(text[2:], _RADIXES[text[:2]])
    if "'" in text:
        radix, digits = text.split("'")
        return _integer(digits, int(radix))
    if text.replace("_", "").isdigit():
        return _integer(text.replace("_", ""), 10)
    if text.endswith(("Inf", "NaN")):
        return Real(text[-3:])
    value = Real(text)
    if math.isinf(value):
        raise ParseError("this number is too large for a float")
    if not float(value) and text.lower().partition("e")[0].strip("0._"):
        raise ParseError("this number is too small for a float, and would be read as 0.0")
    return value


def simple_constant(text: str) -> Term:
    """A name, a short number, or quoted text without escapes, which the grammar has checked."""
    if text[0] in "'\"":
        return text[1:-1] if text[0] == "'" else String(text[1:-1])
    return text if text[0] > "9" else Real(text) if "." in text else int(text)


def _integer(digits: str, radix: int) -> int:
    if not 2 <= radix <= 36:
        raise ParseError(f"the base of a number is from 2 to 36, not {radix}")
    if len(digits) <= _SAFE_DIGITS:
        if int(max(digits.lower()), 36) >= radix:
            raise ParseError(f"this number has a digit that base {radix} lacks")
        return int(digits, radix)
    if (len(digits) - 1) * math.log2(radix) > MAX_INTEGER_BITS:
        raise LimitError(f"an integer has more than {MAX_INTEGER_BITS:,} bits")
    half = len(digits) // 2
    return int(_integer(digits[:-half], radix) * radix**half + _integer(digits[-half:], radix))


def show_number(number: float) -> str:
    """A number as Prolog text, however many digits it has.

    >>> show_number(0.5), show_number(float("-inf")), len(show_number(10**5000))
    ('0.5', '-1.0Inf', 5001)
    """
    if isinstance(number, float):
        text = float.__repr__(number)
        return text.replace("inf", "1.0Inf").replace("nan", "1.5NaN")
    if number.bit_length() <= 3 * _SAFE_DIGITS:
        return str(number)
    if number < 0:
        return "-" + show_number(-number)
    half = number.bit_length() // 7
    high, low = divmod(number, 10**half)
    return show_number(high) + show_number(low).zfill(half)


def read_quoted(text: str) -> Term:
    """The atom, string or list of codes that a quoted token stands for.

    >>> read_quoted("'it''s'")
    "it's"
    """
    content = _unescape(text[1:-1], text[0])
    if text[0] == "'":
        return content
    return String(content) if text[0] == '"' else make_list(map(ord, content))


def _unescape(text: str, quote: str) -> str:
    if "\\" not in text:
        return text.replace(quote * 2, quote)

    def replace(match: re.Match[str]) -> str:
        code = match[1] or match[2]
        if code:
            value = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
            if value > 0x10FFFF or 0xD800 <= value <= 0xDFFF:
                raise ParseError(f"the escape \\{code[:12]} is not a character")
            return chr(value)
        if match[3] is None:
            return quote
        # ProbLog's programs write operators such as '\+' and '\=' with a single backslash.
        return _ESCAPES.get(match[3]) or _unknown_escape(match[3])

    return re.sub(_ESCAPE + quote * 2, replace, text)


def _unknown_escape(character: str) -> str:
    if character.isalnum():
        raise ParseError(f"unknown escape \\{character}; a backslash is written as \\\\")
    return "" if character == "\n" else "\\" + character


def show_quoted(text: str, quote: str) -> str:
    r"""`text` between quotes, with the escapes that make it read back.

    >>> print(show_quoted("it's\n", "'"))
    'it\'s\n'
    """
    if "\\" in text or not text.isprintable():
        text = "".join(
            _ESCAPED.get(char) or (char if char.isprintable() else f"\\x{ord(char):x}\\")
            for char in text
        )
    return quote + text.replace(quote, "\\" + quote) + quote


def names_variable(name: str) -> bool:
    """Whether a name token is a variable's rather than an atom."""
    return name[0] == "_" or name[0].isupper()
