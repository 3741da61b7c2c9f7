"""SPECs: the terms, such as ``pnorm(p=2, dim=4)``, that name a semiring and its options."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nsprolog.errors import Error, ParseError, Position, ProgramError, SemiringError, suggestion
from nsprolog.ground.arithmetic import evaluate
from nsprolog.semirings.fixed.definitions import DEFINITIONS
from nsprolog.semirings.fixed.scalar import FixedScalar, PNormScalar, ScalarSemiring
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import CONS, NIL, String, Struct, Term, Var, arguments, split_list

if TYPE_CHECKING:
    from nsprolog.semirings.base import Semiring

# Each SPEC's module and class. They are imported on first use, since all of them need torch.
CLASSES = {
    "probability": ("fixed.tensor", "Probability"),
    "log": ("fixed.tensor", "LogProbability"),
    "maxtimes": ("fixed.tensor", "MaxTimes"),
    "tropical": ("fixed.tensor", "Tropical"),
    "count": ("fixed.tensor", "Count"),
    "boolean": ("fixed.tensor", "Boolean"),
    "godel": ("fixed.tensor", "Godel"),
    "pnorm": ("learnable.pnorm", "PNorm"),
    "algebra": ("learnable.algebra", "Algebra"),
    "flow": ("learnable.flow", "Flow"),
    "deepset": ("learnable.deepset", "DeepSet"),
    "learned": ("learnable.learned", "Learned"),
    "vector": ("learnable.vector", "Vector"),
    "matrix": ("learnable.matrix", "Matrix"),
    "bilinear": ("learnable.bilinear", "Bilinear"),
    "powermean": ("learnable.power_mean", "PowerMean"),
    "product": ("product", "Product"),
    "expectation": ("fixed.expectation", "Expectation"),
    "entropy": ("fixed.expectation", "Entropy"),
}
_MADE_OF_SEMIRINGS = ("learned", "powermean", "product")
_MAX_NESTING = 32


def scalar_semiring(spec: Term, position: Position | None = None) -> ScalarSemiring | None:
    """The torch-free form of a SPEC, or `None` if it needs `tensor_semiring`.

    >>> scalar_semiring("pnorm(p=2)").spec, scalar_semiring("pnorm(p=2, dim=4)")
    ('pnorm(p=2)', None)
    """
    try:
        name, positional, options = _parse(spec)
        if name in DEFINITIONS:
            if positional or options:
                raise SemiringError(f"the semiring {name} has no options")
            return FixedScalar(DEFINITIONS[name])
        if name == "pnorm" and options.keys() <= {"p", "dim"} and options.get("dim", 1) == 1:
            powers = [*positional, *([options["p"]] if "p" in options else [])] or [1]
            if len(powers) == 1 and (p := _number(powers[0])) is not None:
                return PNormScalar(p)
        return None
    except Error as error:
        raise error.at(position) from None


def tensor_semiring(
    spec: Any,
    directory: Path | None = None,
    allow_python: bool = True,
    position: Position | None = None,
) -> "Semiring":
    """The semiring for a SPEC, as text or a term. A ready-made semiring is passed through.

    ``"mine.py":'Fuzzy'(k=2)`` names a user's class, in a file relative to `directory`.

    >>> tensor_semiring("pnorm(p=[1, 2])")
    PNorm(p=[1.0, 2.0])
    """
    from nsprolog.semirings.base import adapt

    try:
        if isinstance(spec, str | Struct):
            spec = _build(spec, directory or Path(), allow_python)
        return adapt(spec)
    except Error as error:
        raise error.at(position) from None


def _parse(spec: Term) -> tuple[str, list[Term], dict[str, Term]]:
    if isinstance(spec, str) and spec not in CLASSES:
        text = spec
        try:
            spec = read_term(text, name="<semiring>")
        except ParseError as error:
            cause = f"cannot read the semiring {text!r}: {error.cause}{_hint(text)}"
            raise SemiringError(cause) from None
        if isinstance(spec, Var) or arguments(spec, "-", 2):  # such as PNorm or max-times
            spec = text
    if type(spec) is Struct and spec.depth > _MAX_NESTING:
        raise SemiringError(f"a semiring is nested more than {_MAX_NESTING} levels deep")
    name, positional, options = _call(spec)
    if name not in CLASSES and not arguments(spec, ":", 2):
        hint = _hint(name) or f"; the semirings are {', '.join(CLASSES)}"
        raise SemiringError(f"unknown semiring {name}{hint}")
    return name, positional, options


def _hint(text: str) -> str:
    name = text.partition("(")[0].strip()
    return "" if name in CLASSES else suggestion(name.lower(), CLASSES)


def _call(term: Term) -> tuple[str, list[Term], dict[str, Term]]:
    if isinstance(term, str):
        return term, [], {}
    if type(term) is not Struct or not term.depth or term.name == CONS:
        raise SemiringError(f"{show(term)} is not a semiring; one is written like pnorm(p=2)")
    positional: list[Term] = []
    options: dict[str, Term] = {}
    for argument in term.args:
        key, value = arguments(argument, "=", 2) or (None, argument)
        if key is None:
            positional.append(value)
        elif not isinstance(key, str):
            raise SemiringError(f"{show(key)} is not the name of an option")
        elif key in options:
            raise SemiringError(f"the option {key} is given twice")
        else:
            options[key] = value
    return term.name, positional, options


def _build(spec: Term, directory: Path, allow_python: bool) -> Any:
    from nsprolog.io.python import load_object, users_code

    name, positional, options = _parse(spec)
    if name == ":":
        file, call = positional if len(positional) == 2 else (NIL, NIL)
        name, positional, options = _call(call)
        make = load_object(directory / str(_value(file)), name, allow_python)
    else:
        module, attribute = CLASSES[name]
        make = getattr(import_module(f"nsprolog.semirings.{module}"), attribute)
    if name in _MADE_OF_SEMIRINGS:
        values = [tensor_semiring(part, directory, allow_python) for part in positional]
    else:
        values = [_value(argument) for argument in positional]
    keywords = {key: _value(value) for key, value in options.items()}
    if name in CLASSES:
        _check_options(name, make, values, keywords)
    with users_code(f"building the semiring {name}", SemiringError):
        return make(*values, **keywords)


def _check_options(name: str, make: Any, values: list[Any], keywords: dict[str, Any]) -> None:
    from inspect import Parameter, signature

    takes = signature(make)
    known = [key for key, p in takes.parameters.items() if p.kind is not Parameter.VAR_POSITIONAL]
    if not takes.parameters and (values or keywords):
        raise SemiringError(f"the semiring {name} has no options")
    for key in keywords:
        if key not in known:
            hint = suggestion(key, known) or (f"; it has {', '.join(known)}" if known else "")
            raise SemiringError(f"the semiring {name} has no option {key}{hint}")
    try:
        takes.bind(*values, **keywords)
    except TypeError as error:
        raise SemiringError(f"wrong options for the semiring {name}: {error}") from None


def _number(term: Term) -> float | None:
    """The value of a number or of a compound such as ``1/3``, and otherwise `None`."""
    if isinstance(term, int | float):
        return term
    try:
        return evaluate(term) if type(term) is Struct and term.name != CONS else None
    except ProgramError:
        return None


def _value(term: Term) -> Any:
    items, tail = split_list(term)
    if tail == NIL:
        return [_value(item) for item in items]
    if isinstance(term, str):
        return {"true": True, "false": False}.get(term, term)
    if isinstance(term, String):
        return term.text
    if (number := _number(term)) is not None:
        return float(number) if isinstance(number, float) else number
    raise SemiringError(f"the option value {show(term)} is not a number, an atom or a list")
