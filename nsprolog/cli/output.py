"""Prints results as text or JSON."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from nsprolog.approximate.display import show_estimate
from nsprolog.io.display import show_value, show_values

if TYPE_CHECKING:
    from nsprolog.analysis.explain import Explanation
    from nsprolog.analysis.worlds import World
    from nsprolog.inference.questions import Results
    from nsprolog.program import Program

_MOST_NAMED = 3
# Python's own JSON reader refuses integers of more than 4,300 digits.
_JSON_INTEGER_BITS = 14_000


def print_values(values: Mapping[str, Any]) -> None:
    """Print one ``name:<TAB>value`` line for each entry, with the colons aligned."""
    click.echo(show_values(values), nl=False)


def print_results(results: "Results", output_format: str, if_none: str, **more: Any) -> None:
    """Print the value of each answer. In JSON, `more` goes beside them."""
    intervals, disputed = results.intervals, set(results.disputed)
    if output_format == "json":
        answers = [{"query": query, "value": value} for query, value in results.items()]
        for answer in answers if intervals else ():
            query = answer["query"]
            answer.update(interval=intervals[query], disputed=query in disputed)
        print_json({"semiring": results.semiring, "results": answers, **more})
    else:
        estimates = {query: show_estimate(results[query], *intervals[query]) for query in intervals}
        print_values(estimates or results)
        _note(if_none, not results)
    if disputed:
        named = ", ".join(results.disputed[:_MOST_NAMED]) + ", ..." * (len(disputed) > _MOST_NAMED)
        cause = f"independent runs disagree on {named}, or are too few"
        click.echo(f"{cause}; trust only the intervals", err=True)


def print_result(result: Any, output_format: str) -> None:
    """Print a result as its own text, or in JSON as its `to_dict`."""
    if output_format == "json":
        print_json(result.to_dict())
    else:
        click.echo(str(result))


def print_worlds(worlds: list["World"], output_format: str, if_none: str) -> None:
    """Print the most probable worlds, with an empty line between them."""
    if output_format == "json":
        print_json({"worlds": [world.to_dict() for world in worlds]})
    else:
        click.echo("\n\n".join(map(str, worlds)))
        _note(if_none, not (worlds[0].queries or worlds[0].choices))


def print_samples(worlds: list["World"], output_format: str, if_none: str) -> None:
    """Print each sample on a line: its answers, a tab, and its choices."""
    if output_format == "json":
        print_json({"samples": [world.to_dict() for world in worlds]})
    else:
        rows = ((", ".join(w.query_literals()), ", ".join(w.choice_literals())) for w in worlds)
        click.echo("".join(f"{answers}\t% {choices}\n" for answers, choices in rows), nl=False)
        _note(if_none, any(not (world.queries or world.choices) for world in worlds[:1]))


def print_explanations(
    found: Mapping[str, "Explanation"], output_format: str, if_none: str
) -> None:
    """Print explanations, with an empty line between them."""
    if output_format == "json":
        print_json({"results": [explanation.to_dict() for explanation in found.values()]})
    else:
        click.echo("\n\n".join(map(str, found.values())), nl=bool(found))
        _note(if_none, not found)


def print_program(text: str, output_format: str, if_none: str) -> None:
    """Print a ground program as it is, or in JSON as the list of its clauses."""
    if output_format == "json":
        print_json({"clauses": [line for line in text.split("\n") if line[:1] not in ("", "%")]})
    else:
        click.echo(text, nl=False)
        _note(if_none, not text)


def no_answers(program: "Program", queries: list[Any] | None) -> str:
    """The `if_none` of a question: what to say if there is nothing to see."""
    is_asked = queries or ("query", 1) in program.theory.user.predicates
    hint = "" if is_asked else "; ask with query(GOAL). in the program, or with --query GOAL"
    return f"{program.theory.source.name}: there are no answers{hint}"


def _note(text: str, is_due: bool) -> None:
    if is_due and text:
        click.echo(text, err=True)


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
