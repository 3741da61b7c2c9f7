% How are two nodes of a graph related? Compose the relations along each walk between them.
% The facts are edge(Graph, From, Relation, To), asked(Graph, From, To) and relation_name(Relation).

:- semantics(proofs).
:- semiring(powermean(bilinear)).
:- decoder(answer(_, R), relation(R)).
:- rank(answer(_, R), relation_name(R)).

embed(relation(R)) :: step(R) :- relation_name(R).

% A walk of N edges has a proof for each way to bracket it.
walk(G, X, Y, 1) :- edge(G, X, R, Y), step(R).
walk(G, X, Z, N) :-
    Most is N - 1, between(1, Most, First), Rest is N - First,
    walk(G, X, Y, First), walk(G, Y, Z, Rest).

% A graph may have cycles, so a walk takes no more steps than there are edges.
related(G) :-
    asked(G, X, Y), aggregate_all(count, edge(G, _, _, _), Edges),
    between(1, Edges, N), walk(G, X, Y, N).

answer(G, R) :- related(G), relation_name(R).
