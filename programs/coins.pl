% Two coins, one of them biased. Run it with: nsprolog run programs/coins.pl
% expect: some_heads 0.8
% expect: two_heads 0.3
0.5::heads(fair).
0.6::heads(biased).

some_heads :- heads(_).
two_heads :- heads(fair), heads(biased).

query(some_heads).
query(two_heads).
