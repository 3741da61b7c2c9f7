% The part of library(string) that ProbLog has in Python, where quotes count as letters.

:- module('string.py', [concat/2, join/3, str2lst/2, lst2str/2, str2int/2]).

concat(Terms, Atom) :- join('', Terms, Atom).
lst2str(Terms, Atom) :- join('', Terms, Atom).
join(Separator, Terms, Atom) :- '$texts'(Terms, Texts), atomic_list_concat(Texts, Separator, Atom).

'$texts'(Terms, Texts) :-
    (   Terms == [] -> Texts = []
    ;   nonvar(Terms), Terms = [Term|Rest]
    ->  ( compound(Term) -> term_to_atom(Term, Text) ; Text = Term ),
        Texts = [Text|Others], '$texts'(Rest, Others)
    ;   Texts = Terms
    ).

str2lst(Text, Letters) :- atom_chars(Text, Letters).
str2int(Text, Integer) :- atom_codes(Text, Codes), number_codes(Integer, Codes), integer(Integer).
