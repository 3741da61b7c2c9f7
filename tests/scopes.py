"""Which choices a ground program mentions, by the manual's rules and as plainly as possible.

Nothing here uses nsprolog. A body is pairs of a sign and an atom.
"""


def mentions(rules, leaves):
    """A function from an atom to its choices. `leaves` has the choice of each outcome."""
    goals = {goal for bodies in rules.values() for body in bodies for _, goal in body}
    rules = {a: set(map(frozenset, rules.get(a, ()))) for a in {*rules, *goals} - leaves.keys()}
    while True:
        before = rules
        rules = _without_constants(rules, leaves)
        if rules == before:
            rules = _without_contradictions(rules, leaves)
        if rules == before:
            break

    def choices(atom):
        seen = {atom}
        while new := {g for a in seen for body in rules.get(a, ()) for _, g in body} - seen:
            seen |= new
        return {leaves[goal] for goal in seen if goal in leaves}

    return choices


def _without_constants(rules, leaves):
    possible = set(leaves)
    while new := {
        atom
        for atom in rules.keys() - possible
        if any(all(goal in possible or not sign for sign, goal in body) for body in rules[atom])
    }:
        possible |= new
    certain = {(True, atom) for atom in rules if frozenset() in rules[atom]}
    certain |= {(False, atom) for atom in rules if atom not in possible}
    impossible = {(not sign, atom) for sign, atom in certain}
    return {
        atom: {frozenset()}
        if (True, atom) in certain
        else {body - certain for body in bodies if not body & impossible}
        for atom, bodies in rules.items()
    }


def _without_contradictions(rules, leaves):
    aliases = {}

    def plain(literal):
        while literal[1] in aliases:
            sign, goal = aliases[literal[1]]
            literal = sign == literal[0], goal
        return literal

    def same(x, y):
        (sign, a), (other_sign, b) = plain(x), plain(y)
        return sign == other_sign and (a == b or (a, b) in alike)

    def covers(first, second, equal):
        return all(any(equal(x, y) for y in second) for x in first)

    def same_body(x, y):
        return covers(x, y, same) and covers(y, x, same)

    def same_rules(a, b):
        return covers(rules[a], rules[b], same_body) and covers(rules[b], rules[a], same_body)

    while True:
        atoms = [a for a in rules if a not in aliases and rules[a] and frozenset() not in rules[a]]
        alike = {(a, b) for a in atoms for b in atoms}
        while different := {pair for pair in alike if not same_rules(*pair)}:
            alike -= different
        for atom in atoms:
            first, *others = [literal for body in rules[atom] for literal in body]
            if all(same(first, other) for other in others):
                aliases[atom] = first
                break
        else:
            break
    return {
        atom: {b for b in bodies if not any(same(x, (not s, g)) for x in b for s, g in b)}
        for atom, bodies in rules.items()
    }
