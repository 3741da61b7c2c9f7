% Insertion sort of images, with a learned comparison. One network's output feeds the other.
nn(encoder, [Image], Code) :: code(Image, Code).
nn(comparer, [A, B]) :: smaller(A, B).

% Order lists the places of the images, from that of the smallest digit up.
order(Images, Order) :- insert_all(Images, 1, [], Sorted), places(Sorted, Order).

insert_all([], _, Sorted, Sorted).
insert_all([Image|Images], Place, Before, Sorted) :-
    code(Image, Code),
    insert(Place-Code, Before, After),
    Next is Place + 1,
    insert_all(Images, Next, After, Sorted).

insert(Item, [], [Item]).
insert(P-A, [Q-B|Rest], [P-A, Q-B|Rest]) :- smaller(A, B).
insert(P-A, [Q-B|Rest], [Q-B|Later]) :- \+smaller(A, B), insert(P-A, Rest, Later).

places([], []).
places([Place-_|Items], [Place|Places]) :- places(Items, Places).
