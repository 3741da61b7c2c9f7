"""Prolog terms.

An atom is a `str` and an integer an `int`; the other kinds are the classes here. Ground
compounds are shared, so `==` and `hash` take constant time on all ground terms. Nothing here
recurses, since lists and other terms may be very deep.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import ref

from nsprolog.errors import LimitError

MAX_DEPTH = 250_000
MAX_INTEGER_BITS = 1_000_000
NIL = "[]"
CONS = "."

_Item = TypeVar("_Item")


class Real(float):
    """A Prolog float. Unlike Python's, it differs from the integer of the same value.

    >>> Real(1.0) == 1
    False
    """

    __slots__ = ()
    __hash__ = float.__hash__

    def __eq__(self, other: object) -> bool:
        # The texts tell 0.0 from -0.0 and make NaN equal to itself.
        return isinstance(other, float) and self.hex() == other.hex()

    def __ne__(self, other: object) -> bool:
        return not self == other


class String(NamedTuple):
    """A double-quoted string."""

    text: str


class Var:
    """A logic variable. Only the solver sets `ref`, and only on variables of its own making."""

    __slots__ = ("age", "name", "ref")

    def __init__(self, name: str = "_") -> None:
        self.name = name
        self.ref: Term | None = None
        self.age = 0  # given when the variable is first ordered against another

    def __repr__(self) -> str:
        return f"Var({self.name!r})"


class Struct:
    """A compound term, made by `struct`.

    `depth` is 0 where the term holds a variable, bound or not. Otherwise it is the term's
    nesting depth, in which a list counts as one level.
    """

    __slots__ = ("__weakref__", "args", "depth", "name")
    name: str
    args: tuple["Term", ...]
    depth: int

    def __repr__(self) -> str:
        return f"<{self.name}/{len(self.args)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_prefix, (
            [[t.name, len(t.args)] if type(t) is Struct else t for t in subterms(self)],
        )


Term: TypeAlias = str | int | Real | String | Var | Struct


class _Entry(ref[Struct]):
    """A weak reference to a shared compound, which leaves the table when the compound goes."""

    __slots__ = ("key",)
    key: tuple[str, tuple[Term, ...]]


# Not a WeakValueDictionary, in which two threads could each add their own copy of one term.
_shared: dict[tuple[str, tuple[Term, ...]], _Entry] = {}
_ages = count(1)


def _forget(entry: Any, shared: dict[Any, Any] = _shared) -> None:
    key = entry.key
    if shared.get(key) is entry:
        shared.pop(key, None)


def open_struct(name: str, args: tuple[Term, ...]) -> Struct:
    """The compound ``name(args...)``, for a caller who knows that it holds a variable."""
    term = Struct()
    term.name = name
    term.args = args
    term.depth = 0
    return term


def struct(name: str, args: tuple[Term, ...]) -> Struct:
    """The compound ``name(args...)``.

    >>> struct("f", ("a", 1)) is struct("f", ("a", 1))
    True
    """
    depth = 0
    for arg in args:
        if type(arg) is Struct:
            if not arg.depth:
                return open_struct(name, args)
            nested = arg.depth - 1 if name == CONS and arg is args[-1] else arg.depth
            if nested > depth:
                depth = nested
        elif type(arg) is Var:
            return open_struct(name, args)
    key = (name, args)
    entry = _shared.get(key)
    while entry is None or (term := entry()) is None:
        if entry is not None:
            _forget(entry)
        if depth >= MAX_DEPTH:
            raise LimitError(f"a term is nested more than {MAX_DEPTH:,} levels deep")
        new = open_struct(name, args)
        new.depth = depth + 1
        entry = _Entry(new, _forget)
        entry.key = key
        entry = _shared.setdefault(key, entry)
    return term


def make_term(name: str, args: Sequence[Term]) -> Term:
    """The compound ``name(args...)``, or the atom where there are no arguments."""
    return struct(name, tuple(args)) if args else name


def make_list(items: Iterable[Term], tail: Term = NIL) -> Term:
    """The Prolog list of `items`."""
    for item in reversed(list(items)):
        tail = struct(CONS, (item, tail))
    return tail


def deref(term: Term) -> Term:
    """What a variable is bound to, or else the term itself."""
    while type(term) is Var and term.ref is not None:
        term = term.ref
    return term


def arguments(term: Term, name: str, arity: int) -> tuple[Term, ...]:
    """The arguments of `term` if it is a ``name/arity`` compound, and otherwise none."""
    if type(term) is Struct and term.name == name and len(term.args) == arity:
        return term.args
    return ()


def split_list(term: Term) -> tuple[list[Term], Term]:
    """The items of a list and its tail, which is `NIL` for a proper list."""
    items = []
    term = deref(term)
    while type(term) is Struct and term.name == CONS and len(term.args) == 2:
        items.append(deref(term.args[0]))
        term = deref(term.args[1])
    return items, term


def one_or_many(term: Term) -> list[Term]:
    """The items of a proper list, and any other term as the only item."""
    items, tail = split_list(term)
    return items if tail == NIL else [term]


def operands(term: Term, operator: str) -> list[Term]:
    """The parts of a term that a binary operator joins, such as the goals of a conjunction."""
    parts, pending = [], [term]
    while pending:
        term = deref(pending.pop())
        if pair := arguments(term, operator, 2):
            pending += reversed(pair)
        else:
            parts.append(term)
    return parts


def subterms(term: Term, into_ground: bool = True) -> Iterator[Term]:
    """The term and all terms within it, parents first and left to right."""
    pending = [term]
    while pending:
        term = deref(pending.pop())
        yield term
        if type(term) is Struct and (into_ground or not term.depth):
            pending += reversed(term.args)


def parts_of(term: Term) -> list[Term]:
    """What the arguments of a term are bound to."""
    return [deref(arg) for arg in term.args] if type(term) is Struct else []


def fold(root: Any, split: Callable[[Any], Sequence[Any]], build: Callable[..., Any]) -> Any:
    """`build(node, its parts built)` for each node from the leaves up, with shared parts once."""
    built: dict[int, tuple[Any, Any]] = {}  # holds each node, so that its id is not reused
    results: list[Any] = []
    pending: list[tuple[Any, int | None]] = [(root, None)]
    while pending:
        node, count = pending.pop()
        if count is not None:
            results[-count:] = [build(node, results[-count:])]
            built[id(node)] = node, results[-1]
        elif id(node) in built:
            results.append(built[id(node)][1])
        elif parts := split(node):
            pending.append((node, len(parts)))
            pending += [(part, None) for part in reversed(parts)]
        else:
            results.append(build(node, []))
    return results[0]


def variables(term: Term) -> list[Var]:
    """The unbound variables of a term, in order of first appearance."""
    found: dict[Var, None] = {}
    seen: set[Struct] = set()  # a term with shared parts may be exponentially larger than it looks
    pending = [term]
    while pending:
        term = deref(pending.pop())
        if type(term) is Var:
            found[term] = None
        elif type(term) is Struct and not term.depth and term not in seen:
            seen.add(term)
            pending += reversed(term.args)
    return list(found)


def is_ground(term: Term) -> bool:
    """Whether the term has no unbound variable."""
    return not variables(term)


def is_fixed(term: Term) -> bool:
    """Whether the term has no variable at all, bound or not. This takes constant time."""
    return type(term) is not Var and (type(term) is not Struct or term.depth > 0)


def substitute(term: Term, replace: Callable[[Var], Term] | None = None) -> Term:
    """The term with its bindings filled in, and each unbound variable passed to `replace`."""
    term = deref(term)
    if type(term) is Var:
        return term if replace is None else replace(term)
    if type(term) is not Struct or term.depth:
        return term
    copies: dict[Struct, Term] = {}
    parents: list[tuple[Struct, Iterator[Term], list[Term]]] = []
    rest: Iterator[Term] = iter(term.args)
    done: list[Term] = []
    while True:
        for arg in rest:
            while type(arg) is Var and arg.ref is not None:
                arg = arg.ref
            if type(arg) is Var and replace is not None:
                arg = replace(arg)
            elif type(arg) is Struct and not arg.depth:
                if arg not in copies:
                    parents.append((term, rest, done))
                    term, rest, done = arg, iter(arg.args), []
                    break
                arg = copies[arg]
            done.append(arg)
        else:
            copy = copies[term] = struct(term.name, tuple(done))
            if not parents:
                return copy
            term, rest, done = parents.pop()
            done.append(copy)


class Renaming(dict[Var, Term]):
    """Gives each variable a fresh one, the same every time. Pass it to `substitute`."""

    def __missing__(self, old: Var) -> Term:
        new = self[old] = Var(old.name)
        return new

    __call__ = dict.__getitem__


def _rank(term: Term) -> tuple[Any, ...]:
    if isinstance(term, Var):
        term.age = term.age or next(_ages)
        return 0, term.age
    if isinstance(term, int):
        return 1, term, 1
    if isinstance(term, float):
        return 1, float(term), 0
    if isinstance(term, String):
        return 2, term.text
    if isinstance(term, str):
        return 3, term
    return 4, len(term.args), term.name


def compare(left: Term, right: Term) -> int:
    """-1, 0 or 1 by the standard order: variables, numbers, strings, atoms, compounds."""
    pending = [(left, right)]
    while pending:
        left, right = map(deref, pending.pop())
        if left is right:
            continue
        first, second = _rank(left), _rank(right)
        if first != second:
            return -1 if first < second else 1
        if type(left) is Struct and type(right) is Struct:
            pending += zip(reversed(left.args), reversed(right.args))
    return 0


def standard_order(term: Term) -> list[tuple[Any, ...]]:
    """A sort key for the order of `compare`."""
    return [_rank(part) for part in subterms(term)]


def in_standard_order(items: Iterable[_Item], term_of: Callable[[_Item], Term]) -> list[_Item]:
    """Items sorted by their terms. Parts that all share, as answers do, are not looked into."""
    items, keys = list(items), []
    columns = [list(map(term_of, items))] if len(items) > 1 else []
    while columns:
        first, *_ = column = list(map(deref, columns.pop()))
        if all(term is first for term in column):
            continue
        if type(first) is Struct and all(arguments(x, first.name, len(first.args)) for x in column):
            columns += map(list, reversed([*zip(*map(parts_of, column))]))
        else:
            keys.append(list(map(standard_order, column)))
    return [row[-1] for row in sorted(zip(*keys, range(len(items)), items))]


def _from_prefix(items: list[Any]) -> Term:
    built: list[Term] = []
    for item in reversed(items):
        if type(item) is list:
            name, arity = item
            item = struct(name, tuple(built.pop() for _ in range(arity)))
        built.append(item)
    return built[0]
