"""Fuzzes the reader: any text gives terms that print and read back, or an `nsprolog.Error`.

pip install atheris
python -m tests.fuzz.fuzz_reader -max_total_time=600 -max_len=120 [CORPUS_FOLDER]
"""

import sys

import atheris

with atheris.instrument_imports(include=["nsprolog"]):
    from nsprolog.errors import Error, Source
    from nsprolog.syntax.operators import Operators
    from nsprolog.syntax.printer import show
    from nsprolog.syntax.reader import read_term, read_terms
    from nsprolog.syntax.terms import arguments, subterms

from tests.syntax.strategies import shape


def read_all(text):
    operators = Operators()
    try:
        for sentence in read_terms(Source("fuzz.pl", text), operators):
            yield sentence
            if declaration := arguments(sentence.term, "op", 3):
                operators.add(*declaration)
    except Error as error:
        assert str(error)
        assert error.position or "op" in error.cause


def check(data):
    text = data.decode(errors="ignore")
    for sentence in read_all(text):
        printed = show(sentence.term, sentence.operators)
        assert shape(read_term(printed, sentence.operators)) == shape(sentence.term), printed
        # On its own, a clause is read without the grammar's shortcut for plain clauses.
        if "op" not in text:
            alone = read_term(text[sentence.position.offset : sentence.end])
            assert shape(alone) == shape(sentence.term), printed
        *_, last = subterms(sentence.term)
        assert sentence.position.offset <= sentence.locate(last).offset < sentence.end


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
