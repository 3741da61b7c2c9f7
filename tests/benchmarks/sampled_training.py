"""Training through samples: the time of an example, and gradients beside the exact ones.

The programs are written as a user first would. Each choice reads its logits straight from a row of
the input, so that only the reasoning is timed.
"""

import time
from functools import reduce
from itertools import combinations
from unittest import mock

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nsprolog import Model, Program
from nsprolog.errors import TooHard
from nsprolog.inference import approximate
from nsprolog.model import Logits
from tests.benchmarks.training import FORMULAS, written

BATCH = 32


def differing(count, values, are_peers, solution):
    """No two peers have the same value."""
    peers = " ".join(f"peer({a},{b})." for a, b in combinations(range(count), 2) if are_peers(a, b))
    text = f"""nn(net,[V],D,{list(range(values))})::digit(V,D). {peers}
        cell(G,I,D) :- tensor_index(G,I,V), digit(V,D).
        clash(G) :- peer(I,J), cell(G,I,D), cell(G,J,D). goal(G) :- \\+clash(G)."""
    return text, torch.eye(values)[[solution(at) for at in range(count)]]


def sudoku(box):
    side = box * box

    def units(at):
        return at // side, at % side, (at // side // box, at % side // box)

    def are_peers(a, b):
        return any(one == other for one, other in zip(units(a), units(b)))

    return differing(
        side**2, side, are_peers, lambda at: (at + at // side * box + at // side // box) % side
    )


def colouring(width, length):
    def are_peers(a, b):
        return b - a == width or (b - a == 1 and b % width)

    return differing(width * length, 3, are_peers, lambda at: (at % width + at // width) % 3)


def dashes_of(side):
    nodes = range(side * side)
    edges = [(a, a + step) for a in nodes for step in (1, side) if a + step in nodes]
    return [(a, b) for a, b in edges if b - a == side or b % side]


def pathfinder(side, has_dots):
    """Dashes on a grid join two of its dots, or else its corners."""
    nodes, edges = range(side * side), dashes_of(side)
    text = " ".join(f"adj({k},{a},{b})." for k, (a, b) in enumerate(edges))
    text += f""" nn(net,[V])::on(V).
        dash(I,A,B) :- adj(K,A,B), tensor_index(I,K,V), on(V).
        dot(I,A) :- between(0,{nodes[-1]},A), K is A+{len(edges)}, tensor_index(I,K,V), on(V).
        link(I,A,B) :- dash(I,A,B) ; dash(I,B,A).
        path(I,A,B) :- link(I,A,B). path(I,A,C) :- path(I,A,B), link(I,B,C)."""
    dots = "dot(I,A), path(I,A,B), dot(I,B), A \\= B"
    text += f" goal(I) :- {dots if has_dots else f'path(I,0,{nodes[-1]})'}."
    shown = torch.rand(len(edges) + len(nodes), 1, generator=torch.Generator().manual_seed(0)) < 0.7
    return text, (shown.float() - 0.5) * 4 / 3


def layer_of(text, method):
    model = Model(Program.from_string(text), {"net": Logits(torch.nn.Identity())}, method=method)
    with mock.patch.object(approximate, "compile_question", side_effect=TooHard("")):
        return model.layer("goal(G)", "G")


def phases(truth):
    """Logits as at the start of training, and near its end."""
    noise = torch.randn(BATCH, *truth.shape, generator=torch.Generator().manual_seed(0))
    return {"start": 0.3 * noise, "end": 6 * truth + 1.5 * noise}.items()


def gradients(layer, logits):
    logits = logits.clone().requires_grad_()
    return torch.autograd.grad(layer.log_prob(logits).sum(), logits)[0].flatten(1).double()


def steps(_options):
    for name, (text, truth) in {
        "Sudoku 9x9": sudoku(3),
        "Pathfinder 6x6": pathfinder(6, True),
    }.items():
        layer = layer_of(text, "approximate")
        for phase, logits in phases(truth):
            gradients(layer, logits)
            started = time.process_time()
            gradients(layer, logits)
            seconds = (time.process_time() - started) / BATCH
            print(f"{name}, {phase}: {seconds * 1e3:.1f} ms an example")


def cosines(_options):
    tasks = {
        "corners 6x6": pathfinder(6, False),
        "dots 3x3": pathfinder(3, True),
        "Sudoku 4x4": sudoku(2),
        "colouring 5x12": colouring(5, 12),
    }
    for name, (text, truth) in tasks.items():
        layers = layer_of(text, "exact"), layer_of(text, "approximate")
        for phase, logits in phases(truth):
            exact, sampled = (gradients(layer, logits) for layer in layers)
            found = (exact * sampled).sum(1) / exact.norm(dim=1) / sampled.norm(dim=1)
            print(f"{name}, {phase}: mean cosine {found.mean():.3f}, least {found.min():.3f}")


def learn(name, parameters, batch, steps, rate):
    """Print the loss and the accuracy on fresh batches, which `batch` scores."""
    optimiser, started, recent = torch.optim.Adam(parameters, rate), time.process_time(), []
    for step in range(1, steps + 1):
        loss, accuracy = batch()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        recent.append([loss.item(), float(accuracy)])
        if step % (steps // 5) == 0:
            loss, accuracy = torch.tensor(recent).mean(0).tolist()
            seconds, recent = time.process_time() - started, []
            print(f"{name}, step {step}: loss {loss:.2f}, {accuracy:.0%} right, {seconds:.0f} s")


def chains(_options, length=10, count=6):
    """Relations and their one table of compositions, from the results of long chains alone."""
    heads = ";".join(f"t(_,A,B)::comp(A,B,{c})" for c in range(count))
    text = f"""r(R) :- between(0,{count - 1},R). nn(net,[X],R,{list(range(count))})::rel(X,R).
        {heads} :- r(A), r(B).
        kin([X],R) :- rel(X,R). kin([X,Y|T],C) :- kin([Y|T],B), rel(X,A), comp(A,B,C)."""
    names = [f"X{at}" for at in range(length)]
    for seed in range(3):
        torch.manual_seed(seed)
        table, looks = torch.randint(count, (count, count)), torch.randn(count, 16)
        networks = {"net": Logits(torch.nn.Linear(16, count))}
        model = Model(Program.from_string(text), networks, method="approximate")
        layer = model.layer(f"kin([{','.join(names)}],R)", names)

        def batch(layer=layer, table=table, looks=looks):
            relations = torch.randint(count, (length, BATCH))
            results = reduce(lambda rest, first: table[first, rest], relations.flip(0))
            logs = layer.log_prob(*looks[relations] + 0.3 * torch.randn(length, BATCH, 16))
            return -logs[range(BATCH), results].mean(), (logs.argmax(1) == results).float().mean()

        learn(f"seed {seed}", model.parameters(), batch, 250, 0.05)


def paths(_options, side=6):
    """What dots and dashes look like, from whether a picture's two dots are joined."""
    edges, count = torch.tensor(dashes_of(side)), side * side

    def picture():
        dashes, dots = torch.rand(len(edges)) < 0.53, torch.randperm(count) < 2
        graph = coo_array((torch.ones(dashes.sum()), tuple(edges[dashes].T)), (count, count))
        first, second = connected_components(graph, directed=False)[1][dots]
        return torch.cat([dashes, dots]).long(), torch.tensor(float(first == second))

    for seed in range(3):
        torch.manual_seed(seed)
        looks, networks = torch.randn(2, 8), {"net": Logits(torch.nn.Linear(8, 1))}
        model = Model(
            Program.from_string(pathfinder(side, True)[0]), networks, method="approximate"
        )

        def batch(layer=model.layer("goal(G)", "G"), looks=looks):  # noqa: B008
            parts, joined = map(torch.stack, zip(*(picture() for _ in range(BATCH))))
            found = layer(looks[parts] + 0.3 * torch.randn(*parts.shape, 8))[:, 0]
            loss = torch.nn.functional.binary_cross_entropy(found.clamp(1e-6, 1 - 1e-6), joined)
            return loss, ((found > 0.5) == joined).float().mean()

        learn(f"seed {seed}", model.parameters(), batch, 200, 0.05)


def formulas(_options, length=7, count=256):
    """What symbols look like, from results within a tolerance. The digits are scored."""
    for seed in range(3):
        torch.manual_seed(seed)
        symbols = torch.randint(1, 10, (count, length))
        symbols[:, 1::2] = torch.randint(10, 14, (count, length // 2))
        images = torch.randn(14, 16)[symbols] + 0.3 * torch.randn(count, length, 16)
        digits, signs = torch.nn.Linear(16, 10), torch.nn.Linear(16, 4)
        networks, tensors = (
            {"net": Logits(digits), "signs": Logits(signs)},
            {"x": images.flatten(0, 1)},
        )
        model = Model(Program.from_string(FORMULAS), networks, None, tensors, method="approximate")
        texts = ["".join("0123456789+-*/"[at] for at in row) for row in symbols.tolist()]
        goal, started = f"formula([{','.join(['{}'] * length)}],%.6f)", time.process_time()
        rows = torch.arange(count * length).view(count, length).tolist()
        goals = model.prepare([written(goal % eval(text), row) for text, row in zip(texts, rows)])
        print(f"seed {seed}: prepared in {time.process_time() - started:.0f} s")

        def batch(model=model, goals=goals, read=digits, images=images, symbols=symbols):
            loss = -model.log_prob([goals[at] for at in torch.randperm(count)[:BATCH]]).mean()
            return loss, (read(images).argmax(-1) == symbols)[:, ::2].float().mean()

        learn(f"seed {seed}", model.parameters(), batch, 100, 0.03)
