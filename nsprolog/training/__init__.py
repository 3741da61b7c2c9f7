"""Training and evaluating models, their data files and their checkpoints."""

from nsprolog.training.examples import Example
from nsprolog.training.files import read_examples
from nsprolog.training.learned import write_program
from nsprolog.training.metrics import evaluate
from nsprolog.training.models import load_model, save_model
from nsprolog.training.runs import Run
from nsprolog.training.settings import Settings
from nsprolog.training.trainer import train

__all__ = [
    "Example",
    "Run",
    "Settings",
    "evaluate",
    "load_model",
    "read_examples",
    "save_model",
    "train",
    "write_program",
]
