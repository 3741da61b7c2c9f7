"""Working out a function of a semiring's parameters once per evaluation, not once per layer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Method = TypeVar("Method", bound=Callable[..., Any])

_results: ContextVar[dict[tuple[Any, ...], Any] | None] = ContextVar("results", default=None)


@contextmanager
def fixed_parameters() -> Iterator[None]:
    """A block in which no parameter changes, so that `reused` methods keep their results."""
    outer = _results.get()
    token = _results.set({} if outer is None else outer)
    try:
        yield
    finally:
        _results.reset(token)


def reused(method: Method) -> Method:
    """Marks a method that depends only on parameters and on its hashable, positional arguments.

    >>> draw = reused(lambda self: object())
    >>> with fixed_parameters():
    ...     draw(1) is draw(1)
    True
    """

    @wraps(method)
    def reusing(*arguments: Any) -> Any:
        results = _results.get()
        if results is None:
            return method(*arguments)
        key = method, torch.is_grad_enabled(), *arguments
        if key not in results:
            results[key] = method(*arguments)
        return results[key]

    return cast(Method, reusing)
