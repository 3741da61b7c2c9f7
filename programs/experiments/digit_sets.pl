% Each image gets an element of the semiring. Nothing here says what is computed from the elements.
nn(element, [Image])::item(Image).

every([]).
every([Image|Rest]) :- item(Image), every(Rest).

none([]).
none([Image|Rest]) :- \+ item(Image), none(Rest).

one([Image|Rest]) :- item(Image), none(Rest).
one([Image|Rest]) :- \+ item(Image), one(Rest).

% A false item has the label one, so these are ⊗ and ⊕ of the first Size elements.
times(Images, Size) :- first(Size, Images, Set), every(Set).
plus(Images, Size) :- first(Size, Images, Set), one(Set).

first(1, [Image|_], [Image]).
first(Size, [Image|Images], [Image|Set]) :- first(Less, Images, Set), Size is Less + 1.
