"""Training speed beside the bare network, DeepProbLog and DeepLog.

    python -m tests.benchmarks.training [sums] [goals] [peers] [trainer] [startup]
    python -m tests.benchmarks.training [semirings] [examples] [calls]

Times are CPU seconds on one thread, child processes included, except where marked as wall time.
Inputs are noise, since speed does not depend on them.
"""

import argparse
import gc
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from functools import partial

import torch
from torch import nn

from nsprolog import Model, Program
from nsprolog.model import Logits
from nsprolog.training import evaluate, train

BATCH = 32
SUMS = """
nn(net, [Img], D, [0,1,2,3,4,5,6,7,8,9]) :: digit(Img, D).
value([], V, V).
value([Img|Rest], Acc, V) :- digit(Img, D), Next is 10*Acc + D, value(Rest, Next, V).
total(As, Bs, S) :- value(As, 0, A), value(Bs, 0, B), S is A + B.
"""
SORTING = """
nn(net, [X, Y], Order, [keep, swap]) :: order(X, Y, Order).
insert(X, [], [X]).
insert(X, [Y|Ys], [X,Y|Ys]) :- order(X, Y, keep).
insert(X, [Y|Ys], [Y|Zs]) :- order(X, Y, swap), insert(X, Ys, Zs).
sorted([], []).
sorted([X|Xs], Zs) :- sorted(Xs, Ys), insert(X, Ys, Zs).
"""
FORMULAS = """
nn(net, [Img], D, [0,1,2,3,4,5,6,7,8,9]) :: digit(Img, D).
nn(signs, [Img], S, [plus,minus,times,over]) :: sign(Img, S).
fold([], Sum, Last, V) :- V is Sum + Last.
fold([S,Img|Rest], Sum, Last, V) :-
    sign(S, Op), digit(Img, D), step(Op, D, Sum, Last, Sum2, Last2), fold(Rest, Sum2, Last2, V).
step(plus, D, Sum, Last, Sum2, D) :- Sum2 is Sum + Last.
step(minus, D, Sum, Last, Sum2, Last2) :- Sum2 is Sum + Last, Last2 is 0 - D.
step(times, D, Sum, Last, Sum, Last2) :- Last2 is Last * D.
step(over, D, Sum, Last, Sum, Last2) :- D > 0, Last2 is Last / D.
formula([Img|Rest], Result) :- digit(Img, D), fold(Rest, 0, D, V), abs(V - Result) < 0.0001.
"""
DIGIT_SUM = """
nn(net, [X], D, [0,1,2,3,4,5,6,7,8,9]) :: digit(X, D).
total([], 0).
total([X|Xs], S) :- digit(X, D), total(Xs, R), S is D + R.
"""
FAMILIES = ["probability", "pnorm", "learned(pnorm)", "algebra(dim=4)", "flow", "deepset"]
RATINGS = """
t(_, U)::keen(U).  t(_, I)::good(I).  t(_)::noise.
likes(U, I) :- keen(U), good(I).
likes(_, _) :- noise.
"""


def lenet(classes=10):
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
        *(nn.Linear(84, classes), nn.Softmax(1)),
    )


class Comparison(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(20, 20), nn.ReLU(), nn.Linear(20, 2), nn.Softmax(1))

    def forward(self, x, y):
        return self.layers(nn.functional.one_hot(torch.stack([x, y], 1), 10).flatten(1).float())


def cpu():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(action):
    start = cpu()
    result = action()
    return cpu() - start, result


def stepper(modules, loss):
    optimizer = torch.optim.Adam(nn.ModuleList(modules).parameters(), lr=1e-3)

    def step(*batch):
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    return step


def sum_goal(digits, total):
    number = ",".join(["{}"] * digits)
    return f"total([{number}],[{number}],{total})"


def written(goal, rows):
    return goal.format(*[f"tensor(x({row}))" for row in rows])


def sums(digits, semiring, rounds):
    """Rates of the bare network, a layer and prepared goals, which take turns step by step."""
    names = [f"X{place}" for place in range(2 * digits)]
    images = torch.randn(len(names), BATCH, 1, 28, 28)
    totals = torch.randint(10**digits, (BATCH, 2)).sum(1)
    labels = torch.randint(10, (len(names) * BATCH,))
    bare, network = lenet(), lenet()
    start = cpu()
    model = Model(
        Program.from_string(SUMS), {"net": network}, semiring, {"x": images.flatten(0, 1)}
    )
    layer = model.layer(sum_goal(digits, "S").format(*names), names)
    nll = nn.functional.nll_loss
    steps = {"layer": stepper([model], lambda: nll(layer.log_prob(*images), totals))}
    steps["layer"]()
    first = cpu() - start
    steps["bare"] = stepper([bare], lambda: nll(bare(images.flatten(0, 1)).log(), labels))
    if digits < 3:
        rows = torch.arange(len(names) * BATCH).view(-1, BATCH).T.tolist()
        texts = [written(sum_goal(digits, t), row) for t, row in zip(totals.tolist(), rows)]
        goals = model.prepare(texts)
        steps["goals"] = stepper([model], lambda: -model.log_prob(goals).mean())
    seconds = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in random.sample(list(steps.items()), len(steps)):
            seconds[name].append(timed(step)[0])
    rates = {name: BATCH / statistics.median(times) for name, times in seconds.items()}
    shares = [f"{name} {rate:,.0f}/s ({rate / rates['bare']:.0%})" for name, rate in rates.items()]
    print(f"{digits}-digit sums, {semiring}: first step {first:.2f} s; " + ", ".join(shares))


def semiring_step(spec, data, totals):
    names = [f"X{place}" for place in range(len(data))]
    model = Model(Program.from_string(DIGIT_SUM), {"net": Logits(nn.Linear(16, 10))}, spec)
    layer, nll = model.layer(f"total([{','.join(names)}],S)", names), nn.functional.nll_loss
    return stepper([model], lambda: nll(layer.log_prob(*data), totals) + model.law_loss())


def semirings(digits, rounds=5, run=6):
    """A step in each family on a sum of digits, with a network so small that it hardly counts."""
    data, totals = torch.randn(digits, BATCH, 16), torch.randint(10, (digits, BATCH)).sum(0)
    steps = {spec: semiring_step(spec, data, totals) for spec in FAMILIES}
    seconds = {spec: [] for spec in steps}
    for _ in range(rounds):
        for spec, step in steps.items():
            seconds[spec] += [timed(step)[0] for _ in range(run)][1:]
    medians = {spec: statistics.median(times) for spec, times in seconds.items()}
    parts = [f"{k} {1e3 * t:.1f} ms ({t / medians[FAMILIES[0]]:.1f}x)" for k, t in medians.items()]
    print(f"a step on the sum of {digits} digits: {', '.join(parts)}")


def calls(title, text, networks, images, examples, open_goals):
    """Each call of a new model once, in the order in which they build on each other."""
    goals = [example if isinstance(example, str) else example[0] for example in examples]

    def new():
        return Model(Program.from_string(text), networks, tensors={"x": images})

    model = new()
    actions = {
        "prepare": lambda: model.prepare(goals),
        "log_prob": lambda: model.log_prob(goals).nan_to_num(0, 0, 0).mean().backward(),
        "distributions": torch.no_grad()(lambda: model.distributions(open_goals)),
        "16 best": lambda: model.best(open_goals[:16]),
        "16 solved": lambda: model.solve(goals[:16]),
        "evaluate": lambda: evaluate(model, examples),
        "train": lambda: train(new(), examples, epochs=2, progress=False),
    }
    parts = [f"{name} {timed(action)[0]:.2f} s" for name, action in actions.items()]
    print(f"{title}, {len(goals)} examples: {', '.join(parts)}")


def all_calls(rng):
    for digits, count in (2, 64), (30, 2000):
        rows = [range(start, start + digits) for start in range(count)]
        goal = f"total([{','.join(['{}'] * digits)}],"
        examples = [written(f"{goal}{rng.randrange(9 * digits)})", row) for row in rows]
        open_goals = [written(f"{goal}S)", row) for row in rows]
        networks, images = {"net": Logits(nn.Linear(16, 10))}, torch.randn(count + digits, 16)
        calls(f"sums of {digits} digits", DIGIT_SUM, networks, images, examples, open_goals)
    for users, count in (10, 64), (2000, 6000):
        goals = [f"likes(u{rng.randrange(users)},i{rng.randrange(users)})" for _ in range(count)]
        examples = [(goal, rng.random() < 0.7) for goal in goals]
        calls(f"ratings of {users} users", RATINGS, {}, None, examples, goals)


def trainer(passes, count=4096):
    """`train` on goals as text, all its preparation included, beside a loop over a layer."""
    text, make_networks, images, examples = sum_task(1, count, random.Random(0))
    texts = [written(*example) for example in examples]
    totals = torch.tensor([int(goal.rpartition(",")[2][:-1]) for goal in texts])

    def by_hand(model):
        layer, pairs = model.layer("total([A],[B],S)", ["A", "B"]), images.view(-1, 2, 1, 28, 28)
        nll = nn.functional.nll_loss
        step = stepper([model], lambda x, y: nll(layer.log_prob(*x.unbind(1)), y))
        for _ in range(passes):
            for batch in torch.randperm(count).split(BATCH):
                step(pairs[batch], totals[batch])

    runs = {
        "train": lambda model: train(model, texts, epochs=passes, progress=False),
        "loop": by_hand,
    }
    seconds = {name: [] for name in runs}
    for name in "train", "loop", "loop", "train", "train", "loop":
        model = Model(Program.from_string(text), make_networks(), tensors={"x": images})
        seconds[name].append(timed(partial(runs[name], model))[0])
    ours, theirs = map(statistics.median, seconds.values())
    print(f"{passes} epochs of {count} sums: train {ours:.2f} s, a loop by hand {theirs:.2f} s")


def sorting_task(length, count, rng):
    lists = [[rng.randrange(10) for _ in range(length)] for _ in range(count)]
    examples = [(f"sorted({items},{sorted(items)})", ()) for items in lists]
    return SORTING, lambda: {"net": Comparison()}, None, examples


def formula_task(length, count, rng):
    examples = []
    for number in range(count):
        total, last = 0, rng.randrange(10)
        for _ in range(length // 2):
            digit = rng.randrange(1, 10)
            steps = (total + last, digit), (total + last, -digit)
            total, last = rng.choice([*steps, (total, last * digit), (total, last / digit)])
        goal = f"formula([{','.join(['{}'] * length)}],{total + last:.6f})"
        examples.append((goal, range(number * length, (number + 1) * length)))
    images = torch.randn(count * length, 1, 28, 28)
    return FORMULAS, lambda: {"net": lenet(), "signs": lenet(4)}, images, examples


def published_tasks(count, rng):
    """DeepProbLog's own programs, unchanged."""
    from tests.deepproblog_peer import EXAMPLES

    _, _, images, formulas = formula_task(5, count, rng)
    formulas = [(goal.replace("formula", "expression"), rows) for goal, rows in formulas]
    text = (EXAMPLES / "HWF/model.pl").read_text()
    tasks = {
        "HWF of length 5": (text, lambda: {"net1": lenet(), "net2": lenet(4)}, images, formulas)
    }
    sorts = [
        (goal.replace("sorted", "forth_sort"), ()) for goal, _ in sorting_task(6, count, rng)[3]
    ]
    for name in "compare", "quicksort":
        text = (EXAMPLES / f"Forth/Sort/{name}.pl").read_text()
        tasks[f"Forth {name} of length 6"] = text, lambda: {"swap_net": Comparison()}, None, sorts
    return tasks


def sum_task(digits, count, rng):
    size = 2 * digits
    totals = [rng.randrange(10**digits) + rng.randrange(10**digits) for _ in range(count)]
    examples = [
        (sum_goal(digits, t), range(n * size, (n + 1) * size)) for n, t in enumerate(totals)
    ]
    return SUMS, lambda: {"net": lenet()}, torch.randn(count * size, 1, 28, 28), examples


def epochs(prepare, networks, probabilities, later):
    """Seconds for a first epoch, which includes `prepare`, and for each later one."""
    preparing, goals = timed(prepare)
    step = stepper(networks.values(), lambda batch: -probabilities(batch).log().mean())

    def epoch():
        random.shuffle(goals)
        for start in range(0, len(goals), BATCH):
            step(goals[start : start + BATCH])

    return preparing + timed(epoch)[0], statistics.median(timed(epoch)[0] for _ in range(later))


def own_goals(title, task, with_peer):
    text, make_networks, images, examples = task
    networks = make_networks()
    model = Model(Program.from_string(text), networks, tensors={"x": images})
    texts = [written(*example) for example in examples]
    ours = epochs(lambda: model.prepare(texts), networks, model, later=5)
    count = len(examples)
    print(f"{title}, {count} examples: first epoch {ours[0]:.2f} s, later {ours[1]:.3f} s")
    if with_peer:
        from tests.deepproblog_peer import Peer

        peer = Peer(text, networks, images)
        queries = [peer.query(*example) for example in examples]
        theirs = epochs(lambda: list(queries), networks, peer.probabilities, later=1)
        with torch.no_grad():
            torch.testing.assert_close(
                model(texts[:8]), peer.probabilities(queries[:8]), rtol=1e-3, atol=1e-6
            )
        first, later = (f"{t:.2f} s ({t / o:.0f}x)" for t, o in zip(theirs, ours))
        print(f"    DeepProbLog, same answers: first epoch {first}, later {later}")


def startup():
    """Wall time to prepare distinct goals: on one core, on all, and from the disk cache."""
    text, make_networks, images, examples = formula_task(5, 256, random.Random(0))
    texts = [written(*example) for example in examples]
    cores = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        runs = ("1 core", {min(cores)}, None), (f"{len(cores)} cores", cores, folder)
        for name, allowed, cache in (*runs, ("cached", cores, folder)):
            os.sched_setaffinity(0, allowed)
            model = Model(
                Program.from_string(text), make_networks(), None, {"x": images}, cache=cache
            )
            start = time.perf_counter()
            model.prepare(texts)
            print(f"preparing 256 formulas, {name}: {time.perf_counter() - start:.2f} s wall")


def deeplog(command):
    for digits, steps in (1, 100), (2, 100), (3, 20):
        arguments = [*shlex.split(command), str(digits), str(steps)]
        output = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
        print(f"{digits}-digit sums, DeepLog: {json.loads(output)}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "parts",
        nargs="*",
        help="sums, goals, peers (goals with DeepProbLog), trainer, startup, "
        "semirings, examples (DeepProbLog's programs), calls",
    )
    parser.add_argument("--deeplog", help="a command that takes DIGITS STEPS and prints JSON")
    parser.add_argument("--only", default="", help="of the goals, those with this in their title")
    parser.add_argument("--count", type=int, default=256, help="the number of examples")
    parser.add_argument("--peer", action="store_true", help="the examples in DeepProbLog too")
    options = parser.parse_args(arguments)
    parts = options.parts or [
        "sums",
        "peers",
        "examples",
        "semirings",
        "calls",
        "trainer",
        "startup",
    ]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warm = Model(Program.from_string("t(_)::a. t(_)::b. q :- a. q :- b."))
    stepper([warm], lambda: warm.log_prob(["q"]).sum())()  # imports and kernels count for no one
    if "sums" in parts:
        for digits, rounds in (1, 300), (2, 200):
            sums(digits, "probability", rounds)
            sums(digits, "pnorm", rounds)
        sums(3, "probability", 100)
        sums(4, "probability", 50)
    if "goals" in parts or "peers" in parts:
        rng, with_peer = random.Random(0), "peers" in parts
        tasks = {
            "1-digit sums": sum_task(1, 512, rng),
            "sorting 4 digits": sorting_task(4, 256, rng),
            "sorting 6 digits": sorting_task(6, 8, rng),
            "formulas of length 5": formula_task(5, 4, rng),  # the peer is slow
        }
        for title, task in tasks.items():
            if options.only in title:
                own_goals(title, task, with_peer)
                gc.collect()
    if "examples" in parts:
        rng = random.Random(0)
        tasks = {"formulas of length 5": formula_task(5, options.count, rng)}
        for title, task in (tasks | published_tasks(options.count, rng)).items():
            if options.only in title:
                own_goals(title, task, options.peer)
    if "semirings" in parts:
        for digits in 2, 15:
            semirings(digits)
    if "calls" in parts:
        all_calls(random.Random(0))
    if "trainer" in parts:
        trainer(3)
        trainer(5)
    if "startup" in parts:
        startup()
    if options.deeplog:
        deeplog(options.deeplog)


if __name__ == "__main__":
    main()
