"""Seeded families of programs. Each takes a size and a `random.Random`, and returns clauses."""

import itertools


def weight(rng):
    return rng.randint(5, 95) / 100


def grid(size, rng):
    """Corner-to-corner reachability in a directed grid whose edges come in random order."""
    edges = [
        f"{weight(rng)}::edge(n{i}_{j},n{a}_{b})."
        for i, j in itertools.product(range(size), repeat=2)
        for a, b in ((i + 1, j), (i, j + 1))
        if a < size and b < size
    ]
    rng.shuffle(edges)
    return edges + [
        "path(X,Y) :- edge(X,Y).",
        "path(X,Y) :- edge(X,Z), path(Z,Y).",
        f"query(path(n0_0,n{size - 1}_{size - 1})).",
    ]


def smokers(size, rng):
    """Influence spreading through a cyclic friendship graph of bounded width."""
    pairs = [(i, j) for i in range(1, size) for j in rng.sample(range(max(0, i - 4), i), min(i, 2))]
    return (
        [f"person(p{i})." for i in range(size)]
        + [f"friend(p{a},p{b})." for i, j in pairs for a, b in ((i, j), (j, i))]
        + [
            "0.3::stress(X) :- person(X).",
            "0.2::influences(X,Y) :- person(X), person(Y).",
            "smokes(X) :- stress(X).",
            "smokes(X) :- friend(X,Y), influences(Y,X), smokes(Y).",
            "0.4::asthma(X) :- smokes(X).",
            "evidence(smokes(p0),true).",
            "query(asthma(_)).",
        ]
    )


def hmm(size, rng):
    """Filtering in a three-state hidden Markov model with one observation per step."""
    rows = {"a": (0.7, 0.2, 0.1, 0.9), "b": (0.3, 0.4, 0.3, 0.5), "c": (0.1, 0.3, 0.6, 0.2)}
    lines = ["0.5::state(0,a); 0.3::state(0,b); 0.2::state(0,c)."]
    for name, (a, b, c, seen) in rows.items():
        heads = f"{a}::state(T,a); {b}::state(T,b); {c}::state(T,c)"
        lines.append(f"{heads} :- T > 0, S is T-1, state(S,{name}).")
        lines.append(f"{seen}::seen(T) :- state(T,{name}).")
    lines += [f"evidence(seen({t}),{rng.choice(['true', 'false'])})." for t in range(size)]
    return lines + [f"query(state({size},_))."]


def bayes(size, rng):
    """Every posterior marginal of a Bayesian network of bounded width."""
    lines = []
    for i in range(size):
        parents = rng.sample(range(max(0, i - 6), i), min(i, 2))
        for signs in itertools.product(("", "\\+"), repeat=len(parents)):
            body = ", ".join(f"{sign}v{parent}" for sign, parent in zip(signs, parents))
            lines.append(f"{weight(rng)}::v{i}{' :- ' + body if body else ''}.")
    return lines + [f"evidence(v{size - 1},true)."] + [f"query(v{i})." for i in range(size - 1)]


def join(size, rng):
    """A join over a large table of uncertain facts."""
    return (
        [f"{weight(rng)}::works(e{i},c{rng.randrange(size // 10)})." for i in range(size)]
        + [f"{weight(rng)}::based(c{i},t{rng.randrange(size // 100)})." for i in range(size // 10)]
        + ["active(T) :- based(C,T), works(_,C).", "query(active(_))."]
    )


def addition(size, rng):
    """The distribution of the sum of two numbers with `size` uncertain digits each."""
    left, right = (",".join(f"{side}{i}" for i in range(size)) for side in "ab")
    return [
        "; ".join(f"0.1::digit(X,{d})" for d in range(10)) + ".",
        "value([],V,V).",
        "value([H|T],Acc,V) :- digit(H,D), Next is 10*Acc+D, value(T,Next,V).",
        "total(Xs,Ys,S) :- value(Xs,0,A), value(Ys,0,B), S is A+B.",
        f"query(total([{left}],[{right}],_)).",
    ]


def walk(size, rng):
    """Plain Prolog: build a long list and measure it."""
    return [
        "0.5::coin.",
        "upto(0,[]).",
        "upto(N,[N|T]) :- N > 0, M is N-1, upto(M,T).",
        "size([],0).",
        "size([_|T],N) :- size(T,M), N is M+1.",
        f"long(N) :- upto({size},L), size(L,N), coin.",
        "query(long(_)).",
    ]


def network(size, rng):
    """Which stations can reach the first, over two-way links that form a ring with shortcuts."""
    links = {(at, (at + 1) % size) for at in range(size)}
    links |= {(at, at + rng.randint(2, 4)) for at in range(size - 4) if rng.random() < 0.7}
    return [f"{weight(rng)}::link(s{a},s{b})." for a, b in sorted(links)] + [
        "linked(X,Y) :- link(X,Y).",
        "linked(X,Y) :- link(Y,X).",
        "online(s0).",
        "online(X) :- linked(X,Y), online(Y).",
        "query(online(_)).",
    ]


def routes(size, rng):
    """Whether one can get halfway round a one-way ring that has one-way shortcuts of any length."""
    roads = {(at, (at + 1) % size) for at in range(size)}
    roads |= {tuple(rng.sample(range(size), 2)) for _ in range(size * 3 // 4)}
    return [f"{weight(rng)}::road({a},{b})." for a, b in sorted(roads)] + [
        "route(X,Y) :- road(X,Y).",
        "route(X,Y) :- road(X,Z), route(Z,Y).",
        f"query(route(0,{size // 2})).",
    ]


def pedigree(size, rng):
    """Who carries a recessive allele, in a family where relatives sometimes marry."""
    clauses = ["founder(p0).", "founder(p1)."]
    people, children = 2, []
    couple = (0, 1)
    while people < size:
        for _ in range(rng.randint(1, 3)):
            clauses += [f"parent(p{people},m,p{couple[0]}).", f"parent(p{people},f,p{couple[1]})."]
            children.append(people)
            people += 1
        if len(children) > 3 and rng.random() < 0.3:
            couple = rng.sample(children[-6:], 2)
        else:
            clauses.append(f"founder(p{people}).")
            couple = rng.choice(children[-4:]), people
            people += 1
    observed = rng.sample(children, len(children) // 3)
    return [
        *clauses,
        "0.2::allele(P,m) :- founder(P).",
        "0.2::allele(P,f) :- founder(P).",
        "0.5::from_mother(P,Side).",
        "allele(P,Side) :- parent(P,Side,Q), from_mother(P,Side), allele(Q,m).",
        "allele(P,Side) :- parent(P,Side,Q), \\+from_mother(P,Side), allele(Q,f).",
        "carrier(P) :- allele(P,_).",
        "0.9::ill(P) :- allele(P,m), allele(P,f).",
        *(f"evidence(ill(p{x}),{str(rng.random() < 0.3).lower()})." for x in observed),
        "query(carrier(_)).",
    ]


def counting(size, rng):
    """The distribution of the number of heads, by recursion."""
    return [f"{weight(rng)}::heads({at})." for at in range(1, size + 1)] + [
        "count(0,0).",
        "count(N,C) :- N > 0, M is N-1, heads(N), count(M,B), C is B+1.",
        "count(N,C) :- N > 0, M is N-1, \\+heads(N), count(M,C).",
        f"query(count({size},_)).",
    ]


def queens(size, rng):
    """Plain Prolog search with library(lists): the squares on which a first queen can stand."""
    return [
        ":- use_module(library(lists)).",
        "place([],Placed,Placed).",
        "place(Free,Qs,All) :- select(Q,Free,Rest), safe(Q,1,Qs), place(Rest,[Q|Qs],All).",
        "safe(_,_,[]).",
        "safe(Q,D,[P|Ps]) :- Q =\\= P+D, Q =\\= P-D, E is D+1, safe(Q,E,Ps).",
        "0.5::lucky(Q).",
        f"corner(Q) :- place({list(range(1, size + 1))},[],[Q|_]), lucky(Q).",
        "query(corner(_)).",
    ]


# The compiler was not tuned on the families below.


def adder(size, rng):
    """Which gates of a ripple-carry adder are broken, given a wrong sum."""
    clauses = ["0.02::broken(G).", "0.5::noise(G).", "0.5::high(c0)."]
    for at in range(size):
        a, b, carry = f"a{at}", f"b{at}", f"c{at}"
        clauses += [
            f"{weight(rng)}::high({a}).",
            f"{weight(rng)}::high({b}).",
            f"gate(x{at},differ,{a},{b}).",
            f"gate(s{at},differ,x{at},{carry}).",
            f"gate(g{at},both,{a},{b}).",
            f"gate(p{at},both,x{at},{carry}).",
            f"gate(c{at + 1},either,g{at},p{at}).",
            f"evidence(high(s{at}),{rng.choice(['true', 'false'])}).",
            f"evidence(high({a}),{rng.choice(['true', 'false'])}).",
        ]
    return clauses + [
        "high(G) :- gate(G,Kind,X,Y), \\+broken(G), gives(Kind,X,Y).",
        "high(G) :- gate(G,_,_,_), broken(G), noise(G).",
        "gives(both,X,Y) :- high(X), high(Y).",
        "gives(either,X,Y) :- high(X); high(Y).",
        "gives(differ,X,Y) :- high(X), \\+high(Y); \\+high(X), high(Y).",
        "query(broken(G)) :- gate(G,_,_,_).",
    ]


def epidemic(size, rng):
    """An infection that spreads and fades among four households, over some days."""
    contacts = [(0, 1), (1, 2), (2, 3), (3, 1)]
    return [f"contact(h{a},h{b})." for pair in contacts for a, b in (pair, pair[::-1])] + [
        "0.9::ill(h0,0).",
        "0.6::ill(H,T) :- T > 0, S is T-1, ill(H,S).",
        f"{weight(rng)}::ill(H,T) :- T > 0, S is T-1, contact(H,G), ill(G,S).",
        f"evidence(ill(h2,{size // 2})).",
        *(f"query(ill(h{at},{size}))." for at in range(4)),
    ]


def pattern(size, rng):
    """Whether a noisily read string holds a motif, by a nondeterministic automaton."""
    clauses = []
    for at in range(size):
        a, c = rng.randint(5, 45) / 100, rng.randint(5, 45) / 100
        clauses.append(f"{a}::base({at},a); {c}::base({at},c); {1 - a - c:.2f}::base({at},g).")
    motif = "acgaca"
    return clauses + [
        *(f"step({at},{letter},{at + 1})." for at, letter in enumerate(motif)),
        *(f"step({at},{letter},{at})." for at in (0, len(motif)) for letter in "acg"),
        f"accepts({size},{len(motif)}).",
        "accepts(I,Q) :- step(Q,L,R), base(I,L), J is I+1, accepts(J,R).",
        "query(accepts(0,0)).",
    ]


def knockout(size, rng):
    """Who wins a knockout tournament of `size` players, a power of two."""
    return [f"skill({at},{rng.randint(1, 9)})." for at in range(size)] + [
        "P::beats(X,Y) :- skill(X,A), skill(Y,B), P is A/(A+B).",
        "wins(X,1,X).",
        "wins(F,N,W) :- N > 1, H is N//2, M is F+H, wins(F,H,X), wins(M,H,Y), game(X,Y,W).",
        "game(X,Y,X) :- beats(X,Y).",
        "game(X,Y,Y) :- \\+beats(X,Y).",
        f"query(wins(0,{size},_)).",
    ]
