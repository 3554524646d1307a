"""The simulated home behind the demo, the reproductions and the decoy release."""

from loadveil.household.home import simulate_home
from loadveil.household.routine import Household

__all__ = ["Household", "simulate_home"]
