% Counting uncertain facts takes polynomial time. By symmetry, 101 fair voters pass half of all motions.
% expect: passed 0.5
0.5::in_favour(Voter) :- between(1, 101, Voter).

passed :- aggregate_all(count, in_favour(_), Votes), Votes > 50.

query(passed).
