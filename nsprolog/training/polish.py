"""The second-order fit that ends a run, from where gradient descent stopped and from new starts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import torch
from torch import Tensor, nn

from nsprolog.errors import Error
from nsprolog.model.labelling import evaluation_mode
from nsprolog.semirings.numerics import widest_dtype
from nsprolog.training.examples import chunks
from nsprolog.training.objective import Objective
from nsprolog.training.settings import Settings

# Gauss-Newton evaluates the examples once per number and step.
_FEW_NUMBERS = 64
_STEPS, _STARTS = 200, 48
# Each start is tried on a sample, and briefly. Only the best goes on with all the examples.
_SAMPLE, _TRIAL_STEPS = 256, 50
_SPREAD = 0.8
_ELEMENTS_AT_ONCE = 1_000_000
# Noise leaves no exact fit to recognise, so the search also ends when this many starts agree.
_AGREEING, _SAME_LOSS, _EXACT = 8, 1e-3, 1e-10


class Polish:
    """Gauss-Newton for the squared error of a small semiring, and L-BFGS for anything else.

    parameters: those that may change, by name.
    reseed: puts the random generators in one state, since a line search needs a fixed objective.
    """

    def __init__(
        self,
        objective: Objective,
        parameters: Mapping[str, nn.Parameter],
        settings: Settings,
        batch_size: int,
        reseed: Callable[[], None],
    ) -> None:
        self.objective, self.parameters, self.reseed = objective, dict(parameters), reseed
        self.seed, semiring = settings.seed, objective.semiring
        self.chunk = batch_size if objective.has_networks else 8 * batch_size
        learns_semiring = not {*semiring.parameters()}.isdisjoint(parameters.values())
        few = sum(parameter.numel() for parameter in parameters.values()) <= _FEW_NUMBERS
        plain = not (objective.has_networks or semiring.soft_laws)
        self.by_residuals = plain and few and learns_semiring and objective.squared
        only_weights = plain and all(name.startswith("weights.") for name in parameters)
        if only_weights:  # each call costs as much for every parameter, so calls should be few
            self.chunk = max(self.chunk, _ELEMENTS_AT_ONCE // objective.example_size)
        self.starts = settings.starts or (_STARTS if self.by_residuals else 1)
        steps = _STEPS if self.by_residuals or only_weights or self.starts > 1 else 0
        self.steps = steps if settings.polish is None else settings.polish
        self.steps *= bool(parameters)
        self.ran_out = False  # whether the last fit stopped for lack of steps

    def __call__(self, first: Mapping[str, Tensor], on_start: Callable[[int], None]) -> float:
        """Lower the objective if that can be done, and return the mean loss.

        New starts are scattered around the parameters `first`. `on_start` gets each one's number.
        """
        sample: Sequence[int]
        everything = sample = range(len(self.objective))
        random = np.random.default_rng(self.seed % 2**64)
        if len(everything) > _SAMPLE:
            sample = sorted(random.choice(len(everything), _SAMPLE, replace=False).tolist())
        self._measure(sample)  # in training mode, this fixes the elements for the law loss
        # Code of the user's may accept only the type that it was written for.
        ours = self.objective.semiring.spec and not self.objective.has_networks
        with evaluation_mode(self.objective), np.errstate(all="ignore"):
            before, stopped = self._measure(everything, backward=True)[1], self._point()
            unused = {name for name, value in self.parameters.items() if value.grad is None}
            has_slope = [torch.full_like(x, n not in unused) for n, x in self.parameters.items()]
            self._used = np.flatnonzero(_vector(has_slope) + (before == math.inf))
            with _in_float64(self.objective) if ours else nullcontext():
                best = stopped
                if self.starts > 1:
                    best = self._search(self._starts(first, unused, random), sample, on_start)
                self._fit(best, everything, self.steps, tolerance=1e-12)
            if not self._measure(everything)[1] < before:
                self._move(stopped)
            self.objective.zero_grad()
            return self._measure(everything)[0]

    def _starts(
        self, first: Mapping[str, Tensor], unused: set[str], random: np.random.Generator
    ) -> list[np.ndarray]:
        """The current parameters, and then random ones."""
        # A random bias makes labels of a weight near 0 large, which leads to poor optima.
        moved = [
            torch.full_like(value, name not in unused and not name.endswith(".bias"))
            for name, value in self.parameters.items()
        ]
        centre = _vector([first[name] for name in self.parameters])
        noise = _SPREAD * _vector(moved) * random.normal(size=(self.starts - 1, len(centre)))
        return [self._point(), *(centre + noise)]

    def _search(
        self, starts: list[np.ndarray], sample: Sequence[int], on_start: Callable[[int], None]
    ) -> np.ndarray:
        """The best point that a brief fit reaches from any start."""
        exact = 0.0
        if self.objective.squared:
            parts = [self.objective.scores(part).targets for part in chunks(sample, self.chunk)]
            exact = _EXACT * torch.cat(parts).square().mean().item()
        best, lowest, agreeing = starts[0], math.inf, 0
        # Too few examples to settle the numbers have no rare fit to find, only slopes without end.
        is_open = len(sample) < len(self._used)
        for number, start in enumerate(starts, 1):
            on_start(number)
            self._fit(start, sample, min(self.steps, _TRIAL_STEPS), tolerance=1e-4)
            value = self._measure(sample)[1]
            if (
                math.isfinite(value)
                and math.isclose(value, lowest, rel_tol=_SAME_LOSS)
                or is_open
                and lowest < value < math.inf
            ):
                agreeing += 1
            elif value < lowest:
                best, lowest, agreeing = self._point(), value, 1
            if agreeing == _AGREEING or lowest <= exact:
                break
        return best

    def _fit(self, start: np.ndarray, indices: Sequence[int], steps: int, tolerance: float) -> None:
        """Move the parameters to the minimum near `start`."""
        from scipy.optimize import approx_fprime, least_squares, minimize

        def residuals(shift: np.ndarray) -> np.ndarray:
            self._move(start + shift)
            with torch.no_grad():
                scores = [self.objective.scores(part) for part in chunks(indices, self.chunk)]
            return _vector([part.predictions - part.targets for part in scores]) / scale**0.5

        def jacobian(shift: np.ndarray) -> np.ndarray:
            # By differences: the kernels have no forward mode, and the examples outnumber the rest.
            precision = max(torch.finfo(value.dtype).eps for value in self.parameters.values())

            def along(used: np.ndarray) -> np.ndarray:
                moved = shift.copy()
                moved[self._used] = used
                return residuals(moved)

            slopes = approx_fprime(shift[self._used], along, precision**0.5)
            slopes = slopes.reshape(-1, len(self._used))
            columns = np.zeros((len(slopes), len(shift)))
            columns[:, self._used] = slopes
            return columns

        def value_and_gradient(shift: np.ndarray) -> tuple[float, np.ndarray]:
            self._move(start + shift)
            value = self._measure(indices, backward=True)[1] / scale
            slopes = [0 * p if p.grad is None else p.grad for p in self.parameters.values()]
            gradient = _vector(slopes) / scale
            # A plateau above the first value makes the line search step back.
            return (value, gradient) if np.isfinite(value + gradient.sum()) else (2.0, 0 * shift)

        self._move(start)
        # The solvers' tolerances suit an objective near 1, and their first step a start at 0.
        scale, shift = abs(self._measure(indices)[1]), np.zeros_like(start)
        self.ran_out = False
        if 0 < scale < math.inf and self.by_residuals:
            with suppress(ValueError, Error):  # the start has run into an overflow
                limits = {"max_nfev": steps, "ftol": tolerance, "gtol": 1e-14}
                result = least_squares(residuals, shift, jacobian, **limits)
                shift, self.ran_out = result.x, result.status == 0
        elif 0 < scale < math.inf:
            limits = {"maxfun": steps, "ftol": tolerance, "gtol": 1e-10, "maxcor": 40}
            result = minimize(value_and_gradient, shift, (), "L-BFGS-B", True, options=limits)
            shift, self.ran_out = result.x, result.status == 1
        self._move(start + shift)

    def _measure(self, indices: Sequence[int], backward: bool = False) -> tuple[float, float]:
        """The mean loss, and that plus the law loss. Where there is no value, they are infinite."""
        self.reseed()
        self.objective.zero_grad()
        mean = total = 0.0
        try:
            for part in chunks(indices, self.chunk):
                with torch.set_grad_enabled(backward):
                    loss, whole = self.objective(part, len(indices))
                if whole.requires_grad:
                    whole.backward()
                mean, total = mean + loss.item(), total + whole.item()
        except Error:  # such as evidence that these parameters make impossible
            return math.inf, math.inf
        return mean, math.inf if math.isnan(total) else total

    def _point(self) -> np.ndarray:
        return _vector(list(self.parameters.values()))

    def _move(self, point: np.ndarray) -> None:
        parts = torch.from_numpy(point).split([p.numel() for p in self.parameters.values()])
        with torch.no_grad():
            for parameter, part in zip(self.parameters.values(), parts):
                parameter.copy_(part if parameter.dim() == 1 else part.view(parameter.shape))


def _vector(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([part.detach().cpu().numpy() for part in tensors], None, dtype=np.float64)


@contextmanager
def _in_float64(module: nn.Module) -> Iterator[None]:
    """Widen a module for a while. Its tensors may differ in type, and each gets its own back."""
    tensors = [*module.parameters(), *module.buffers()]
    types = {tensor: tensor.dtype for tensor in tensors if tensor.is_floating_point()}
    try:
        for tensor in types:
            tensor.grad, tensor.data = None, tensor.data.to(widest_dtype(tensor.device))
        yield
    finally:
        for tensor, dtype in types.items():
            tensor.grad, tensor.data = None, tensor.data.to(dtype)
