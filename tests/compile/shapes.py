"""Formulas with the shapes of real programs, too large to enumerate."""

import itertools

from tests.compile.worlds import Case


def reachability(links, sources, rng):
    """An atom for each place, which holds where it can be reached. A link is one coin for each
    of its (start, end) pairs."""
    case = Case()
    places = sorted({place for link in links for pair in link for place in pair})
    reached = {place: case.formula.add_node([]) for place in places}
    for link in rng.sample(links, len(links)):
        coin = case.coin()
        for start, end in link:
            case.formula.nodes[reached[end]].append((coin, reached[start]))
    for place in sources:
        case.formula.nodes[reached[place]].append((case.coin(),))
    case.answers = list(reached.values())
    return case


def grid(size, rng):
    cells = itertools.product(range(size), repeat=2)
    steps = [((i, j), end) for i, j in cells for end in ((i + 1, j), (i, j + 1)) if max(end) < size]
    case = reachability([[step] for step in steps], [(0, 0)], rng)
    case.answers = case.answers[-1:]
    return case


def friends(size, rng):
    pairs = [(i, j) for i in range(1, size) for j in rng.sample(range(max(0, i - 4), i), min(i, 2))]
    links = [[pair[::way]] for pair in pairs for way in (1, -1)]
    case = reachability(links, range(size), rng)
    case.evidence = case.answers[:1]
    return case


def roads(size, rng):
    pairs = [(i, j) for i in range(1, size) for j in rng.sample(range(max(0, i - 4), i), min(i, 2))]
    return reachability([[pair, pair[::-1]] for pair in pairs], [0], rng)


def hidden_markov(size, rng):
    case = Case()
    now = case.choice(3, none=False)
    for _ in range(size):
        seen = case.formula.define([(state, case.coin()) for state in now])
        case.evidence.append(seen * rng.choice([1, -1]))
        moves = [case.choice(3, none=False) for _ in now]
        now = [case.formula.define(list(zip(now, into))) for into in zip(*moves)]
    case.answers = now
    return case


def bayesian(size, rng):
    case = Case()
    for _ in range(size):
        parents = rng.sample(case.answers[-6:], min(len(case.answers), 2))
        rows = itertools.product(*[(parent, -parent) for parent in parents])
        case.answers.append(case.formula.define([(*row, case.coin()) for row in rows]))
    case.evidence = [case.answers.pop()]
    return case


def tally(size):
    """An atom for each number of coins that come up."""
    case = Case()
    counts = [1]
    for _ in range(size):
        coin = case.coin()
        stay, move = [[(x, -coin)] for x in counts], [[(x, coin)] for x in counts]
        counts = [case.formula.define(a + b) for a, b in zip([*stay, []], [[], *move])]
    case.answers = counts
    return case


def sums(size):
    """An atom for each sum of two numbers with `size` uncertain digits."""
    case = Case()
    numbers = []
    for _ in range(2):
        values = [1]
        for _ in range(size):
            digits = case.choice(10, none=False)
            values = [case.formula.define([(value, digit)]) for value in values for digit in digits]
        numbers.append(values)
    bodies = [[] for _ in range(2 * 10**size - 1)]
    for (x, left), (y, right) in itertools.product(*map(enumerate, numbers)):
        bodies[x + y].append((left, right))
    case.answers = list(map(case.formula.define, bodies))
    return case


def carries(size):
    """Whether two numbers with `size` uncertain digits add up to a third."""
    case = Case()
    carry = [1, -1]
    for _ in range(size):
        a, b, total = (case.choice(10, none=False) for _ in range(3))
        bodies = [[], []]
        for c, x, y in itertools.product(range(2), range(10), range(10)):
            bodies[(c + x + y) // 10].append((carry[c], a[x], b[y], total[(c + x + y) % 10]))
        carry = list(map(case.formula.define, bodies))
    case.answers = carry[:1]
    return case


def chain(size):
    case = Case()
    case.answers = [case.coin()]
    for _ in range(size - 1):
        case.answers.append(case.formula.define([(case.coin(), case.answers[-1])]))
    return case
