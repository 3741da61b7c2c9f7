% In the tropical semiring a weight is a cost, and the value is the cost of the cheapest proof.
% expect: route(harbour,summit) 7
:- semiring(tropical).

2::road(harbour, mill).
5::road(mill, summit).
4::road(harbour, farm).
1::road(farm, mill).
9::road(harbour, summit).

route(X, Y) :- road(X, Y).
route(X, Y) :- road(X, Z), route(Z, Y).

query(route(harbour, summit)).
