"""Programs as torch modules: networks, parameters and a semiring around compiled goals."""

from nsprolog.io.tensors import load_tensors
from nsprolog.model.goals import Goal
from nsprolog.model.layer import Layer
from nsprolog.model.model import Model
from nsprolog.model.networks import Elements, Logits
from nsprolog.model.templates import Prepared

__all__ = ["Elements", "Goal", "Layer", "Logits", "Model", "Prepared", "load_tensors"]
