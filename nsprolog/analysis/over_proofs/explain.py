"""Each answer's heaviest proofs, as trees of source clauses."""

import math
from typing import Any, NamedTuple

from nsprolog.analysis.explain import Explanation
from nsprolog.analysis.over_proofs.heaviest import Derivation, Search
from nsprolog.analysis.over_proofs.rules import GroundRules
from nsprolog.analysis.trees import Narrator, Step, tree_lines
from nsprolog.inference.answering import Inquiry
from nsprolog.io.display import show_value
from nsprolog.syntax.printer import show


class WeighedProof(NamedTuple):
    """A `Proof` with its `weight`: the product of its labels, or the norm of a vector.

    The probabilities are that weight where the semiring is probability, and otherwise `None`.
    """

    probability: float | None
    log_probability: float | None
    steps: list[Step]
    weight: Any


class ProofsExplanation(Explanation):
    """An answer with its heaviest proofs. It lists no influences."""

    def __str__(self) -> str:
        lines = [f"{self.query}:\t{show_value(self.value)}"]
        proofs: list[Any] = self.proofs
        for number, proof in enumerate(proofs, 1):
            lines.append(f"  proof {number}, weight {show_value(proof.weight)}")
            lines += [f"    {line}" for line in tree_lines(proof.steps)]
        if not (proofs and self.is_exact):
            lines.append("  there may be heavier proofs" if proofs else "  it has no proof")
        return "\n".join(lines)


def explain(inquiry: Inquiry, top: int) -> dict[str, Explanation]:
    """For each answer, by its text, its `top` heaviest proofs."""
    results, ground = inquiry.results(), GroundRules(inquiry)
    search, teller = Search(ground, top), _Teller(ground)
    found: dict[str, Explanation] = {}
    for (term, _, _), root in zip(ground.question.answers, ground.roots):
        if (text := show(term, ground.question.operators)) in results:
            proofs: list[Any] = []
            for proof in search.best.get(root or 0, [])[:top]:
                weight = search.scale.shown(
                    search.scale.one if proof.element is None else proof.element
                )
                shares = _probabilities(weight, inquiry.labelling.spec)
                proofs.append(WeighedProof(*shares, teller.tree(text, proof), weight))
            found[text] = ProofsExplanation(text, results[text], proofs, search.is_exact, [])
    return found


def _probabilities(weight: float, spec: str | None) -> tuple[float | None, float | None]:
    if spec == "probability":
        return weight, math.log(weight) if weight > 0 else -math.inf
    return (math.exp(weight), weight) if spec == "log" else (None, None)


class _Teller(Narrator):
    def __init__(self, ground: GroundRules) -> None:
        super().__init__(ground.formula, ground.trace, ground.question.operators, {})
        self._atoms, self._label_weights = ground.atoms, ground.weights()

    def tree(self, goal: str, proof: Derivation) -> list[Step]:
        """The steps in preorder. Nodes without a name show only their parts."""
        steps = [] if proof.node in self._atoms or proof.rule is None else [Step(0, goal)]
        pending, told = [(len(steps), proof)], set()
        while pending:
            depth, proof = pending.pop()
            rule, parts = proof.rule, proof.parts
            if rule is None or proof.node in self._atoms:
                label = proof.node if rule is None else rule.label or 0
                source = self._source(rule.clause) if rule and rule.clause else ()
                goal, is_told = self._show(self._term(proof.node, 0)), id(proof) in told
                parts = parts[rule is not None and rule.label is not None :]
                weight = self._label_weights.get(label)
                step = Step(depth, goal, *source)
                steps.append(step._replace(weight=weight, repeated=is_told and bool(parts)))
                told.add(id(proof))
                depth, parts = depth + 1, () if is_told else parts
            pending += [(depth, part) for part in reversed(parts)]
        return steps
