% Whether 16 images, row by row, are a solved 4x4 Sudoku.
nn(reader, [Image], Symbol, [1,2,3,4]) :: symbol(Image, Symbol).

solved([A,B,C,D, E,F,G,H, I,J,K,L, M,N,O,P]) :-
    distinct([A,B,C,D]), distinct([E,F,G,H]), distinct([I,J,K,L]), distinct([M,N,O,P]),
    distinct([A,E,I,M]), distinct([B,F,J,N]), distinct([C,G,K,O]), distinct([D,H,L,P]),
    distinct([A,B,E,F]), distinct([C,D,G,H]), distinct([I,J,M,N]), distinct([K,L,O,P]).

distinct([]).
distinct([Image|Others]) :- \+repeated(Image, Others), distinct(Others).

repeated(Image, [Other|_]) :- symbol(Image, Symbol), symbol(Other, Symbol).
repeated(Image, [_|Others]) :- repeated(Image, Others).
