% The value of a formula such as 3 + 4 * 2, which is a list of images.
nn(reader, [Image], Digit, [0,1,2,3,4,5,6,7,8,9]) :: digit(Image, Digit).
nn(signs, [Image], Sign, [plus,minus,times]) :: sign(Image, Sign).

value([First|Rest], Value) :- digit(First, Digit), rest(Rest, 0, Digit, Value).

% Done is the sum of the finished terms, and Term is the product so far.
rest([], Done, Term, Value) :- Value is Done + Term.
rest([SignImage, DigitImage|Rest], Done, Term, Value) :-
    sign(SignImage, Sign),
    digit(DigitImage, Digit),
    step(Sign, Digit, Done, Term, NextDone, NextTerm),
    rest(Rest, NextDone, NextTerm, Value).

step(plus, Digit, Done, Term, Sum, Digit) :- Sum is Done + Term.
step(minus, Digit, Done, Term, Sum, Negative) :- Sum is Done + Term, Negative is -Digit.
step(times, Digit, Done, Term, Done, Product) :- Product is Term * Digit.
