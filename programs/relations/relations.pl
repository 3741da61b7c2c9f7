% How are two nodes of a graph related? Compose the relations along each walk between them.
% The facts are edge(Graph, From, Relation, To), asked(Graph, From, To) and relation_name(Relation).

:- semantics(proofs).
:- semiring(powermean(bilinear)).
:- decoder(answer(_, R), relation(R)).
:- rank(answer(_, R), relation_name(R)).

embed(relation(R)) :: step(R) :- relation_name(R).

% A walk of N edges has a proof for each way to bracket it.
walk(G, X, Y, 1) :- edge(G, X, R, Y), step(R).
walk(G, X, Z, N) :- walk(G, X, Y, A), walk(G, Y, Z, B), N is A + B, size(G, Most), N =< Most.

% A graph may have cycles, so a walk takes no more steps than there are edges.
size(G, Edges) :- aggregate_all(count, edge(G, _, _, _), Edges).

% The end is left open, so that the walks from a node are found once, and not once for each end.
related(G) :- asked(G, X, Y), walk(G, X, End, _), End == Y.
answer(G, R) :- related(G), relation_name(R).
