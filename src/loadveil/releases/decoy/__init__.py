"""The decoy release: a file with the right totals that gives nothing else away."""

from loadveil.releases.decoy.disclosure import Disclosure
from loadveil.releases.decoy.generator import generate
from loadveil.releases.decoy.method import Decoy

__all__ = ["Decoy", "Disclosure", "generate"]
