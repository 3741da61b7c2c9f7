:- network(net, 'torch.nn':'Linear'(2, 3), [logits]).
nn(net, [X], D, [0, 1, 2]) :: digit(X, D).
t(0.3)::a.
t(_, X)::f(X) :- member(X, [u, v]).
t(0.2)::colour(red); t(0.3)::colour(green).
0.6::b.
q :- a.
q :- b, f(u).
r :- colour(red), \+f(v).
total(S) :- digit(tensor(x(0)), A), digit(tensor(x(1)), B), S is A + B.
