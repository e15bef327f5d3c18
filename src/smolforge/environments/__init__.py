"""Find or build the dependencies that a project's commands run with."""

from smolforge.environments.records import Environment, InstallError, Undeclared

__all__ = ["Environment", "InstallError", "Undeclared"]
