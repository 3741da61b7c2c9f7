"""How an error travels to its catch/3, in the worlds where it was thrown."""

from typing import NamedTuple

from nsprolog.errors import ProgramError
from nsprolog.ground import tabling
from nsprolog.ground.faults import Thrown
from nsprolog.ground.formula import Body
from nsprolog.ground.machine import CALLER, OWNER, Machine, Owner
from nsprolog.ground.unify import fresh_copy, unifiable
from nsprolog.syntax.terms import Term


class Catch(NamedTuple):
    """The last slot of a catch/3 frame. `caught` gets each ball with its condition."""

    catcher: Term
    height: int
    tables: int
    caught: list[tuple[Term, Body]]


def recover(machine: Machine, error: Thrown) -> None:
    """Hand an error to the catch/3 that takes it, or raise it."""
    ball, env, cond = fresh_copy(error.ball), machine.env, machine.cond
    crossed: Owner | None = None
    in_every_world = True
    while not (type(env[-1]) is Catch and unifiable(env[-1].catcher, ball)):
        if env[CALLER] is not None:
            env = env[CALLER]
        elif (crossed := env[OWNER]) is None:
            raise error
        else:
            in_every_world &= not machine.uncertain(cond) and not crossed.solutions
            env, cond = crossed.caller, crossed.cond
    if not in_every_world:
        cause = "an error that is thrown in only some worlds cannot be caught outside"
        raise ProgramError(f"{cause} a negation, findall or tabled call: {error.cause}")
    catch = env[-1]
    if crossed is not None:
        del machine.stack[crossed.height :]
        tabling.abandon(machine, catch.tables)
    machine.env, machine.cond = env, cond
    catch.caught.append((ball, machine.thrown_under(catch.height)))
    machine.cut(catch.height + 1)
