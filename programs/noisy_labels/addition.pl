% Digit addition in which some labels are random numbers. How many is learned too.
nn(reader, [Image], Digit, [0,1,2,3,4,5,6,7,8,9]) :: digit(Image, Digit).
t(0.1) :: noisy.
1/19 :: guess(Label) :- between(0, 18, Label).

label(Left, Right, Label) :- \+noisy, digit(Left, A), digit(Right, B), Label is A + B.
label(_, _, Label) :- noisy, guess(Label).
