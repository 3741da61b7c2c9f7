"""Prints results as text or JSON."""

import math
from collections.abc import Mapping
from typing import Any

import click

from nsprolog.io.display import show_value

_WIDEST_ALIGNED = 80
# Python's own JSON reader refuses integers of more than 4,300 digits.
_JSON_INTEGER_BITS = 14_000


def print_values(values: Mapping[str, Any]) -> None:
    """Print one ``name:<TAB>value`` line for each entry, with the colons aligned."""
    width = max((len(name) for name in values if len(name) <= _WIDEST_ALIGNED), default=0)
    lines = [f"{name.rjust(width)}:\t{show_value(value)}\n" for name, value in values.items()]
    click.echo("".join(lines), nl=False)


def results_report(results: Any) -> dict[str, Any]:
    """The JSON form of `Results`."""
    answers = [{"query": query, "value": value} for query, value in results.items()]
    return {"semiring": results.semiring, "results": answers}


def print_json(data: Any) -> None:
    """Print valid JSON. What JSON has no number for becomes a string.

    >>> print_json({"values": (0.5, float("inf"))})
    {"values": [0.5, "inf"]}
    """
    import json

    click.echo(json.dumps(_plain(data)))


def _plain(data: Any) -> Any:
    if data is None or isinstance(data, str):
        return data
    if isinstance(data, float):
        return data if math.isfinite(data) else show_value(data)
    if isinstance(data, int):
        return data if data.bit_length() <= _JSON_INTEGER_BITS else show_value(data)
    if isinstance(data, Mapping):
        return {str(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(item) for item in data]
    return _plain(data.tolist()) if hasattr(data, "tolist") else str(data)
