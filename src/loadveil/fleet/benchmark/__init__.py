"""Controllers compared over many homes, seeds, batteries and tariffs."""
