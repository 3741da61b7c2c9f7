% Whether the 81 images of a tensor, row by row, are a solved 9x9 Sudoku. No circuit for it is small.
:- method(approximate).

nn(reader, [Image], Symbol, [1,2,3,4,5,6,7,8,9]) :: symbol(Image, Symbol).
cell(Grid, I, Symbol) :- tensor_index(Grid, I, Image), symbol(Image, Symbol).

peers(I, J) :- between(0, 80, J), between(0, J, I), I < J, in_one_unit(I, J).
in_one_unit(I, J) :- I // 9 =:= J // 9.
in_one_unit(I, J) :- I mod 9 =:= J mod 9.
in_one_unit(I, J) :- I // 27 =:= J // 27, I mod 9 // 3 =:= J mod 9 // 3.

clash(Grid) :- peers(I, J), cell(Grid, I, Symbol), cell(Grid, J, Symbol).
solved(Grid) :- \+clash(Grid).
