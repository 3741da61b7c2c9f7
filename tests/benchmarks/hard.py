"""Seeded programs that are too hard for exact inference at the sizes in `SIZES`.

reach: a path in a random directed graph with four edges to a node.
grid: corner to corner in an undirected grid.
smokers: influence among four friends each, with a quarter of the people observed.
qmr: noisy-or diagnosis, with 0.4 positive and 0.2 negative findings to a disease.
rare: a reliable torus fails to connect two far nodes.
rarepath: `reach` with weak edges.
"""

import random

SIZES = {"reach": 200, "grid": 16, "smokers": 200, "qmr": 100, "rare": 16, "rarepath": 200}


def digraph(n, r):
    edges = set()
    order = list(range(n))
    r.shuffle(order)
    edges.update(zip(order, order[1:] + order[:1]))
    while len(edges) < 4 * n:
        a, b = r.randrange(n), r.randrange(n)
        if a != b:
            edges.add((a, b))
    far, seen = [0], {0}
    for a in far:
        for x, b in sorted(edges):
            if x == a and b not in seen:
                seen.add(b)
                far.append(b)
    return sorted(edges), far[-1]


def reach(n, r, low=0.2, high=0.7):
    edges, target = digraph(n, r)
    for a, b in edges:
        yield f"{r.uniform(low, high):.4f}::edge({a},{b})."
    yield "reach(0).\nreach(Y) :- edge(X,Y), reach(X)."
    yield f"query(reach({target}))."


def rarepath(n, r):
    return reach(n, r, 0.005, 0.04)


LINKS = "reach(0).\nreach(Y) :- edge(X,Y), reach(X).\nreach(Y) :- edge(Y,X), reach(X)."


def grid(n, r):
    for i in range(n):
        for j in range(n):
            if j + 1 < n:
                yield f"{r.uniform(0.4, 0.8):.4f}::edge({i * n + j},{i * n + j + 1})."
            if i + 1 < n:
                yield f"{r.uniform(0.4, 0.8):.4f}::edge({i * n + j},{i * n + j + n})."
    yield LINKS
    yield f"query(reach({n * n - 1}))."


def rare(n, r):
    for i in range(n):
        for j in range(n):
            for b in (i * n + (j + 1) % n, (i + 1) % n * n + j):
                yield f"{1 - r.uniform(0.002, 0.008):.5f}::edge({i * n + j},{b})."
    yield LINKS
    yield f"cut :- \\+ reach({n // 2 * n + n // 2}).\nquery(cut)."


def smokers(n, r):
    friends = {a: r.sample([b for b in range(n) if b != a], 4) for a in range(n)}
    stress = {a: round(r.uniform(0.05, 0.25), 3) for a in range(n)}
    for a in range(n):
        yield f"{stress[a]}::stress({a})."
        for b in friends[a]:
            yield f"0.2::influences({b},{a})."
    yield "smokes(X) :- stress(X).\nsmokes(X) :- influences(Y,X), smokes(Y)."
    yield "0.6::asthma(X) :- smokes(X)."
    yield f"0.05::asthma(X) :- between(0,{n - 1},X)."
    live = [(b, a) for a in range(n) for b in friends[a] if r.random() < 0.2]
    smoking = {a for a in range(n) if r.random() < stress[a]}
    while new := {a for b, a in live if b in smoking} - smoking:
        smoking |= new
    for a in r.sample(range(n), n // 4):
        ill = (a in smoking and r.random() < 0.6) or r.random() < 0.05
        yield f"evidence(asthma({a}),{str(ill).lower()})."
    for a in range(min(n, 10)):
        yield f"query(smokes({a}))."


def qmr(n, r):
    for d in range(n):
        yield f"{r.uniform(0.005, 0.05):.4f}::disease({d})."
    ill = set(r.sample(range(n), max(2, n // 20)))
    wanted, f = {True: 2 * n // 5, False: n // 5}, 0
    while any(wanted.values()):
        parents = {d: round(r.uniform(0.2, 0.9), 3) for d in r.sample(range(n), min(n, 10))}
        leak = round(r.uniform(0.005, 0.03), 4)
        seen = r.random() < leak or any(r.random() < w for d, w in parents.items() if d in ill)
        if wanted[seen]:
            wanted[seen] -= 1
            yield f"{leak}::finding({f})."
            for d, w in parents.items():
                yield f"{w}::finding({f}) :- disease({d})."
            yield f"evidence(finding({f}),{str(seen).lower()})."
            f += 1
    yield "query(disease(_))."


FAMILIES = {f.__name__: f for f in (reach, grid, smokers, qmr, rare, rarepath)}


def program(name, size, seed):
    return "\n".join(FAMILIES[name](size, random.Random(seed))) + "\n"
