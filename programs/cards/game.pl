% Each of two players shows a card of rank 1 to 4. A trump rank is drawn, unseen, from an uneven
% deck. A trump beats any other card, and otherwise the higher card wins.
nn(reader, [Card], Rank, [1,2,3,4]) :: rank(Card, Rank).
t(_)::trump(1); t(_)::trump(2); t(_)::trump(3); t(_)::trump(4).

game(Mine, Yours, Result) :- strength(Mine, A), strength(Yours, B), result(A, B, Result).

strength(Card, 5) :- rank(Card, Rank), trump(Rank).
strength(Card, Rank) :- rank(Card, Rank), \+trump(Rank).

result(A, B, win) :- A > B.
result(A, A, draw).
result(A, B, loss) :- A < B.
