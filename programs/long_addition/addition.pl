% Column addition of two numbers, each a list of images with the most significant digit first.
% The digits of the sum are tensors too, so one circuit serves all examples of a length.
nn(reader, [Image], Digit, [0,1,2,3,4,5,6,7,8,9]) :: digit(Image, Digit).
nn(identity, [Given], Digit, [0,1,2,3,4,5,6,7,8,9]) :: given(Given, Digit).

add(Lefts, Rights, [Top|Sums]) :- columns(Lefts, Rights, Sums, Carry), given(Top, Carry).

% The columns agree with the given digits, and Carry comes out of the leftmost.
columns([], [], [], 0).
columns([Left|Lefts], [Right|Rights], [Sum|Sums], Carry) :-
    columns(Lefts, Rights, Sums, CarryIn),
    pair(Left, Right, Pair),
    Digit is (Pair + CarryIn) mod 10,
    Carry is (Pair + CarryIn) // 10,
    given(Sum, Digit).

pair(Left, Right, Pair) :- digit(Left, A), digit(Right, B), Pair is A + B.
