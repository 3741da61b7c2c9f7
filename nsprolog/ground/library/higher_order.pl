% Standard predicates that call a user's goal, beyond those of ProbLog's library(apply).

findall(Template, Goal, Items, Rest) :- findall(Template, Goal, Found), append(Found, Rest, Items).

predsort(Compare, Items, Sorted) :-
    (   Items = [_,_|_]
    ->  length(Items, Length), Half is Length // 2, length(Front, Half), append(Front, Back, Items),
        predsort(Compare, Front, Left), predsort(Compare, Back, Right),
        '$merge'(Left, Right, Compare, Sorted)
    ;   Sorted = Items
    ).

'$merge'([], Right, _, Right).
'$merge'([Item|Left], [], _, [Item|Left]).
'$merge'([A|Left], [B|Right], Compare, Merged) :-
    once(call(Compare, Order, A, B)),
    (   Order = (<) -> Merged = [A|Rest], '$merge'(Left, [B|Right], Compare, Rest)
    ;   Order = (>) -> Merged = [B|Rest], '$merge'([A|Left], Right, Compare, Rest)
    ;   '$merge'([A|Left], Right, Compare, Merged)
    ).

subquery_in_scope(Scope, Goal, Probability) :- subquery_in_scope(Scope, Goal, Probability, []).
subquery_in_scope(Scope, Goal, Probability, Evidence) :-
    findall(call_in_scope(Scope, Seen), member(Seen, Evidence), Scoped),
    subquery(call_in_scope(Scope, Goal), Probability, Scoped).
subquery_in_scope(Scope, Goal, Probability, Evidence, _, _) :-
    subquery_in_scope(Scope, Goal, Probability, Evidence).
