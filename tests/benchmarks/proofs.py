"""The speed of sums over proofs under the tabled grounder.

    python -m tests.benchmarks.proofs [routes] [grammar]

Times are CPU seconds on one thread, and a step is the median of 20.
"""

import argparse
import itertools
import statistics

import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from torch import nn

from nsprolog import Model, Program
from tests.benchmarks.training import BATCH, stepper, timed

ROUTES = """
nn(net, [Tile]) :: pay(Tile).
tile(Map, A) :- tensor_index(Map, A, Tile), pay(Tile).
reach(Map, 0) :- tile(Map, 0).
reach(Map, B) :- reach(Map, A), next(A, B), tile(Map, B).
"""
GRAMMAR = """
nn(digits, [X], D, [0,1,2,3,4,5,6,7,8,9]) :: digit(X, D).
nn(signs, [X], S, [plus,minus,times]) :: sign(X, S).
number(N) --> [X], {digit(X, N)}.
operator(S) --> [X], {sign(X, S)}.
t(_)::term(N) --> number(N).
t(_)::term(N) --> term(A), operator(times), number(B), {N is A * B}.
t(_)::sum(N) --> term(N).
t(_)::sum(N) --> sum(A), operator(plus), term(B), {N is A + B}.
t(_)::sum(N) --> sum(A), operator(minus), term(B), {N is A - B}.
"""


def step_seconds(model, loss):
    step = stepper([model], loss)
    step()  # which may compile a kernel
    return statistics.median(timed(step)[0] for _ in range(20))


def routes(side=30):
    """The cheapest route across a grid with 8 neighbours, whose costs come from a network."""
    cells = list(itertools.product(range(side), repeat=2))
    pairs = [
        (a, b)
        for (a, here), (b, there) in itertools.permutations(enumerate(cells), 2)
        if max(abs(here[0] - there[0]), abs(here[1] - there[1])) == 1
    ]
    network, maps = nn.Sequential(nn.Linear(8, 1), nn.Softplus()), torch.randn(BATCH, side**2, 8)

    def build():
        program = Program.from_string(ROUTES + "".join(f"next({a}, {b}).\n" for a, b in pairs))
        model = Model(program, {"net": network}, "tropical", semantics="proofs")
        return model, model.layer(f"reach(Map, {side**2 - 1})", ["Map"])

    building, (model, layer) = timed(build)
    seconds = step_seconds(model, lambda: layer(maps).mean())
    starts, ends = torch.tensor(pairs).T.numpy()
    with torch.no_grad():
        wanted = [
            costs[0] + dijkstra(sparse.csr_matrix((costs[ends], (starts, ends))), indices=0)[-1]
            for costs in network(maps)[..., 0].double().numpy()
        ]
        error = (layer(maps)[:, 0] / torch.tensor(wanted) - 1).abs().max()
    print(f"{side}x{side} routes: built in {building:.2f} s, a step of {BATCH} in", end=" ")
    print(f"{seconds * 1e3:.0f} ms, within {error:.0e} of Dijkstra's")


def grammar(lengths=(3, 5, 7)):
    """A grammar over symbols that networks read, trained on the values of formulas."""
    for length in lengths:
        sizes = {"digits": 10, "signs": 3}
        networks = {
            name: nn.Sequential(nn.Linear(8, n), nn.Softmax(1)) for name, n in sizes.items()
        }
        model = Model(Program.from_string(GRAMMAR), networks, semantics="proofs")
        names, symbols = [f"X{at}" for at in range(length)], torch.randn(length, BATCH, 8)
        goal = f"sum(N, [{','.join(names)}], [])"
        building, layer = timed(lambda: model.layer(goal, names))  # noqa: B023 - called at once
        seconds = step_seconds(model, lambda: -layer.log_prob(*symbols)[:, 9].mean())  # noqa: B023
        print(f"formulas of {length} symbols, {len(layer.answers)} values: built in", end=" ")
        print(f"{building:.2f} s, a step of {BATCH} in {seconds * 1e3:.0f} ms")


def main(options=None):
    parts = {"routes": routes, "grammar": grammar}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name in parser.parse_args(options).parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
