"""Drawing, evaluating and moving worlds, a tile of 1,024 at a time.

A tile is an array with a row of `Bits` for each row of a `Netlist`. A population keeps only the
rows of the variables, tile after tile. Functions count their work in rows read, so that a run can
be limited without a clock.
"""

from typing import Any

import numba

from nsprolog.approximate.bits import WORDS, anywhere, count, full, load, store
from nsprolog.jit import cached_with

_DRAW_WORK = 24
_SLOW = 0.001, 0.15
_STRIDES, _LEAST_STRIDE = 5, 512
# These allocate nothing, and counting references to their arrays would take most of their time.
_BARE: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner: Any = numba.njit(error_model="numpy", forceinline=True, **_BARE)
_entry = cached_with("bits")


@inner
def _random(state: Any) -> Any:
    """A fair bit in each world, from one xoshiro256++ generator per word."""
    a, b = load(state, 0), load(state, WORDS)
    c, d = load(state, 2 * WORDS) ^ a, load(state, 3 * WORDS)
    total, d = a + d, d ^ b
    store(state, 0, a ^ d)
    store(state, WORDS, b ^ c)
    store(state, 2 * WORDS, c ^ (b << 17))
    store(state, 3 * WORDS, (d << 45) | (d >> 19))
    return ((total << 23) | (total >> 41)) + a


@inner
def _random_below(state: Any, bound: int) -> int:
    store(state, 4 * WORDS, _random(state) >> 1)
    return state[4 * WORDS] % bound


@inner
def _draw(state: Any, low: float, high: float) -> Any:
    """Where a uniform number is below `low`, and where below `high`. Digits are drawn as needed."""
    under_low = under_high = full(0)
    at_low = at_high = full(-1)
    while anywhere(at_low | at_high):
        for _ in range(4):
            digit = _random(state)
            low_digit, high_digit = int(low >= 0.5), int(high >= 0.5)
            low, high = 2 * low - low_digit, 2 * high - high_digit
            under_low = under_low | (at_low & digit & -low_digit)
            under_high = under_high | (at_high & digit & -high_digit)
            at_low, at_high = at_low & (digit ^ -low_digit), at_high & (digit ^ -high_digit)
    return under_low, under_high


@inner
def _redraw(tile: Any, variable: int, odds: Any, state: Any) -> None:
    rare, low, high = odds
    only_rare, maybe_rare = _draw(state, low[variable], high[variable])
    store(tile, rare[variable] * WORDS, maybe_rare)
    store(tile, (rare[variable] ^ 1) * WORDS, only_rare ^ -1)


@inner
def _is_random(variable: int, odds: Any) -> bool:
    _, low, high = odds
    return low[variable] > 0 or 0 < high[variable] < 1


@inner
def _is_slow(variable: int, odds: Any) -> bool:
    """Whether one draw seldom changes it, though some more would."""
    return _SLOW[0] < odds[2][variable] < _SLOW[1]


@inner
def _literal(tile: Any, literal: int) -> Any:
    return load(tile, (literal >> 1) * WORDS) ^ -(literal & 1)


@inner
def _derive(tile: Any, bodies: Any, literals: Any, first: int, end: int) -> Any:
    """Where one of a range of bodies holds."""
    holds = full(0)
    for body in range(first, end):
        all_hold = full(-1)
        for place in range(bodies[body], bodies[body + 1]):
            all_hold = all_hold & _literal(tile, literals[place])
        holds = holds | all_hold
    return holds


@inner
def _settle(net: Any, tile: Any, stale: Any, start: int, stop: int, is_cone: bool) -> int:
    """Give the rows of a range of components, or of a range of `net.cones`, their least model."""
    work, rules, bodies = 0, net.rules, net.bodies
    for at in range(start, stop):
        component = net.cones[at] if is_cone else numba.uint32(at)
        first, end = net.components[component], net.components[component + 1]
        if end - first == 1:
            store(
                tile, first * WORDS, _derive(tile, bodies, net.literals, rules[first], rules[end])
            )
            work += 4 + numba.int64(bodies[rules[end]] - bodies[rules[first]])
            continue
        for member in range(first, end):
            store(tile, member * WORDS, full(0))
            stale[member] = True
        row, step, pending = numba.int64(first), 1, numba.int64(end - first)
        # Sweeps go to and fro, and further each time, so that the far rows wait for the near ones.
        stride = max(pending // _STRIDES, _LEAST_STRIDE)
        reach = min(row + stride, end)
        while pending:
            if stale[row]:
                stale[row], pending = False, pending - 1
                holds = _derive(tile, bodies, net.literals, rules[row], rules[row + 1])
                work += 4 + numba.int64(bodies[rules[row + 1]] - bodies[rules[row]])
                if anywhere(holds ^ load(tile, row * WORDS)):
                    for place in range(net.user_starts[row], net.user_starts[row + 1]):
                        pending += not stale[net.users[place]]
                        stale[net.users[place]] = True
                    store(tile, row * WORDS, holds)
            if not first <= row + step < reach:
                step, reach = -step, min(reach + stride * (step < 0), end)
            row += step
    return work


@inner
def _evaluate(net: Any, tile: Any, stale: Any, first: int, end: int) -> Any:
    """Settle a range of components. Returns the worlds that meet the condition, and the work."""
    work, meets = _settle(net, tile, stale, first, end, False), full(-1)
    for place in range(len(net.condition)):
        meets = meets & _literal(tile, net.condition[place])
    return meets, work


@inner
def _tally(net: Any, tile: Any, worlds: Any, counts: Any) -> None:
    for place in range(len(net.watched)):
        counts[place] += count(worlds & _literal(tile, net.watched[place]))
    counts[len(counts) - 1] += count(worlds)


@inner
def _mark(reads: Any, row: int, worlds: Any) -> None:
    store(reads, row * WORDS, load(reads, row * WORDS) | worlds)


@inner
def _tally_reads(net: Any, tile: Any, reads: Any, worlds: Any, counts: Any) -> None:
    """Count where each variable is read and true, and where it is read and false.

    A body is read from the left until it fails. What is not read is independent of the condition.
    """
    for row in range(net.components[net.conditioned]):
        store(reads, row * WORDS, full(0))
    for place in range(len(net.condition)):
        _mark(reads, net.condition[place] >> 1, worlds)
    for component in range(net.conditioned - 1, -1, -1):
        first, end, wanted = net.components[component], net.components[component + 1], full(0)
        for row in range(first, end):
            wanted = wanted | load(reads, row * WORDS)
        for body in range(net.rules[first], net.rules[end]):
            holds = wanted
            for place in range(net.bodies[body], net.bodies[body + 1]):
                _mark(reads, net.literals[place] >> 1, holds)
                holds = holds & _literal(tile, net.literals[place])
            if end - first == 1:
                wanted = wanted ^ holds
    for row in range(2 * net.variables):
        is_read = load(reads, row * WORDS) | load(reads, (row ^ 1) * WORDS)
        counts[row] += count(is_read & load(tile, row * WORDS))


@inner
def _copy(source: Any, source_row: int, target: Any, target_row: int, rows: int) -> None:
    for row in range(rows):
        store(target, (target_row + row) * WORDS, load(source, (source_row + row) * WORDS))


@inner
def _commit(tile: Any, trial: Any, first: int, end: int, accepted: Any) -> None:
    """Make two tiles agree on some rows again: as `trial` where accepted, and else as `tile`."""
    for row in range(first, end):
        old = load(tile, row * WORDS)
        new = old ^ ((old ^ load(trial, row * WORDS)) & accepted)
        store(tile, row * WORDS, new)
        store(trial, row * WORDS, new)


@inner
def _move(net: Any, space: Any, odds: Any, first: int, end: int, cone: int) -> Any:
    """A Metropolis step: draw some variables again, and keep them where the condition holds."""
    tile, trial, stale, order, state = space
    for place in range(first, end):
        _redraw(trial, order[place], odds, state)
    start, stop = numba.int64(net.cone_starts[cone]), numba.int64(net.cone_starts[cone + 1])
    work = _DRAW_WORK * (end - first) + _settle(net, trial, stale, start, stop, True)
    accepted = full(-1)
    for place in range(start, stop):
        component = net.cones[place]
        for row in range(net.components[component], net.components[component + 1]):
            if net.required[row]:
                accepted = accepted & _literal(trial, net.required[row] - 1)
    for place in range(first, end):
        _commit(tile, trial, 2 * order[place], 2 * order[place] + 2, accepted)
    for place in range(start, stop if net.light else 0):
        component = net.cones[place]
        _commit(tile, trial, net.components[component], net.components[component + 1], accepted)
    return count(accepted), work


@_entry
def draw_and_tally(net: Any, space: Any, odds: Any, tiles: int, counts: Any) -> int:
    """Count the fresh worlds that meet the condition: with each watched literal, and all.

    If `counts` has room for more than that, the variables that are read are counted instead.
    """
    tile, spare, stale, _, state = space
    work = 0
    for _ in range(tiles):
        for variable in range(net.variables):
            _redraw(tile, variable, odds, state)
        meets, spent = _evaluate(net, tile, stale, 0, len(net.components) - 1)
        _tally(net, tile, meets, counts)
        if len(counts) > len(net.watched) + 1 and anywhere(meets):
            _tally_reads(net, tile, spare, meets, counts)
        work += spent + _DRAW_WORK * net.variables
    return work


@_entry
def sweep(
    net: Any, space: Any, odds: Any, population: Any, tiles: int, moves: Any, counts: Any
) -> Any:
    """Move every world of a population. If there are `counts`, tally after each sweep.

    moves: the sweeps; in each, the further moves of a light variable that seldom changes; the
        variables in a block; and the blocks in a sweep.
    Returns the moves of blocks that were accepted, and the work.
    """
    tile, trial, stale, order, state = space
    sweeps, repeats, block, blocks = moves
    rows, accepted, work = 2 * net.variables, 0, 0
    for number in range(tiles):
        _copy(population, 1 + number * rows, tile, 0, rows)
        # Without light variables, every move settles all rows anew.
        settled = net.conditioned if net.light else 0
        work += _evaluate(net, tile, stale, 0, settled)[1]
        _copy(tile, 0, trial, 0, net.components[settled])
        for _ in range(sweeps):
            for turn in range(1 + repeats):
                for place in range(net.light):
                    if _is_slow(order[place], odds) if turn else _is_random(order[place], odds):
                        work += _move(net, space, odds, place, place + 1, place)[1]
            for _ in range(blocks):
                for place in range(net.light, net.light + block):
                    other = place + _random_below(state, net.variables - place)
                    order[place], order[other] = order[other], order[place]
                kept, spent = _move(net, space, odds, net.light, net.light + block, net.light)
                accepted, work = accepted + kept, work + spent
            if len(counts):
                work += _evaluate(net, tile, stale, settled, len(net.components) - 1)[1]
                _tally(net, tile, full(-1), counts)
            if len(counts) > len(net.watched) + 1:
                _tally_reads(net, tile, trial, full(-1), counts)
                _copy(tile, 0, trial, 0, net.components[settled])
        _copy(tile, 0, population, 1 + number * rows, rows)
    return accepted, work


@_entry
def tighten(net: Any, space: Any, odds: Any, population: Any, tiles: int, alive: Any) -> Any:
    """Decide some undecided variables, and mark the worlds that may still meet the condition.

    `odds` are those of a variable that is undecided. Returns the survivors' number, and the work.
    """
    tile, trial, stale, _, state = space
    rows, survivors, work = 2 * net.variables, 0, 0
    for number in range(tiles):
        _copy(population, 1 + number * rows, tile, 0, rows)
        for variable in range(net.variables):
            undecided = _literal(tile, 4 * variable) & _literal(tile, 4 * variable + 2)
            if anywhere(undecided) and (odds[1][variable] > 0 or odds[2][variable] < 1):
                _redraw(trial, variable, odds, state)
                _commit(tile, trial, 2 * variable, 2 * variable + 2, undecided)
                work += _DRAW_WORK
        meets, spent = _evaluate(net, tile, stale, 0, net.conditioned)
        store(alive, (1 + number) * WORDS, meets)
        survivors, work = survivors + count(meets), work + spent + 8 * rows
        _copy(tile, 0, population, 1 + number * rows, rows)
    return survivors, work


@_entry
def count_rows(population: Any, tiles: int, counts: Any) -> None:
    """Add up the worlds in which each row of the variables is true."""
    for row in range(tiles * len(counts)):
        counts[row % len(counts)] += count(load(population, (1 + row) * WORDS))


@inner
def _turned(array: Any, row: int, words: int, wraps: Any, places: int) -> Any:
    """A row, rotated by some words, and each word by some places."""
    ahead = load(array, row * WORDS + words)
    bits = ahead ^ ((ahead ^ load(array, row * WORDS + words - WORDS)) & wraps)
    return (bits << places) | (bits >> (-places & 63))


@_entry
def refill(population: Any, tiles: int, rows: int, alive: Any, edge: Any, state: Any) -> None:
    """Replace each dead world with a copy of a survivor, any of which is as likely as another.

    `edge` is a row that is false followed by one that is true.
    """
    for number in range(tiles):
        dead = load(alive, (1 + number) * WORDS) ^ -1
        while anywhere(dead):
            donor, words = _random_below(state, tiles), _random_below(state, WORDS)
            places, wraps = _random_below(state, 64), load(edge, words)
            filled = dead & _turned(alive, 1 + donor, words, wraps, places)
            dead = dead ^ filled
            for row in range(1, 1 + rows if anywhere(filled) else 0):
                old = load(population, (number * rows + row) * WORDS)
                new = _turned(population, donor * rows + row, words, wraps, places)
                store(population, (number * rows + row) * WORDS, old ^ ((old ^ new) & filled))
