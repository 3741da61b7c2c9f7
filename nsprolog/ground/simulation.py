"""Evaluating a formula in many worlds at once, with one bit for each."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from nsprolog.ground.formula import Choice, Formula, Outcome

_TRIAL_WORLDS = 256


def in_trial_worlds(
    formula: Formula, literals: Sequence[int], outcome_count: Callable[[Choice], int]
) -> list[int]:
    """`where_true` in some seeded worlds, which can show that a literal is possible.

    The first has every choice's first head, so that anything monotone holds in it.
    """
    random = Random(0)
    columns: dict[int, list[int]] = {}

    def picks(outcome: Outcome) -> int:
        if outcome.choice not in columns:
            outcomes = range(outcome_count(formula.choices[outcome.choice]))
            columns[outcome.choice] = [0, *random.choices(outcomes, k=_TRIAL_WORLDS - 1)]
        return bits_where(columns[outcome.choice], outcome.head)

    return where_true(formula, literals, _TRIAL_WORLDS, picks)


def where_true(
    formula: Formula, literals: Sequence[int], count: int, picks: Callable[[Outcome], int]
) -> list[int]:
    """Evaluate literals in `count` worlds at once. Bit `i` of a result stands for world `i`.

    `picks` gives the bits of the worlds that have an outcome.
    """
    everywhere = (1 << count) - 1
    bits: dict[int, int] = {}
    for component in formula.components(literals):
        users: dict[int, list[int]] = {node: [] for node in component}
        for node in component:
            bits[node], bits[-node] = 0, everywhere
            for child in formula.children(node) if len(component) > 1 else ():
                users.get(child, []).append(node)
        stale = dict.fromkeys(component)
        while stale:
            node, _ = stale.popitem()
            bodies, found = formula.nodes[node], 0
            if isinstance(bodies, Outcome):
                found = picks(bodies)
                bodies = []
            for body in bodies:
                all_hold = everywhere
                for literal in body:
                    all_hold &= bits[literal]
                found |= all_hold
            if found != bits[node]:
                bits[node], bits[-node] = found, everywhere ^ found
                stale.update(dict.fromkeys(users[node]))
    return [bits[literal] for literal in literals]


def bits_where(column: Sequence[int], outcome: int) -> int:
    """The bits of the worlds whose entry in `column` is `outcome`."""
    return int("".join(["1" if each == outcome else "0" for each in reversed(column)]), 2)


def flags(bits: int, count: int) -> Iterator[bool]:
    """The first `count` bits, lowest first."""
    return map("1".__eq__, reversed(f"{bits:0{count}b}"))
