% Reachability in a network with a cycle. Try --semiring maxtimes, count or "pnorm(p=2)".
% To reach c: directly, or through b. 1 - (1 - 0.5) * (1 - 0.9*0.8).
% expect: reaches(a,c) 0.86
0.9::link(a, b).
0.8::link(b, c).
0.5::link(a, c).
0.7::link(c, a).

reaches(X, Y) :- link(X, Y).
reaches(X, Y) :- link(X, Z), reaches(Z, Y).

query(reaches(a, c)).
