"""Deterministic programs against SWI-Prolog: the same solutions, in order, or the same error."""

import random
import shutil
import subprocess

import pytest

from nsprolog import Program
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term

pytestmark = pytest.mark.skipif(not shutil.which("swipl"), reason="needs SWI-Prolog")

CLAUSES = r"""
:- dynamic counter/1, seen/1.
:- op(700, xfx, likes).
ann likes tea. bob likes tea. bob likes cake.
m(1). m(2). m(3). m(2).
age(ann, 31). age(bob, 25). age(cy, 31).
biggest(X, Y, X) :- X >= Y, !.
biggest(_, Y, Y).
first(X) :- m(X), X > 1, !.
inner(X) :- ( m(X), X > 1, ! ; X = none ).
inner(last).
opaque(X) :- call((m(X), !)).
opaque(last).
local(X) :- ( m(X), ! -> true ; X = no ).
local(last).
nat(0).
nat(N) :- nat(M), N is M + 1.
solvable :- nat(X), X * X > 200.
risky(1).
risky(2) :- throw(oops(2)).
risky(3).
counter(0).
tick(N) :- retract(counter(M)), N is M + 1, assertz(counter(N)).
tick_until(Limit) :- tick(N), ( N >= Limit -> true ; tick_until(Limit) ).
digits([D|Ds]) --> digit(D), !, digits(Ds).
digits([]) --> [].
digit(D) --> [C], { C >= 0'0, C =< 0'9, D is C - 0'0 }.
greeting --> [hello], ( [world] | name ), \+ [again].
name --> "al".
peek(X), [X] --> [X].
add(X, Y, Z) :- Z is X + Y.
by_length(Order, A, B) :- length(A, M), length(B, N), compare(Order, M, N).
queens(N, Qs) :- numlist(1, N, Ns), place(Ns, [], Qs).
place([], Qs, Qs).
place(Ns, Placed, Qs) :-
    select(Q, Ns, Rest), \+ (nth1(I, Placed, P), abs(P - Q) =:= I), place(Rest, [Q|Placed], Qs).
"""

GOALS = r"""
m(X)
first(X) ; inner(X) ; opaque(X) ; local(X)
biggest(3, 2, X) ; biggest(2, 3, X)
(m(X) -> Y = yes ; Y = no)
(m(X) *-> Y = yes ; Y = no)
(fail *-> Y = yes ; Y = no)
once((nat(X), X > 20))
once(solvable)
once((between(1, inf, X), X * X > 50))
once((length(L, N), N > 1))
once((repeat, true))
ignore(m(7)), \+ m(7), not(m(8)), forall(m(X), X > 0)
G = (m(X), X > 1), G
call(add(1), 2, X)
call(1)
call(X)
catch(risky(X), oops(Y), X = caught)
catch(catch(risky(X), other, true), Ball, true)
catch(findall(X, risky(X), L), oops(Y), true)
catch(\+ risky(2), oops(Y), true)
catch(m(X), _, true), throw(after)
tick(A), tick(B), counter(C)
forall(m(X), assertz(seen(X))), findall(Y, seen(Y), L), retractall(seen(2)), findall(Y, seen(Y), M)
retractall(seen(_)), asserta(seen(1)), asserta(seen(2)), seen(X), assertz(seen(3))
assertz((twice(X, Y) :- Y is 2 * X)), twice(4, Z), clause(twice(1, R), Body)
tick_until(1500), counter(C)
findall(X-Y, X likes Y, L)
findall(X, m(X), L, [end])
bagof(X, X likes Y, L)
bagof(X, Y^(X likes Y), L)
setof(A-P, age(P, A), L)
setof(P, age(P, A), L)
bagof(X, fail, L)
bagof(X, member(X-Y, [1-A, 2-B, 3-A]), L), Y = k
aggregate_all(count, m(_), N), aggregate_all(sum(X), m(X), S), aggregate_all(sum(X), fail, Z)
aggregate_all(max(X), m(X), A), aggregate_all(min(X), m(X), B)
aggregate_all(max(A2, P), age(P, A2), C)
aggregate_all(max(X), fail, A)
aggregate_all(bag(X), m(X), B), aggregate_all(set(X), m(X), S)
aggregate(count, P^age(P, A), N)
aggregate_all(count, X, m(X), N)
phrase(digits(Ds), `12x`, Rest)
phrase(greeting, [hello, world]) ; phrase(greeting, [hello, 0'a, 0'l]) ; phrase(peek(X), [a], R)
queens(5, Qs)
msort([b, 2, 1.0, f(x), "s", a, 1, g(a, b), Z, 2], L), sort([c, a, 2, 10, a], S)
sort(1, @>=, [f(1, a), f(2, b), f(1, c)], L), sort(1, @<, [f(1, a), f(2, b), f(1, c)], M)
keysort([b-1, a-2, b-0, a-1], L)
keysort([a], L)
sort(foo, L)
predsort(by_length, [[a, b], [c], [], [d]], L)
compare(A, 1, 1.0), compare(B, f(b), g(a)), compare(C, f(a, b), g(a)), compare(D, a, a)
f(X, Y) == f(X, Y), f(X) \== f(Y), f(X) =@= f(Y), f(X, X) \=@= f(X, Y), 1 \= 1.0
functor(T, f, 2), functor(g(1), N, A), functor(C, 7, 0), T =.. L, U =.. [h, 1]
functor(T, N, 2)
arg(N, f(a, b), X) ; arg(3, f(a), X)
copy_term(f(X, Y, X), C), term_variables(f(X, g(Y, X)), Vs)
subsumes_term(f(_), f(a)), \+ subsumes_term(f(a), f(_)), \+ subsumes_term(f(X, X), f(_, _))
atom(a), \+ atom("a"), atomic("a"), var(_)
callable(f(x)), is_list([a]), \+ is_list([a|_]), ground(f(1))
atom_codes(abc, L), atom_chars(X, [a, b]), atom_chars(12, M)
atom_length(hello, N), char_code(C, 97)
atom_number('12', X), atom_number('0x1A', Y), \+ atom_number(abc, _), atom_number('-1.5e2', Z)
number_codes(X, " 12"), number_chars(Y, ['1', '.', '5']), name(Z, "12"), name(W, "ab")
number_codes(X, "1a")
atom_length(X, N)
atom_string(X, "ab"), atom_string(42, S), string_chars(T, [a])
string_codes("ab", C), string_length("ab", N)
upcase_atom(ab, U), string_upper("ab", V), string_concat(a, "b", W)
term_to_atom(f(x, 'A', 1+2), Y)
term_to_atom(T, 'p(X, Y, X)')
atom_concat(X, Y, ab) ; atom_concat(a, 1, X) ; atom_concat(X, b, ab)
sub_atom(abc, B, L, A, S)
sub_atom(abcab, B, _, _, ab) ; sub_atom(abc, _, 1, 0, B) ; sub_string("abc", 1, _, 0, B)
atomic_list_concat([a, 1, "s"], X), atomic_list_concat([a, b], '-', Y)
atomic_list_concat(L, ',', 'a,,b')
split_string("a, b ,c", ",", " ", L), split_string("  x ", "", " ", M)
format(atom(A), "~w and ~q, ~a~n~s ~d ~2f ~e ~c~~", [f('A'), 'A', x, `ab`, 42, 3.14159, 1.5, 97])
format(atom(A), "~2d ~D ~8r ~16R ~*c~i", [314, 1234567, 64, 255, 3, 0'x, skipped])
format(atom(A), "~w~t~8|~w~n~t~w~6|~`-t~10|~w~t~4+|", [ab, cd, 12, x])
format(atom(A), "~w ~w", [one])
append(X, Y, [1, 2]) ; append([[1], [2, 3]], X) ; last([1, 2], X) ; reverse(X, [1, 2])
nth0(I, [a, b], X) ; nth1(2, [a, b], X) ; nth1(I, [a, b, a], a) ; nth0(1, X, c, [a, b])
permutation([1, 2, 3], P)
select(b, [a, b, c, b], R) ; select(b, [a, b], x, R) ; selectchk(b, [a, b, b], R)
flatten([a, [b, [], [c, X]]], F), delete([a, b, a], a, D), list_to_set([b, a, b, 1, 1.0], S)
subtract([1, 2, 3], [2], A), intersection([1, 2], [2, 3], B), union([1, 2], [2, 3], C)
subset([1], [1, 2])
sum_list([1, 2.5], S), max_list([1, 3, 2], A), min_list([2, 1], B), max_member(M, [a, 3, f(x)])
numlist(1, 3, L), pairs_keys_values(P, [a], [1]), memberchk(f(X), [g, f(1), f(2)])
length([a|T], 2)
maplist(add(1), [1, 2], L), foldl(add, [1, 2, 3], 0, S), include([X]>>(X > 1), [1, 2, 3], I)
length(L, -1)
call([A]>>m(A), A)
dif(a, b), dif(f(X, 1), f(Y, 2)), \+ dif(X, X)
member(C, `a7_B +`), member(K, [csym, digit(_), upper, space, punct]), code_type(C, K)
succ(X, 3), succ(3, Y), plus(1, Z, 5), \+ succ(_, 0)
X is -7 // 2, Y is -7 mod 2, Z is -7 rem 2, W is -7 div 2, V is 7 / 2
X is 2 ** 3, Y is 2 ** -1, Z is 2 ^ 100, W is 2.0 ** 3, V is 0 ** 0
X is round(2.5), Y is round(-2.5), Z is truncate(-2.7), W is ceiling(2.1), V is integer(0.5)
X is max(1, 2.0), Y is abs(-3), Z is sign(-2.0), W is gcd(12, 18), V is 5 /\ 3 \/ (8 xor 1) << 2
X is float_integer_part(-2.5), Y is sqrt(16), Z is msb(1000), W is \ 5, V is "a" + [1]
1 =:= 1.0, 1 < 1.5, 10 ** 20 > 10 ** 20 - 1
X is 1 / 0
X is 1 mod 0
X is sqrt(-1)
X is 2.5 mod 2
X is 2 ^ -1
X is foo + 1
X is Y + 1
X is 1.0e308 * 10
missing(1)
""".strip().splitlines()

# Each goal's solutions, with an error cut down to its kind, as one line that reads back.
HARNESS = r"""
outcome(Goal, Outcome) :-
    term_variables(Goal, Variables),
    catch(findall(Variables, Goal, Outcome), Ball, kind(Ball, Outcome)),
    numbervars(Outcome, 0, _).
kind(Ball, Kind) :- ( Ball = error(Formal, _) -> functor(Formal, Kind, _) ; Kind = Ball ).
"""


def swi_outcomes(clauses, goals, folder):
    """SWI-Prolog's outcome for each goal, with the changes of one undone before the next."""
    path = folder / "goals.pl"
    shown = "write_term(O, [quoted(true), numbervars(false)]), nl"
    runs = [f":- snapshot((outcome(({goal}), O), {shown}))." for goal in goals]
    path.write_text("\n".join([":- style_check(-singleton).", clauses, HARNESS, *runs]))
    run = subprocess.run(["swipl", "-q", "-g", "halt", path], capture_output=True, text=True)
    lines = run.stdout.splitlines()
    assert len(lines) == len(goals), run.stderr
    return dict(zip(goals, lines))


def outcome(program, goal):
    (answer,) = program.solve(queries=[f"outcome(({goal}), _)"]).terms.values()
    return answer.args[1]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return swi_outcomes(CLAUSES, GOALS, tmp_path_factory.mktemp("swi"))


@pytest.fixture(scope="module")
def program():
    return Program.from_string(CLAUSES + HARNESS)


@pytest.mark.parametrize("goal", GOALS)
def test_goal_agrees(goal, program, expected):
    assert show(outcome(program, goal)) == show(read_term(expected[goal]))


def random_goal(rng, callees, depth):
    variable, other = rng.choices(["X", "Y", "Z", "1", "f(Y)"], k=2)
    leaves = [f"{name}({variable}, {other})" for name in callees * 3]
    leaves += [f"member({variable}, [1, 2, 1])", f"X = {rng.choice('12')}", "!", "var(Z)"]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    a, b, c = (random_goal(rng, callees, depth - 1) for _ in range(3))
    forms = [f"{a}, {b}"] * 3 + [f"{a} ; {b}", f"{a} -> {b} ; {c}", f"{a} *-> {b} ; {c}"]
    forms += [f"\\+ {a}", f"once({a})", f"call({a})", f"findall(X, {a}, L), length(L, Z)"]
    return f"({rng.choice(forms)})"


def test_random_programs_agree(tmp_path):
    clauses, goals = [], []
    for seed in range(120):
        rng = random.Random(seed)
        names = [f"p{seed}_{level}" for level in range(3)]
        for level, name in enumerate(names):
            clauses += [f"{name}(X, Y) :- {random_goal(rng, names[:level], 2)}." for _ in range(2)]
            clauses.append(f"{name}({rng.choice('12_')}, {rng.choice('12_')}).")
        goals.append(f"{names[-1]}(A, B)")
        clauses.append(f"holds({seed}) :- {goals[-1]}.")
    # nsprolog always does the occurs check; SWI-Prolog's optimiser moves unifications into heads.
    flags = ":- set_prolog_flag(occurs_check, true), set_prolog_flag(optimise_unify, false).\n"
    expected = swi_outcomes(flags + "\n".join(clauses), goals, tmp_path)
    program = Program.from_string("\n".join(clauses) + HARNESS)
    for seed, goal in enumerate(goals):
        assert show(outcome(program, goal)) == show(read_term(expected[goal])), goal
        # This one is tabled, while findall runs clause by clause.
        assert program.solve(queries=[f"holds({seed})"])[f"holds({seed})"] == (
            expected[goal] != "[]"
        )
