"""Trains one program twice, on kinship in generated families: in probability, and in a semiring
whose ⊕ and ⊗ are learned. It sees chains of 2 to 4 relatives, and is tested on 6 to 10."""

import argparse
from random import Random

from train import STEPS, Graph, accuracy, build, fit

from nsprolog.analysis.composition import composition_rules

# The word for a woman and for a man, by the steps that lead to them.
WORDS = {
    "parent": ("mother", "father"),
    "child": ("daughter", "son"),
    "sibling": ("sister", "brother"),
    "spouse": ("wife", "husband"),
    "parent parent": ("grandmother", "grandfather"),
    "child child": ("granddaughter", "grandson"),
    "parent sibling": ("aunt", "uncle"),
    "sibling child": ("niece", "nephew"),
    "spouse parent": ("mother-in-law", "father-in-law"),
    "child spouse": ("daughter-in-law", "son-in-law"),
    "spouse sibling": ("sister-in-law", "brother-in-law"),
    "sibling spouse": ("sister-in-law", "brother-in-law"),
}
SEMIRINGS = "probability", "powermean(bilinear)"


class Family:
    """Four generations that descend from one couple. People are numbers."""

    def __init__(self, random: Random) -> None:
        self.is_man: list[bool] = []
        self.near: list[dict[str, list[int]]] = []
        generation = [self._born(random.random() < 0.5)]
        for _ in range(3):
            generation = [child for person in generation for child in self._wed(person, random)]

    def relatives(self, person: int) -> dict[int, str]:
        """What a person calls each relative for whom there is a word."""
        words = {}
        for steps, pair in WORDS.items():
            reached = [person]
            for step in steps.split():
                reached = [other for one in reached for other in self.near[one][step]]
            words |= {other: pair[self.is_man[other]] for other in reached}
        return words

    def chain(self, length: int, random: Random) -> Graph | None:
        """A random walk that meets nobody twice, unless it is stuck or its ends have no word."""
        walk, edges = [random.randrange(len(self.near))], []
        for at in range(length):
            near = self.near[walk[-1]].items()
            ways = [(step, x) for step, people in near for x in people if x not in walk]
            if not ways:
                return None
            step, person = random.choice(ways)
            walk.append(person)
            edges.append((at, WORDS[step][self.is_man[person]], at + 1))
        word = self.relatives(walk[0]).get(walk[-1])
        return Graph(tuple(edges), (0, length), word) if word else None

    def _born(self, is_man: bool) -> int:
        self.is_man.append(is_man)
        self.near.append({"parent": [], "child": [], "sibling": [], "spouse": []})
        return len(self.near) - 1

    def _wed(self, person: int, random: Random) -> list[int]:
        couple = [person, self._born(not self.is_man[person])]
        children = [self._born(random.random() < 0.5) for _ in range(random.randint(2, 4))]
        for one, other in (couple, couple[::-1]):
            self.near[one] |= {"spouse": [other], "child": children}
        for child in children:
            self.near[child] |= {"parent": couple, "sibling": [x for x in children if x != child]}
        return children


def chains(lengths: range, count: int, random: Random) -> list[Graph]:
    """`count` chains of each length, from new families."""
    families, graphs = [Family(random) for _ in range(50)], []
    for length in lengths:
        walks = iter(lambda: random.choice(families).chain(length, random), ())  # noqa: B023
        found = filter(None, walks)
        graphs += [next(found) for _ in range(count)]
    return graphs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="train and test less")
    chosen = parser.parse_args()
    random, share = Random(chosen.seed), 3 if chosen.quick else 1
    splits = {
        "train": chains(range(2, 5), 2100 // share, random),
        "test": chains(range(6, 11), 150 // share**2, random),
    }
    example = splits["test"][0]
    print(f"Learning from {len(splits['train']):,} chains of 2 to 4 relatives, to answer 6 to 10:")
    print("  my", "'s ".join(word for _, word, _ in example.edges), "is my", example.answer)
    for semiring in SEMIRINGS:
        model, goals = build(splits, semiring)
        fit(model, goals["train"], chosen.seed, STEPS // share)
        print(f"held-out accuracy, {semiring}: {accuracy(model, goals['test']):.1%}", flush=True)
    rules = composition_rules(model)
    print(f"Its product has learned {len(rules)} rules, such as:")
    for rule in random.sample(rules, min(len(rules), 5)):
        print(" ", rule)


if __name__ == "__main__":
    main()
