"""Families that the sampler was not developed on, each with answers from a derivation.

A family takes a seed, and gives a program's text and the probability of each of its queries.
"""

import math
import random
from fractions import Fraction
from functools import cache

import numpy as np


def shares(rng, count):
    cuts = sorted(rng.sample(range(1, 100), count - 1))
    return [(high - low) / 100 for low, high in zip([0, *cuts], [*cuts, 100])]


def choices(name, rows):
    heads = ((f"{p}::{name}({i},{j})" for j, p in enumerate(row)) for i, row in enumerate(rows))
    return "".join("; ".join(row) + ".\n" for row in heads)


def outbreak(seed, people=24):
    """Anyone may infect anyone. Ten people are seen to be ill, and five to be well."""
    chance = Fraction(random.Random(seed).randint(15, 30), 1000)
    text = (
        f"{float(chance)}::passes(X,Y) :- between(1,{people},X), between(1,{people},Y), X \\= Y.\n"
    )
    text += "ill(1).\nill(Y) :- passes(X,Y), ill(X).\nquery(ill(17)).\n"
    text += "".join(f"evidence(ill({x}),{str(x < 12).lower()}).\n" for x in range(2, 17))

    @cache
    def all_of(size):
        """The chance that the first reaches all of a group, through that group."""
        parts = (math.comb(size - 1, k - 1) * closed(k, size) for k in range(1, size))
        return 1 - sum(parts)

    def closed(size, among):
        return all_of(size) * (1 - chance) ** (size * (among - size))

    rest = people - 16
    weights = [math.comb(rest, more) * closed(11 + more, people) for more in range(rest + 1)]
    mean = sum(more * weight for more, weight in enumerate(weights)) / sum(weights)
    return text, {"ill(17)": float(mean / rest)}


def dice(seed, count=16, total=60):
    """Loaded dice with faces from 0 to 5 have an unusually large sum."""
    rows = [shares(random.Random(f"{seed} {die}"), 6) for die in range(count)]
    text = choices("die", rows) + "sum(0,0).\n"
    text += "sum(N,S) :- N > 0, M is N-1, sum(M,R), die(M,D), S is R+D.\n"
    others = [1.0]
    for row in rows[1:]:
        others = np.convolve(others, row)
    joint = [p * others[total - face] for face, p in enumerate(rows[0])]
    text += f"evidence(sum({count},{total})).\nquery(die(0,4)).\nquery(die(0,5)).\n"
    return text, {f"die(0,{face})": joint[face] / sum(joint) for face in (4, 5)}


@cache
def placings(size):
    found = [()]
    for row in range(size):
        found = [
            (*above, column)
            for above in found
            for column in range(size)
            if all(abs(column - other) not in (0, row - at) for at, other in enumerate(above))
        ]
    return found


def queens(seed, size=11):
    """A queen in each row, none of which attacks another."""
    rng = random.Random(seed)
    rows = [shares(rng, size) for _ in range(size)]
    text = choices("queen", rows) + "evidence(attack,false).\n"
    text += "attack :- queen(I,X), queen(J,Y), I < J, (X = Y ; abs(X-Y) =:= J-I).\n"
    text += f"left :- queen(0,X), X < {size // 2}.\nquery(left).\n"
    weights = {p: math.prod(row[at] for row, at in zip(rows, p)) for p in placings(size)}
    left = sum(weight for places, weight in weights.items() if places[0] < size // 2)
    return text, {"left": left / sum(weights.values())}


def streak(seed, flips=150, length=14):
    """A rare query: a biased coin comes up many times in a row."""
    chance = round(random.Random(seed).uniform(0.15, 0.3), 2)
    text = f"{chance}::up(N).\nrun(_,0).\nrun(N,K) :- K > 0, up(N), M is N-1, J is K-1, run(M,J).\n"
    text += f"streak :- between({length},{flips},N), run(N,{length}).\nquery(streak).\n"
    runs, done = [1.0] + [0.0] * (length - 1), 0.0
    for _ in range(flips):
        done += chance * runs[-1]
        runs = [(1 - chance) * sum(runs), *(chance * p for p in runs[:-1])]
    return text, {"streak": done}


UNSEEN = {family.__name__: family for family in (outbreak, dice, queens, streak)}
