% Two images of digits and their sum. train.py learns the network and p from sums alone.
:- semiring(pnorm(p=1)).

nn(reader, [Image], Digit, [0,1,2,3,4,5,6,7,8,9]) :: digit(Image, Digit).

sum(Left, Right, Sum) :- digit(Left, A), digit(Right, B), Sum is A + B.
