% The standard list predicates. They are always available, and a program may redefine them.
% None is tabled, so none may call a user's goal.

member(Item, [First|Rest]) :- '$member'(Rest, Item, First).
'$member'(_, Item, Item).
'$member'([Next|Rest], Item, _) :- '$member'(Rest, Item, Next).

append([], Back, Back).
append([Item|Front], Back, [Item|Whole]) :- append(Front, Back, Whole).

append([], []).
append([Part|Parts], Whole) :- append(Part, Rest, Whole), append(Parts, Rest).

prefix(Front, Whole) :- append(Front, _, Whole).

select(Item, [Item|Rest], Rest).
select(Item, [Other|Items], [Other|Rest]) :- select(Item, Items, Rest).

select(Old, [Old|Rest], New, [New|Rest]).
select(Old, [Other|Olds], New, [Other|News]) :- select(Old, Olds, New, News).

selectchk(Item, Items, Rest) :- select(Item, Items, Found), !, Rest = Found.
selectchk(Old, Olds, New, News) :- select(Old, Olds, New, News), !.

nextto(Left, Right, Items) :- append(_, [Left,Right|_], Items).

last([Item|Items], Last) :- '$last'(Items, Item, Last).
'$last'([], Last, Last).
'$last'([Item|Items], _, Last) :- '$last'(Items, Item, Last).

nth0(Index, Items, Item) :- '$nth'(Index, 0, Items, Item, _).
nth1(Index, Items, Item) :- '$nth'(Index, 1, Items, Item, _).
nth0(Index, Items, Item, Rest) :- '$nth'(Index, 0, Items, Item, Rest).
nth1(Index, Items, Item, Rest) :- '$nth'(Index, 1, Items, Item, Rest).
'$nth'(Index, Here, [First|Items], Item, Rest) :-
    (   var(Index) -> ( Index = Here, Item = First, Rest = Items
                      ; '$later'(Index, Here, First, Items, Item, Rest) )
    ;   Index > Here -> '$later'(Index, Here, First, Items, Item, Rest)
    ;   Index =:= Here, Item = First, Rest = Items
    ).
'$later'(Index, Here, First, Items, Item, [First|Rest]) :-
    Next is Here + 1, '$nth'(Index, Next, Items, Item, Rest).

reverse(Items, Reversed) :- '$reverse'(Items, [], Reversed, Reversed).
'$reverse'([], Reversed, Reversed, []).
'$reverse'([Item|Items], Done, Reversed, [_|Bound]) :-
    '$reverse'(Items, [Item|Done], Reversed, Bound).

same_length([], []).
same_length([_|Left], [_|Right]) :- same_length(Left, Right).

proper_length(Items, Length) :- is_list(Items), length(Items, Length).

permutation(Items, Shuffled) :- same_length(Items, Shuffled), '$permute'(Items, Shuffled).
'$permute'([], []).
'$permute'(Items, [Item|Shuffled]) :- select(Item, Items, Rest), '$permute'(Rest, Shuffled).

flatten(Nested, Flat) :- '$flatten'(Nested, Found, []), Flat = Found.
'$flatten'(Term, Flat, Rest) :-
    (   var(Term) -> Flat = [Term|Rest]
    ;   Term = [] -> Flat = Rest
    ;   Term = [First|Others] -> '$flatten'(First, Flat, Middle), '$flatten'(Others, Middle, Rest)
    ;   Flat = [Term|Rest]
    ).

delete([], _, []).
delete([Item|Items], Unwanted, Kept) :-
    ( Item \= Unwanted -> Kept = [Item|Rest] ; Kept = Rest ), delete(Items, Unwanted, Rest).

subtract([], _, []).
subtract([Item|Items], Unwanted, Kept) :-
    ( memberchk(Item, Unwanted) -> Kept = Rest ; Kept = [Item|Rest] ),
    subtract(Items, Unwanted, Rest).

intersection([], _, []).
intersection([Item|Items], Others, Shared) :-
    ( memberchk(Item, Others) -> Shared = [Item|Rest] ; Shared = Rest ),
    intersection(Items, Others, Rest).

union(Items, Others, All) :- subtract(Items, Others, Own), append(Own, Others, All).

subset([], _).
subset([Item|Items], Others) :- memberchk(Item, Others), subset(Items, Others).

is_set(Items) :- is_list(Items), sort(Items, Distinct), same_length(Items, Distinct).

sum_list(Numbers, Sum) :- '$sum'(Numbers, 0, Sum).
sumlist(Numbers, Sum) :- '$sum'(Numbers, 0, Sum).
'$sum'([], Sum, Sum).
'$sum'([Number|Numbers], Before, Sum) :- After is Before + Number, '$sum'(Numbers, After, Sum).

max_list([Number|Numbers], Max) :- '$max'(Numbers, Number, Max).
'$max'([], Max, Max).
'$max'([Number|Numbers], Before, Max) :- After is max(Before, Number), '$max'(Numbers, After, Max).

min_list([Number|Numbers], Min) :- '$min'(Numbers, Number, Min).
'$min'([], Min, Min).
'$min'([Number|Numbers], Before, Min) :- After is min(Before, Number), '$min'(Numbers, After, Min).

% ProbLog takes the list first and SWI-Prolog second. Both orders work.
max_member(Left, Right) :- '$extreme'(@>=, Left, Right).
min_member(Left, Right) :- '$extreme'(@=<, Left, Right).
'$extreme'(Order, Left, Right) :-
    ( is_list(Right) -> sort(0, Order, Right, [Left|_]) ; sort(0, Order, Left, [Right|_]) ).

pairs_keys_values([], [], []).
pairs_keys_values([Key-Value|Pairs], [Key|Keys], [Value|Values]) :-
    pairs_keys_values(Pairs, Keys, Values).
pairs_keys(Pairs, Keys) :- pairs_keys_values(Pairs, Keys, _).
pairs_values(Pairs, Values) :- pairs_keys_values(Pairs, _, Values).
