% Link prediction: how strongly is Head related to Tail, given every short walk between them?
% The data gives edge(Head, Relation, Tail) and entity(Name). Nothing is learned about any entity,
% so a trained model runs on a graph that it has never seen.
:- semantics(proofs).
:- semiring(vector).
:- dynamic edge/3, entity/1.

step(X, R, Y) :- edge(X, R, Y).
step(X, inverse(R), Y) :- edge(Y, R, X).
degree(X, D) :- aggregate_all(count, (edge(X, _, _) ; edge(_, _, X)), D).

% The label of move number N is one part for its relation, plus one for the relation asked for.
embed(move(N, R)) :: move(N, _, R).
embed(move(N, Asked, R), 0) :: move(N, Asked, R).
embed(stay(N), 1) :: stay(N).
% A walk counts for less at an entity with many edges, by an amount that is partly learned.
Scale :: pass(N, D) :- Scale is 1 / sqrt(max(D, 1)), Size is min(D, 8), crowd(N, Size).
embed(crowd(N, Size), 1) :: crowd(N, Size).

walk(Head, _, 0, Head).
walk(Head, Asked, N, X) :- N > 0, M is N - 1, walk(Head, Asked, M, X), stay(N).
walk(Head, Asked, N, Y) :-
    N > 0, M is N - 1, walk(Head, Asked, M, X),
    degree(X, D), pass(M, D), step(X, R, Y), move(N, Asked, R).

link(Head, Asked, Tail) :- walk(Head, Asked, 5, Tail), Tail \== Head, degree(Tail, D), pass(5, D).

:- decoder(link(_, Asked, _), asked(Asked)).
:- rank(link(Head, Asked, Tail), entity(Tail), step(Head, Asked, Tail)).
:- hide(link(Head, R, Tail), edge(Head, R, Tail)).
:- hide(link(Tail, inverse(R), Head), edge(Head, R, Tail)).
