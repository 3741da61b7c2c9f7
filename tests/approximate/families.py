"""Small programs of the kinds that mislead samplers, each with answers from a derivation.

A family takes a seed, and gives a program's text and the probability of each of its queries.
"""

import itertools
import math
import random


def two_explanations(seed):
    """One very rare fault explains the alarm, and so do eight unlikely ones together."""
    rng = random.Random(seed)
    small = [round(rng.uniform(0.05, 0.15), 3) for _ in range(8)]
    together = math.prod(small)
    single = float(f"{together * rng.uniform(0.3, 3):.3e}")
    text = "".join(f"{p}::small({i}).\n" for i, p in enumerate(small)) + f"{single}::single.\n"
    text += f"alarm :- single.\nalarm :- {', '.join(f'small({i})' for i in range(8))}.\n"
    alarm = single + together - single * together
    first = (together + (small[0] - together) * single) / alarm
    text += "evidence(alarm).\nquery(single).\nquery(small(0)).\n"
    return text, {"single": single / alarm, "small(0)": first}


def permutation(seed, size=7):
    """Evidence that is a hard constraint: no two of the many-valued choices are the same."""
    rng = random.Random(seed)
    rows = [[rng.randint(1, 12) / 100 for _ in range(size)] for _ in range(size)]
    text = "".join(
        "; ".join(f"{p}::at({i},{j})" for j, p in enumerate(row)) + ".\n"
        for i, row in enumerate(rows)
    )
    text += "clash :- at(I,X), at(J,X), I < J.\nplaced(I) :- at(I,_).\n"
    text += f"clash :- between(0,{size - 1},I), \\+placed(I).\n"
    firsts = [0.0] * size
    for places in itertools.permutations(range(size)):
        firsts[places[0]] += math.prod(row[j] for row, j in zip(rows, places))
    text += "evidence(clash,false).\nquery(at(0,_)).\n"
    return text, {f"at(0,{j})": weight / sum(firsts) for j, weight in enumerate(firsts)}


def parities(seed, size=14, checks=10):
    """Decoding: the parities of some triples of bits are observed, so no single bit can change."""
    rng = random.Random(seed)
    chances = [round(rng.uniform(0.2, 0.5), 2) for _ in range(size)]
    sent = [rng.random() < p for p in chances]
    triples = [rng.sample(range(size), 3) for _ in range(checks)]
    text = "".join(f"{p}::bit({i}).\n" for i, p in enumerate(chances))
    text += "odd([I|T]) :- bit(I), \\+odd(T).\nodd([I|T]) :- \\+bit(I), odd(T).\n"

    def odd(bits):
        return [sum(bits[i] for i in triple) % 2 == 1 for triple in triples]

    text += "".join(f"evidence(odd({t}),{str(o).lower()}).\n" for t, o in zip(triples, odd(sent)))
    fitting = (w for w in itertools.product((False, True), repeat=size) if odd(w) == odd(sent))
    weights = {w: math.prod(p if b else 1 - p for p, b in zip(chances, w)) for w in fitting}
    total = sum(weights.values())
    marginals = {f"bit({i})": sum(p for w, p in weights.items() if w[i]) / total for i in range(4)}
    return text + "".join(f"query({atom}).\n" for atom in marginals), marginals


def hidden_chain(seed, length=30):
    """A hidden Markov model, all of whose outputs are observed."""
    rng = random.Random(seed)
    seen = [rng.random() < 0.5 for _ in range(length)]
    text = "0.5::up(0).\n0.8::up(T) :- T > 0, S is T-1, up(S).\n"
    text += (
        "0.3::up(T) :- T > 0, S is T-1, \\+up(S).\n0.9::on(T) :- up(T).\n0.2::on(T) :- \\+up(T).\n"
    )
    text += "".join(f"evidence(on({t}),{str(on).lower()}).\n" for t, on in enumerate(seen))

    def likelihood(forced):
        up = down = 0.5
        for time, on in enumerate(seen):
            if time:
                up, down = 0.8 * up + 0.3 * down, 0.2 * up + 0.7 * down
            up, down = up * (0.9 if on else 0.1), down * (0.2 if on else 0.8) * (time != forced)
        return up + down

    marginals = {f"up({t})": likelihood(t) / likelihood(None) for t in (0, length // 2, length - 1)}
    return text + "".join(f"query({atom}).\n" for atom in marginals), marginals


def majority(seed, size=30, least=15):
    """A rare query with very many proofs: half of some unlikely faults occur."""
    rng = random.Random(seed)
    chances = [round(rng.uniform(0.02, 0.15), 3) for _ in range(size)]
    text = "".join(f"{p}::fault({i + 1}).\n" for i, p in enumerate(chances))
    text += "some(_,0).\nsome(N,K) :- K > 0, N >= K, M is N-1, "
    text += "(some(M,K) ; fault(N), J is K-1, some(M,J)).\n"
    counts = [1.0]
    for p in chances:
        counts = [a * (1 - p) + b * p for a, b in zip([*counts, 0], [0, *counts])]
    return text + f"query(some({size},{least})).\n", {f"some({size},{least})": sum(counts[least:])}


def needle(seed, layers=6, width=6, scale=1):
    """A rare query with one short proof, which is worth about as much as 46,656 long ones."""
    weak = float(f"{random.Random(seed).uniform(0.002, 0.01) * scale:.2e}")
    long = (1 - (1 - weak) ** width) ** layers
    short = float(f"{long:.3e}")
    text = (
        f"{weak:.2e}::link(L,I) :- between(1,{layers},L), between(1,{width},I).\n{short}::direct.\n"
    )
    text += "past(0).\npast(L) :- L > 0, link(L,_), K is L-1, past(K).\n"
    return text + f"q :- direct ; past({layers}).\nquery(q).\n", {"q": short + long - short * long}


def crowded(seed):
    """As `needle`, among so many long proofs that no population keeps the short one."""
    return needle(seed, 5, 20, 0.001)


def common_cause(seed, alarms=12, faults=15):
    """Each alarm has many faults of its own, and one very rare cause sets them all off."""
    rng = random.Random(seed)
    weak = round(rng.uniform(0.001, 0.004), 4)
    one = 1 - (1 - weak) ** faults
    cause = float(f"{one**alarms * rng.uniform(0.3, 3):.3e}")
    text = f"{weak}::fault(I,J) :- between(1,{faults},J).\n{cause}::cause.\n"
    text += "alarm(I) :- cause ; fault(I,_).\nfirst :- fault(0,_).\nquery(first).\n"
    text += "".join(f"evidence(alarm({i})).\n" for i in range(alarms))
    apart = (1 - cause) * one**alarms
    return text, {"first": (cause * one + apart) / (cause + apart)}


def detour(seed, layers=10, width=6):
    """A path through complete layers of weak edges, or along one chain of stronger ones."""
    weak = round(random.Random(seed).uniform(0.0005, 0.002), 5)
    text = f"{weak}::edge(n(K,I),n(L,J)) :- between(1,{layers},L), K is L-1, at(I), at(J).\n"
    text += f"at(I) :- between(1,{width},I).\n"
    reached = [0] * width + [1]  # by the number of a layer's nodes
    for _ in range(layers):
        misses = [(1 - weak) ** k for k in range(width + 1)]
        reached = [
            math.comb(width, j)
            * sum(p * (1 - miss) ** j * miss ** (width - j) for p, miss in zip(reached, misses))
            for j in range(width + 1)
        ]
    long = sum(reached[1:])
    step = float(f"{long ** (1 / 12):.3e}")
    chain = ["n(0,1)", *range(11), f"n({layers},1)"]
    text += "".join(f"{step}::edge({a},{b}).\n" for a, b in itertools.pairwise(chain))
    text += f"reach(n(0,_)).\nreach(Y) :- edge(X,Y), reach(X).\nq :- at(I), reach(n({layers},I)).\n"
    return text + "query(q).\n", {"q": long + step**12 - long * step**12}


FAMILIES = {
    family.__name__: family
    for family in (two_explanations, permutation, parities, hidden_chain, majority, needle)
}
# In these, the stages lead away from an explanation.
LOSING = {family.__name__: family for family in (crowded, common_cause, detour)}
