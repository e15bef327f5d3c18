"""The only thing that awards success. It calls no model and reads none of a model's claims."""

from smolforge.verifier.trial import Trial

__all__ = ["Trial"]
