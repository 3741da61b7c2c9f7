"""Seeded families of programs. Each takes a size and a `random.Random`, and returns clauses."""


def weight(rng):
    return rng.randint(5, 95) / 100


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
        "place(Free,Placed,All) :- select(Q,Free,Rest), safe(Q,1,Placed), place(Rest,[Q|Placed],All).",
        "safe(_,_,[]).",
        "safe(Q,D,[P|Ps]) :- Q =\\= P+D, Q =\\= P-D, E is D+1, safe(Q,E,Ps).",
        "0.5::lucky(Q).",
        f"corner(Q) :- place({list(range(1, size + 1))},[],[Q|_]), lucky(Q).",
        "query(corner(_)).",
    ]
