% Link prediction: how strongly is Head related to Tail, given every short walk between them?
% The data gives edge(Head, Relation, Tail), entity(Name) and steps(N), the most moves in a walk.
% Nothing is learned about any entity, so a trained model runs on a graph that it has never seen.
:- semantics(proofs).
:- semiring(vector).
:- dynamic edge/3, entity/1, steps/1.

step(X, R, Y) :- edge(X, R, Y).
step(X, inverse(R), Y) :- edge(Y, R, X).
degree(X, D) :- aggregate_all(count, (edge(X, _, _) ; edge(_, _, X)), D).

% The label of move number N, along R, is a sum of parts. At first all relations count alike.
embed(move(N), 0.5) :: move(N, _, _).
embed(move(N, R), 0) :: move(N, _, R).
% What depends on the relation asked for is a product, since most pairs have few examples.
embed(asked(N, Asked), 0) :: move(N, Asked, R) :- suits(N, R).
embed(suits(N, R)) :: suits(N, R).
embed(same(N)) :: move(N, R, R).
embed(back(N)) :: move(N, R, inverse(R)).
embed(back(N)) :: move(N, inverse(R), R).
embed(stay(N), 1) :: stay(N).
% A walk counts for less at an entity with many edges, by an amount that is partly learned.
Scale :: pass(N, D) :- Scale is 1 / sqrt(max(D, 1)), Size is min(D, 8), crowd(N, Size).
embed(crowd(N, Size), 1) :: crowd(N, Size).

walk(Head, _, 0, Head).
walk(Head, Asked, N, X) :- N > 0, M is N - 1, walk(Head, Asked, M, X), stay(N).
walk(Head, Asked, N, Y) :-
    N > 0, M is N - 1, walk(Head, Asked, M, X),
    degree(X, D), pass(M, D), step(X, R, Y), move(N, Asked, R).

% An entity's own edges tell what kind of thing it is, and which links it has already.
kind(_, _) :- stay(end).
kind(Asked, X) :- step(X, R, _), move(end, Asked, R).

link(Head, Asked, Tail) :-
    steps(N), walk(Head, Asked, N, Tail), Tail \== Head,
    degree(Tail, D), pass(N, D), kind(Asked, Tail).

:- decoder(link(_, Asked, _), asked(Asked)).
:- rank(link(Head, Asked, Tail), entity(Tail), step(Head, Asked, Tail)).
:- hide(link(Head, R, Tail), edge(Head, R, Tail)).
:- hide(link(Tail, inverse(R), Head), edge(Head, R, Tail)).
